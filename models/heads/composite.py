"""A head that is several heads, learned together from the same columns."""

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
from models.heads.base import Supervised, Tuning
from models.nodes.columns import SideBySide, side_by_side
from utils.arrays import Array, T


class Composite(Supervised):
    """A head made of other heads. The `parts`' outputs lie side by side, and so do their
    estimates, as float64.

    A network learns them all at once. Other learners take each part in turn, and a search chooses
    an ensemble for each. Where the parts `share_labels`, a model of the first one's mean can stand
    in for the others.
    """

    parts: list[Supervised]

    share_labels: ClassVar[bool]

    def labels_of(self, index: int, labels: Array) -> tuple[Array, Array]:
        """A part's label in every row, and whether that is real or only fills a blank."""
        raise NotImplementedError

    def metric_of(self, index: int, metric: str) -> str:
        """What a part is selected by, in a job that selects by this metric."""
        raise NotImplementedError

    def schema_of(self, index: int, schema: Schema) -> Schema:
        """The schema as a part sees it, in which its own target is the only one."""
        return schema

    def joined(self, nodes: list[Node], rows: Rows, estimates: Array) -> tuple[Node, Array]:
        """One node for the parts' ensembles, and its held-out estimates from theirs."""
        return SideBySide(nodes, "float64"), estimates

    def rows_of(self, index: int, rows: Rows) -> tuple[Array, Rows]:
        """The places of the rows that have a label for a part, and those rows with that label."""
        labels, known = self.labels_of(index, rows.labels)
        own, places = replace(rows, labels=labels), np.flatnonzero(known)
        return places, own if known.all() else own.take(places)

    @cached_property
    def unit_slices(self) -> list[slice]:
        return _slices([part.units for part in self.parts])

    @cached_property
    def estimate_slices(self) -> list[slice]:
        return _slices([example.size for example in self._examples])

    def estimates_of(self, ops: Ops[T], index: int, estimates: T) -> T:
        """A part's, in its own shape and type."""
        example, columns = self._examples[index], self.estimate_slices[index]
        own = estimates[:, columns] if example.ndim > 1 else estimates[:, columns.start]
        return ops.cast(own, example.dtype.name)

    @property
    def units(self) -> int:
        return sum(part.units for part in self.parts)

    @property
    def tuning(self) -> Tuning:
        """The most careful part's."""
        return min((part.tuning for part in self.parts), key=lambda each: each.realmlp_rate)

    def targets(self, labels: Array) -> Array:
        """`[rows, parts]`, NaN where a part has no label."""
        columns = [
            np.where(known, part.targets(own), np.nan) for part, own, known in self._each(labels)
        ]
        return np.stack(columns, axis=1).astype(np.float32)

    def loss(self, ops: Ops[T], outputs: T, targets: T) -> T:
        losses = []
        for index, (part, units) in enumerate(zip(self.parts, self.unit_slices, strict=True)):
            blank, dtype = ops.is_nan(targets[..., index]), part.targets(np.ones(1)).dtype.name
            own = ops.cast(ops.where(blank, 0.0, targets[..., index]), dtype)
            losses.append(ops.where(blank, 0.0, part.loss(ops, outputs[..., units], own)))
        return sum(losses[1:], losses[0]) / len(losses)

    def link(self, ops: Ops[T], outputs: T) -> T:
        pairs = zip(self.parts, self.unit_slices, strict=True)
        return side_by_side(ops, [x.link(ops, outputs[:, units]) for x, units in pairs], "float64")

    def prior(self, rows: Rows) -> Array:
        priors = (x.prior(self.rows_of(index, rows)[1]) for index, x in enumerate(self.parts))
        return np.concatenate(list(priors))

    def variants(self, labels: Array, metric: str) -> list[Self]:
        """Every part's first variant, then every part's second if it has one, and so on."""
        found = [
            part.variants(own[known], self.metric_of(index, metric))
            for index, (part, own, known) in enumerate(self._each(labels))
        ]
        return [
            replace(self, parts=[own[min(number, len(own) - 1)] for own in found])
            for number in range(max(map(len, found)))
        ]

    def refitted(self, labels: Array) -> Self:
        return replace(self, parts=[x.refitted(own[known]) for x, own, known in self._each(labels)])

    @property
    def traits(self) -> list[str]:
        return list(dict.fromkeys(trait for part in self.parts for trait in part.traits))

    def stopping_loss(self, rows: Rows, outputs: Array) -> float:
        """The mean of the parts' losses, each as a share of its constant's."""
        shares = []
        for part, own, given in self._with_outputs(rows, outputs):
            constant = np.tile(part.prior(own), (len(own), 1))
            shares.append(part.stopping_loss(own, given) / (part.stopping_loss(own, constant) or 1))
        return float(np.mean(shares))

    def corrected(self, rows: Rows, outputs: Array) -> Self:
        parts = [x.corrected(own, given) for x, own, given in self._with_outputs(rows, outputs)]
        return replace(self, parts=parts)

    @cached_property
    def _examples(self) -> list[Array]:
        """One row's estimates by each part."""
        return [part.link(ARRAYS, np.zeros((1, part.units), np.float32)) for part in self.parts]

    def _each(self, labels: Array) -> Iterator[tuple[Supervised, Array, Array]]:
        return ((part, *self.labels_of(index, labels)) for index, part in enumerate(self.parts))

    def _with_outputs(self, rows: Rows, outputs: Array) -> Iterator[tuple[Supervised, Rows, Array]]:
        for index, part in enumerate(self.parts):
            places, own = self.rows_of(index, rows)
            yield part, own, outputs[places, self.unit_slices[index]]


def heads_of(head: Supervised) -> list[Supervised]:
    """The parts of a composite head, or else the head itself."""
    return head.parts if isinstance(head, Composite) else [head]


def _slices(sizes: list[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
