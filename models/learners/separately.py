"""A learner of one head, run for each part of a composite one."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from input_pipeline.nodes import Node
from input_pipeline.rows import Rows
from input_pipeline.splits.folds import Fold
from models.heads.base import Supervised
from models.heads.composite import Composite
from models.learners.all_rows.training_rows import TrainingRows
from models.learners.contract import Learner, OutOfTime, Progress, Settings, TimeBudget, Training
from models.learners.feature_choice import plain_matrix
from models.learners.fold_data import FoldData
from models.nodes.columns import SideBySide
from utils.arrays import Array


@dataclass(frozen=True)
class Separately:
    """A learner that fits one model for each part of a composite head.

    `make` takes a part's settings. Those of the `parts` go on top of the common `settings`.

    A learner that `fits_means` gives the same whatever the loss, so parts with the same labels
    share one model.
    """

    make: Callable[[Settings, bool], Learner]
    fits_means: bool
    settings: Settings
    generated: bool

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_Separately":
        assert isinstance(head, Composite)
        count = 1 if self.fits_means and head.share_labels else len(head.parts)
        trainings = [
            self.make(self._settings_of(index, count), self.generated).start(own, part, seed)
            for index, (own, part) in enumerate(
                zip(data_of_parts(data)[:count], head.parts, strict=False)
            )
        ]
        return _Separately(trainings, data, head)

    def _settings_of(self, index: int, count: int) -> Settings:
        own = dict(self.settings)
        if sample := own.get("sample"):
            own["sample"] = sample["parts"][index] | {"seconds": sample["seconds"] / count}
        parts = own.pop("parts", None)
        return own | parts[index] if parts else own


class _Separately:
    def __init__(self, trainings: list[Training], data: FoldData, head: Composite) -> None:
        self._trainings, self._data, self._head = trainings, data, head
        self._progress: dict[int, Progress] = {}

    def advance(self, budget: TimeBudget) -> Progress:
        """The unfinished parts share the time equally, and one that ends early leaves the rest."""
        progress, count = self._progress, len(self._trainings)
        waiting = [n for n in range(count) if n not in progress or progress[n].paused]
        for place, index in enumerate(waiting):
            deadline = time.monotonic() + budget.left / (len(waiting) - place)
            try:
                progress[index] = self._trainings[index].advance(TimeBudget(deadline))
            except OutOfTime:
                continue
        if len(progress) < count:
            raise OutOfTime
        every = [progress[index] for index in range(count)]
        return Progress(
            self._outputs(every),
            {"parts": [each.settings for each in every]},
            sum(each.microseconds for each in every),
            any(each.paused for each in every),
            float(np.mean([each.gain * each.paused for each in every])),
            sum(each.export_seconds for each in every),
            self._rows_seen(every),
        )

    def model(self) -> Node:
        nodes = [training.model() for training in self._trainings]
        return SideBySide(nodes * (len(self._head.parts) // len(nodes)))

    def _outputs(self, every: list[Progress]) -> Array:
        """Zeros where a part has no label, since those rows did not validate it."""
        head, labels = self._head, self._data.plan.validation.labels
        outputs = np.zeros((len(labels), head.units), np.float32)
        for index, units in enumerate(head.unit_slices):
            outputs[head.labels_of(index, labels)[1], units] = every[index % len(every)].outputs
        return outputs

    def _rows_seen(self, every: list[Progress]) -> int:
        """Of a stream: the least share that a part saw of its own rows, times all the rows."""
        if not every[0].rows:
            return 0
        pairs = zip(every, data_of_parts(self._data), strict=False)
        share = min(each.rows / own.shared(TrainingRows).count for each, own in pairs)
        return round(share * self._data.shared(TrainingRows).count)


def data_of_parts(data: FoldData) -> list[FoldData]:
    """What each part of the head learns from. A head without parts is its only one."""
    head = data.head
    if not isinstance(head, Composite):
        return [data]
    return [data] * len(head.parts) if head.share_labels else data.shared(_with_own_labels)


def _with_own_labels(data: FoldData) -> list[FoldData]:
    """Each has all the rows, but only those with its label are in its folds."""
    head, plan, stream = data.head, data.plan, data.stream
    assert isinstance(head, Composite)
    found, count = [], len(head.parts)
    stream = stream and replace(stream, room=stream.room // count, seconds=stream.seconds / count)
    for index, part in enumerate(head.parts):
        labels, known = head.labels_of(index, data.labels)
        folds = [
            Fold(x.train[known[x.train]], x.validation[known[x.validation]]) for x in plan.folds
        ]
        own = replace(
            data,
            source=head.schema_of(index, data.source),
            plan=replace(plan, rows=replace(plan.rows, labels=labels), folds=folds),
            head=part,
            metric=head.metric_of(index, data.metric),
            stream=stream and stream.mapped(partial(_labelled, head, index)),
        )
        own.borrow(data, plain_matrix)
        found.append(own)
    return found


def _labelled(head: Composite, index: int, rows: Rows) -> Rows:
    return head.rows_of(index, rows)[1]
