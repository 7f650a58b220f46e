"""The head of several targets, each with a head of its own."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from input_pipeline.labels.target import Target
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.values import Values
from models.heads.base import Goals, Head, Scorer, Supervised
from models.heads.composite import Composite
from models.heads.options import DecisionOptions
from models.heads.registry import TASKS, head_for
from models.heads.several.evaluation import MultiHeadEvaluation
from models.heads.several.stacking import stacked
from utils.arrays import Array, Arrays, T
from utils.errors import InputError
from utils.frozen import Description
from utils.metrics import FOR_TWO_CLASSES, Scored, score
from utils.own_metric import OwnMetric


class MultiHead(Composite):
    """The head of several targets.

    Labels are `[rows, targets]`, NaN where blank. Answers are named TARGET/NAME.

    `tasks` has each target's, by its name. A metric is the mean over the targets that it can score,
    and `relative_loss` that of each target's own loss as a share of a constant's.
    """

    tasks: dict[str, str]

    metric = "relative_loss"
    baseline_titles = {"constant": "Constant"}
    needs_calibration = True
    share_labels = False

    @property
    def by_prefix(self) -> dict[str, Head]:
        return {f"{name}/": part for _, name, part in self._named()}

    def rows_by_prefix(self, rows: Rows) -> dict[str, Rows]:
        return {f"{name}/": self.rows_of(index, rows)[1] for index, name, _ in self._named()}

    def labels_of(self, index: int, labels: Array) -> tuple[Array, Array]:
        own = labels.reshape(-1, len(self.parts))[:, index]
        known = ~np.isnan(own)
        own = np.where(known, own, own[known][0] if known.any() else 1)
        return own.astype(np.int64) if self._is_discrete(index) else own, known

    def metric_of(self, index: int, metric: str) -> str:
        return metric if self._scores(index, metric) else self.parts[index].metric

    def schema_of(self, index: int, schema: Schema) -> Schema:
        return schema.for_target(list(self.tasks)[index])

    def joined(self, nodes: list[Node], rows: Rows, estimates: Array) -> tuple[Node, Array]:
        node, estimates = Composite.joined(self, nodes, rows, estimates)
        two_classes = [i for i, x in enumerate(self.parts) if self._is_discrete(i) and x.units == 1]
        negatives = [self.estimate_slices[index].start for index in two_classes]
        rows = replace(rows, labels=rows.labels[:, two_classes])
        return stacked(node, estimates, negatives, rows, self.span)

    def centred_targets(self, labels: Array, training: Array) -> Array:
        columns = [
            part.centred_targets(own, training[known[training]]) * known[:, None]
            for part, own, known in self._each(labels)
        ]
        return np.concatenate(columns, axis=1)

    def check(self, goals: Goals, schema: Schema) -> None:
        if goals.metric and not any(self._scores(x, goals.metric) for x in range(len(self.parts))):
            raise InputError(f"--metric {goals.metric} scores none of the targets. Leave it out.")
        for index, name, part in self._named():
            part.check(self._goals_of(index, goals), schema.for_target(name))

    def selection_metric(self, goals: Goals, validation: Rows) -> str:
        kept = goals.metric
        for index, name, part in self._named():
            if not len(rows := self.rows_of(index, validation)[1]):
                raise InputError(f"no validation row has a label for {name!r}. Label more rows.")
            own = self._goals_of(index, goals)
            if part.selection_metric(own, rows) != (own.metric or part.metric):
                kept = None
        return kept or self.metric

    def scored(self, rows: Rows, estimates: Array) -> Scored:
        parts = {x: part.scored(own, y) for x, part, own, y in self._split(rows, estimates)}
        return Scored(rows.labels, estimates, weights=rows.weights, parts=parts)

    def score(self, metric: str, rows: Rows, estimates: Array) -> float:
        if metric == self.metric:
            return self.measure(metric, self.scored(rows, estimates))
        scores = [
            part.score(metric, own, given)
            for index, (_, part, own, given) in enumerate(self._split(rows, estimates))
            if len(own) and self._scores(index, metric)
        ]
        return float(np.mean(scores))

    def measure(self, metric: str, scored: Scored) -> float:
        labelled = [x for x in self._named() if len(scored.parts[x[1]].labels)]
        if metric == self.metric:
            return float(np.mean([_share(part, scored.parts[name]) for _, name, part in labelled]))
        scorable = (name for index, name, _ in labelled if self._scores(index, metric))
        return float(np.mean([score(metric, scored.parts[name]) for name in scorable]))

    def evaluation(self) -> MultiHeadEvaluation:
        return MultiHeadEvaluation({name: part.evaluation() for _, name, part in self._named()})

    def baselines(self, schema: Schema, training: Rows, body: Node) -> dict[str, Scorer]:
        def of_part(index: int, name: str, part: Supervised) -> Scorer:
            own = self.rows_of(index, training)[1]
            return part.baselines(schema.for_target(name), own, body)["constant"]

        scorers = {each[1]: of_part(*each) for each in self._named()}

        def constant(rows: Rows) -> Scored:
            parts = {x: scorers[x](self.rows_of(index, rows)[1]) for index, x, _ in self._named()}
            return Scored(rows.labels, np.empty(0), weights=rows.weights, parts=parts)

        return {"constant": constant}

    def calibrated(self, goals: Goals, schema: Schema, rows: Rows, estimates: Array) -> Self:
        return self._with(
            part.calibrated(self._goals_of(index, goals), schema.for_target(name), own, given)
            for index, (name, part, own, given) in enumerate(self._split(rows, estimates))
        )

    @property
    def calibration(self) -> Description:
        return {"targets": {name: part.calibration for _, name, part in self._named()}}

    def with_calibration(self, schema: Schema, calibration: Description) -> Self:
        return self._with(
            part.with_calibration(schema.for_target(name), calibration["targets"][name])
            for _, name, part in self._named()
        )

    def settled(self, target: Target) -> Target:
        own = {name: part.settled(target.targets[name]) for _, name, part in self._named()}
        return target.model_copy(update={"targets": own})

    def answers(self, inputs: Inputs[T], estimates: T) -> dict[str, T]:
        of_part = partial(self.estimates_of, inputs.ops)
        return _prefixed(
            {x: part.answers(inputs, of_part(i, estimates)) for i, x, part in self._named()}
        )

    def text_answers(self, ops: Ops[T], answers: dict[str, T]) -> dict[str, T]:
        return _prefixed(
            {x: y.text_answers(ops, _answers_of(x, y, answers)) for _, x, y in self._named()}
        )

    @property
    def answer_names(self) -> tuple[str, ...]:
        return tuple(x + name for x, part in self.by_prefix.items() for name in part.answer_names)

    @property
    def answer_width(self) -> int:
        return sum(part.answer_width for part in self.parts)

    def scored_answers(self, labels: Array, weights: Array | None, answers: Arrays) -> Scored:
        parts = {}
        for index, name, part in self._named():
            own, known = self.labels_of(index, labels)
            given = {x: y[known] for x, y in _answers_of(name, part, answers).items()}
            kept = None if weights is None else weights[known]
            parts[name] = part.scored_answers(own[known], kept, given)
        return Scored(labels, np.empty(0), weights=weights, parts=parts)

    def prediction_columns(self, answers: Arrays) -> Arrays:
        return _prefixed(
            {x: y.prediction_columns(_answers_of(x, y, answers)) for _, x, y in self._named()}
        )

    def _named(self) -> list[tuple[int, str, Supervised]]:
        return [(index, name, self.parts[index]) for index, name in enumerate(self.tasks)]

    def _split(self, rows: Rows, estimates: Array) -> Iterator[tuple[str, Supervised, Rows, Array]]:
        for index, name, part in self._named():
            places, own = self.rows_of(index, rows)
            yield name, part, own, self.estimates_of(ARRAYS, index, estimates[places])

    def _with(self, heads: Iterator[Head]) -> Self:
        return replace(self, parts=[head for head in heads if isinstance(head, Supervised)])

    def _is_discrete(self, index: int) -> bool:
        return TASKS[list(self.tasks.values())[index]].target_kind == "categorical"

    def _scores(self, index: int, metric: str | None) -> bool:
        task = TASKS[list(self.tasks.values())[index]]
        if metric in FOR_TWO_CLASSES and self.parts[index].units > 1:
            return False
        return metric in task.metrics or isinstance(metric, OwnMetric)

    def _goals_of(self, index: int, goals: Goals) -> Goals:
        """Without the metric and the rules of decision that are for other targets."""
        idle = ["metric"] * (not self._scores(index, goals.metric))
        idle += list(DecisionOptions.model_fields) * (self.parts[index].units > 1)
        return goals.model_copy(update=dict.fromkeys(idle))


def _share(head: Supervised, scored: Scored) -> float:
    """The head's loss, as a share of that of the constant that suits these labels."""
    rows = Rows(Values(np.zeros(0), np.zeros(0), []), scored.labels, scored.weights)
    constant = head.link(ARRAYS, np.tile(head.prior(rows), (len(rows), 1)))
    return score(head.metric, scored) / (head.score(head.metric, rows, constant) or 1)


def _answers_of(name: str, head: Head, answers: dict[str, T]) -> dict[str, T]:
    """One target's answers, without their prefix. Before calibration it has only some."""
    return {x: answers[key] for x in head.answer_names if (key := f"{name}/{x}") in answers}


def _prefixed(by_target: dict[str, dict[str, T]]) -> dict[str, T]:
    return {f"{name}/{key}": x for name, own in by_target.items() for key, x in own.items()}


def head_of(schema: Schema, target: Target) -> MultiHead:
    heads = (head_for(schema.for_target(name), own) for name, own in target.targets.items())
    tasks = {name: own.task for name, own in target.targets.items()}
    return MultiHead(schema.framing.span, [], tasks)._with(heads)
