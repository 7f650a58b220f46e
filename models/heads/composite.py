"""A head made of several heads, its *parts*, which are learned together from the same columns.

A *head* is one task, such as predicting one target. It turns the data's *labels* into the *targets*
that a learner is given. The learner gives raw *outputs*, `units` of them for each row, and the
head's *link* turns those into *estimates*, such as probabilities. A *node* is a fitted model.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import ClassVar, Self

import numpy as np

from input_pipeline.nodes import Node
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.base import LearnerHints, Supervised
from models.nodes.columns import SideBySide, side_by_side
from utils.arrays import Array, T


class Composite(Supervised):
    """A head whose parts' outputs lie side by side, as do their estimates, in float64.

    A network learns all parts at once. Other learners take each in turn, and a search chooses an
    ensemble for each.

    Attributes:
        parts: The heads. Methods name one by its `index` here.
        share_labels: Whether all parts learn the same labels, so that a model of the first one's
            mean can stand in for the others.
    """

    parts: list[Supervised]

    share_labels: ClassVar[bool]

    def labels_of(self, index: int, labels: Array) -> tuple[Array, Array]:
        """Return a part's label in every row, and a mask of the rows that really have one.

        The other rows hold an arbitrary filler.
        """
        raise NotImplementedError

    def metric_of(self, index: int, metric: str) -> str:
        """Return the metric that a part is selected by, in a job that selects by `metric`."""
        raise NotImplementedError

    def schema_of(self, index: int, schema: Schema) -> Schema:
        """Return the schema as a part sees it, with that part's target as the only one."""
        return schema

    def joined(self, nodes: list[Node], rows: Rows, estimates: Array) -> tuple[Node, Array]:
        """Join the parts' ensembles, whose held-out estimates are given, into one node.

        Returns the node and its held-out estimates.
        """
        return SideBySide(nodes, "float64"), estimates

    def rows_of(self, index: int, rows: Rows) -> tuple[Array, Rows]:
        """Return the indices of the rows that are labelled for a part, and those rows."""
        labels, known = self.labels_of(index, rows.labels)
        relabelled, indices = replace(rows, labels=labels), np.flatnonzero(known)
        return indices, relabelled if known.all() else relabelled.take(indices)

    @cached_property
    def unit_slices(self) -> list[slice]:
        """Each part's columns of a learner's outputs."""
        return _consecutive_slices([part.units for part in self.parts])

    @cached_property
    def estimate_slices(self) -> list[slice]:
        """Each part's columns of the estimates."""
        return _consecutive_slices([sample.size for sample in self._sample_estimates])

    def estimates_of(self, ops: Ops[T], index: int, estimates: T) -> T:
        """Cut out a part's estimates, in the shape and the type that its link gives."""
        sample, columns = self._sample_estimates[index], self.estimate_slices[index]
        selected = estimates[:, columns] if sample.ndim > 1 else estimates[:, columns.start]
        return ops.cast(selected, sample.dtype.name)

    @property
    def units(self) -> int:
        return sum(part.units for part in self.parts)

    @property
    def learner_hints(self) -> LearnerHints:
        """The hints of the part that asks for the lowest learning rate."""
        hints = [part.learner_hints for part in self.parts]
        return min(hints, key=lambda hint: hint.realmlp_rate)

    def targets(self, labels: Array) -> Array:
        """Return `[rows, parts]` targets, with NaN where a part has no label."""
        columns = [
            np.where(known, part.targets(part_labels), np.nan)
            for part, part_labels, known in self._with_labels(labels)
        ]
        return np.stack(columns, axis=1).astype(np.float32)

    def loss(self, ops: Ops[T], outputs: T, targets: T) -> T:
        """Return the mean of the parts' losses. A part without a label adds 0."""
        losses = []
        for index, (part, units) in enumerate(zip(self.parts, self.unit_slices, strict=True)):
            is_blank = ops.is_nan(targets[..., index])
            dtype = part.targets(np.ones(1)).dtype.name
            filled = ops.cast(ops.where(is_blank, 0.0, targets[..., index]), dtype)
            losses.append(ops.where(is_blank, 0.0, part.loss(ops, outputs[..., units], filled)))
        return sum(losses[1:], losses[0]) / len(losses)

    def link(self, ops: Ops[T], outputs: T) -> T:
        pairs = zip(self.parts, self.unit_slices, strict=True)
        estimates = [part.link(ops, outputs[:, units]) for part, units in pairs]
        return side_by_side(ops, estimates, "float64")

    def prior(self, rows: Rows) -> Array:
        """Return the outputs of each part's best constant model, end to end."""
        priors = [part.prior(self.rows_of(i, rows)[1]) for i, part in enumerate(self.parts)]
        return np.concatenate(priors)

    def variants(self, labels: Array, metric: str) -> list[Self]:
        """Combine every part's first variant, then every part's second if it has one, and so on.

        A variant learns other targets, such as logarithms. A part that runs out repeats its last.
        """
        by_part = [
            part.variants(part_labels[known], self.metric_of(index, metric))
            for index, (part, part_labels, known) in enumerate(self._with_labels(labels))
        ]
        return [
            replace(self, parts=[variants[min(number, len(variants) - 1)] for variants in by_part])
            for number in range(max(map(len, by_part)))
        ]

    def refitted(self, labels: Array) -> Self:
        """Return the head with each part's scaling of its targets fitted to these labels."""
        labelled = self._with_labels(labels)
        parts = [part.refitted(part_labels[known]) for part, part_labels, known in labelled]
        return replace(self, parts=parts)

    @property
    def traits(self) -> list[str]:
        """The words that set the parts' variants apart in a leaderboard, each once."""
        return list(dict.fromkeys(trait for part in self.parts for trait in part.traits))

    def stopping_loss(self, rows: Rows, outputs: Array) -> float:
        """Return the mean of the parts' losses, each as a share of its best constant's."""
        shares = []
        for part, part_rows, part_outputs in self._with_outputs(rows, outputs):
            constant = np.tile(part.prior(part_rows), (len(part_rows), 1))
            constant_loss = part.stopping_loss(part_rows, constant) or 1
            shares.append(part.stopping_loss(part_rows, part_outputs) / constant_loss)
        return float(np.mean(shares))

    def corrected(self, rows: Rows, outputs: Array) -> Self:
        """Return the head whose links remove the systematic error of these held-out outputs."""
        split = self._with_outputs(rows, outputs)
        parts = [part.corrected(part_rows, part_outputs) for part, part_rows, part_outputs in split]
        return replace(self, parts=parts)

    @cached_property
    def _sample_estimates(self) -> list[Array]:
        """Each part's estimates for one row, which show their shape and type."""
        return [part.link(ARRAYS, np.zeros((1, part.units), np.float32)) for part in self.parts]

    def _with_labels(self, labels: Array) -> Iterator[tuple[Supervised, Array, Array]]:
        """Yield each part, its labels, and the mask of those that are real."""
        return ((part, *self.labels_of(index, labels)) for index, part in enumerate(self.parts))

    def _with_outputs(self, rows: Rows, outputs: Array) -> Iterator[tuple[Supervised, Rows, Array]]:
        """Yield each part, the rows that are labelled for it, and its outputs for those."""
        for index, part in enumerate(self.parts):
            indices, part_rows = self.rows_of(index, rows)
            yield part, part_rows, outputs[indices, self.unit_slices[index]]


def heads_of(head: Supervised) -> list[Supervised]:
    """Return the parts of a composite head, or else a list of the head itself."""
    return head.parts if isinstance(head, Composite) else [head]


def _consecutive_slices(sizes: list[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
