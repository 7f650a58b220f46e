"""The head of several targets, in which each target has the head of its task as a *part*.

A *head* is what a model knows of its task: the loss, the link function, the scores and the
calibration. A learner gives `units` raw outputs for each row. A target of two classes needs only
one, its logit. The link turns those into *estimates*, such as probabilities, and calibration turns
the estimates into *answers*, the exported model's named outputs. The parts' estimates lie side by
side, and the names of each part's answers start with the *prefix* `TARGET/`.

A `Node` is a fitted model. A `Scored` pairs labels with predictions, ready for a metric. A head's
`span` is the number of neighbouring examples that overlap, as windows of a series do.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

import numpy as np

from input_pipeline.labels.target import Target
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.values import Values
from models.heads.base import Head, HeadOptions, Scorer, Supervised
from models.heads.composite import Composite
from models.heads.options import DecisionOptions
from models.heads.registry import TASKS, head_for
from models.heads.several.evaluation import MultiHeadEvaluation
from models.heads.several.outputs import PrefixedOutputs, prefixed
from models.heads.several.stacking import stacked
from utils.arrays import Array, Arrays, T
from utils.custom_metric import CustomMetric
from utils.errors import InputError
from utils.frozen import Description
from utils.metrics import FOR_TWO_CLASSES, Scored, score


class MultiHead(Composite):
    """The head of several targets. Labels are `[rows, targets]`, with NaN where one is blank.

    A metric is the mean over the targets that it can score. The default, `relative_loss`, is the
    mean of each target's loss as a share of the loss of its best constant prediction. An argument
    named `index` is a target's position among the `parts`.

    Attributes:
        tasks: Each target's task by the target's name, in the order of the `parts`.
    """

    tasks: dict[str, str]

    metric = "relative_loss"
    baseline_titles = {"constant": "Constant"}
    needs_calibration = True  # Some answers, such as intervals, exist only after calibration.
    share_labels = False  # Each part learns its own column of labels.

    @property
    def outputs(self) -> PrefixedOutputs:
        return PrefixedOutputs({prefix: part.outputs for prefix, part in self.by_prefix.items()})

    @property
    def by_prefix(self) -> dict[str, Head]:
        return {f"{name}/": part for _, name, part in self._named()}

    def rows_by_prefix(self, rows: Rows) -> dict[str, Rows]:
        """Return the rows that are labelled for each target, by the target's prefix."""
        return {f"{name}/": self.rows_of(index, rows)[1] for index, name, _ in self._named()}

    def labels_of(self, index: int, labels: Array) -> tuple[Array, Array]:
        """Return one target's label in every row, and a mask of the rows that really have one.

        A blank is filled with the target's first label, or with 1 if it has none. The filler means
        nothing, and callers leave it out by the mask.
        """
        column = labels.reshape(-1, len(self.parts))[:, index]
        known = ~np.isnan(column)
        filled = np.where(known, column, column[known][0] if known.any() else 1)
        return filled.astype(np.int64) if self._has_classes(index) else filled, known

    def metric_of(self, index: int, metric: str) -> str:
        """Return `metric` if it applies to this target, and else the target's default metric."""
        return metric if self._can_score(index, metric) else self.parts[index].metric

    def schema_of(self, index: int, schema: Schema) -> Schema:
        return schema.for_target(list(self.tasks)[index])

    def joined(self, nodes: list[Node], rows: Rows, estimates: Array) -> tuple[Node, Array]:
        """Join the targets' ensembles into one model, and stack the binary targets.

        Stacking corrects each binary target by a logistic regression on the predictions for all
        the binary targets, where that lowers its held-out loss.

        `nodes` has each target's fitted ensemble, and `estimates` are their held-out estimates for
        the `rows`. Returns the joined model and its held-out estimates.
        """
        node, estimates = super().joined(nodes, rows, estimates)
        binary = [i for i, _, part in self._named() if self._has_classes(i) and part.units == 1]
        # These are the columns of the estimates that hold the negative classes' probabilities.
        negatives = [self.estimate_slices[index].start for index in binary]
        rows = replace(rows, labels=rows.labels[:, binary])
        return stacked(node, estimates, negatives, rows, self.span)

    def centred_targets(self, labels: Array, training: Array) -> Array:
        """Return the `[rows, columns]` numbers that target encoding averages for each category.

        Each part makes a few columns of its labels, and those lie side by side. A column has mean 0
        over the labelled rows among the positions in `training`. A blank label gives 0.
        """
        columns = [
            part.centred_targets(part_labels, training[known[training]]) * known[:, None]
            for part, part_labels, known in self._with_labels(labels)
        ]
        return np.concatenate(columns, axis=1)

    def check(self, options: HeadOptions, schema: Schema) -> None:
        """Raise an `InputError` for a metric that fits no target, or options that one rules out."""
        metric = options.metric
        if metric and not any(self._can_score(index, metric) for index in range(len(self.parts))):
            raise InputError(f"--metric {metric} scores none of the targets. Leave it out.")
        for index, name, part in self._named():
            part.check(self._options_of(index, options), schema.for_target(name))

    def selection_metric(self, options: HeadOptions, validation: Rows) -> str:
        """Return the job's metric, or the default if the rows rule it out for some target."""
        metric = options.metric
        for index, name, part in self._named():
            _, rows = self.rows_of(index, validation)
            if not len(rows):
                raise InputError(f"no validation row has a label for {name!r}. Label more rows.")
            part_options = self._options_of(index, options)
            if part.selection_metric(part_options, rows) != (part_options.metric or part.metric):
                metric = None
        return metric or self.metric

    def scored(self, rows: Rows, estimates: Array) -> Scored:
        """Pair each target's labels with its uncalibrated estimates, in its labelled rows."""
        parts = {
            name: part.scored(*self._labelled(index, rows, estimates))
            for index, name, part in self._named()
        }
        return Scored(rows.labels, estimates, weights=rows.weights, parts=parts)

    def scored_answers(self, labels: Array, weights: Array | None, answers: Arrays) -> Scored:
        """Pair each target's labels with an exported model's answers, in its labelled rows."""
        parts = {}
        answers_by_prefix = self.outputs.split_by_prefix(answers)
        for index, name, part in self._named():
            part_labels, known = self.labels_of(index, labels)
            part_answers = {key: rows[known] for key, rows in answers_by_prefix[f"{name}/"].items()}
            part_weights = None if weights is None else weights[known]
            parts[name] = part.scored_answers(part_labels[known], part_weights, part_answers)
        return Scored(labels, np.empty(0), weights=weights, parts=parts)

    def score(self, metric: str, rows: Rows, estimates: Array) -> float:
        if metric == self.metric:
            return super().score(metric, rows, estimates)
        scores = []
        for index, part in enumerate(self.parts):
            part_rows, part_estimates = self._labelled(index, rows, estimates)
            if len(part_rows) and self._can_score(index, metric):
                scores.append(part.score(metric, part_rows, part_estimates))
        return float(np.mean(scores))

    def measure(self, metric: str, scored: Scored) -> float:
        """Compute a metric on labels and answers that are paired, as a mean over the targets."""
        scores = []
        for index, name, part in self._named():
            if not len(scored.parts[name].labels):
                continue
            if metric == self.metric:
                scores.append(_relative_loss(part, scored.parts[name]))
            elif self._can_score(index, metric):
                scores.append(score(metric, scored.parts[name]))
        return float(np.mean(scores))

    def evaluation(self) -> MultiHeadEvaluation:
        return MultiHeadEvaluation({name: part.evaluation() for _, name, part in self._named()})

    def baselines(self, schema: Schema, training: Rows, body: Node) -> dict[str, Scorer]:
        """Return the one baseline, which predicts a constant for each target.

        `body` is the fitted model, which is only passed on to the parts.
        """
        scorers = [
            part.baselines(schema.for_target(name), self.rows_of(i, training)[1], body)["constant"]
            for i, name, part in self._named()
        ]

        def constant(rows: Rows) -> Scored:
            parts = {name: scorers[i](self.rows_of(i, rows)[1]) for i, name, _ in self._named()}
            return Scored(rows.labels, np.empty(0), weights=rows.weights, parts=parts)

        return {"constant": constant}

    def calibrated(
        self, options: HeadOptions, schema: Schema, rows: Rows, estimates: Array
    ) -> Self:
        """Return the head with each part calibrated on the held-out rows that have its label."""
        parts = []
        for index, name, part in self._named():
            part_options, part_schema = self._options_of(index, options), schema.for_target(name)
            held_out = self._labelled(index, rows, estimates)
            parts.append(part.calibrated(part_options, part_schema, *held_out))
        return replace(self, parts=_supervised(parts))

    @property
    def calibration(self) -> Description:
        return {"targets": {name: part.calibration for _, name, part in self._named()}}

    def with_calibration(self, schema: Schema, calibration: Description) -> Self:
        parts = [
            part.with_calibration(schema.for_target(name), calibration["targets"][name])
            for _, name, part in self._named()
        ]
        return replace(self, parts=parts)

    def calibrated_target(self, target: Target) -> Target:
        """Add to each target's description what scoring needs of its calibration."""
        targets = {
            name: part.calibrated_target(target.targets[name]) for _, name, part in self._named()
        }
        return target.model_copy(update={"targets": targets})

    def answers(self, inputs: Inputs[T], estimates: T) -> dict[str, T]:
        answers: dict[str, T] = {}
        for index, name, part in self._named():
            part_estimates = self.estimates_of(inputs.ops, index, estimates)
            answers |= prefixed(f"{name}/", part.answers(inputs, part_estimates))
        return answers

    def _named(self) -> list[tuple[int, str, Supervised]]:
        """Return each target's index, name and head."""
        return [(index, name, self.parts[index]) for index, name in enumerate(self.tasks)]

    def _labelled(self, index: int, rows: Rows, estimates: Array) -> tuple[Rows, Array]:
        """Return the rows that are labelled for a target, and its estimates for those."""
        indices, part_rows = self.rows_of(index, rows)
        return part_rows, self.estimates_of(ARRAYS, index, estimates[indices])

    def _has_classes(self, index: int) -> bool:
        return TASKS[list(self.tasks.values())[index]].target_kind == "categorical"

    def _can_score(self, index: int, metric: str | None) -> bool:
        """Tell whether a metric applies to a target."""
        task = TASKS[list(self.tasks.values())[index]]
        if metric in FOR_TWO_CLASSES and self.parts[index].units > 1:
            return False
        return metric in task.metrics or isinstance(metric, CustomMetric)

    def _options_of(self, index: int, options: HeadOptions) -> HeadOptions:
        """Return a target's options, less a metric or a decision rule that cannot apply to it."""
        unset = [] if self._can_score(index, options.metric) else ["metric"]
        if self.parts[index].units > 1:
            unset += DecisionOptions.model_fields
        return options.model_copy(update=dict.fromkeys(unset))


def _relative_loss(head: Supervised, scored: Scored) -> float:
    """Return the head's loss as a share of the loss of the best constant for these labels."""
    # The constant needs only labels and weights, so these rows have no features.
    rows = Rows(Values(np.zeros(0), np.zeros(0), []), scored.labels, scored.weights)
    constant = head.link(ARRAYS, np.tile(head.prior(rows), (len(rows), 1)))
    return score(head.metric, scored) / (head.score(head.metric, rows, constant) or 1)


def _supervised(heads: Iterable[Head]) -> list[Supervised]:
    """Narrow the type of the targets' heads, all of which are supervised."""
    return [head for head in heads if isinstance(head, Supervised)]


def head_of(schema: Schema, target: Target) -> MultiHead:
    """Return the uncalibrated head for the several `targets` inside a target."""
    heads = (head_for(schema.for_target(name), part) for name, part in target.targets.items())
    tasks = {name: part.task for name, part in target.targets.items()}
    return MultiHead(schema.framing.span, _supervised(heads), tasks)
