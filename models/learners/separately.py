"""Running a learner once for each part of a composite head.

A head is what a task adds to a learner: the targets, the loss and the scores. A composite head
predicts several things, such as several targets. Each of those has a head of its own, a *part*.
"""

import time
from collections.abc import Callable
from contextlib import suppress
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
from models.learners.fold_data import FoldData, in_parallel
from models.learners.plain_features import plain_matrix
from models.nodes.columns import SideBySide
from utils.arrays import Array
from utils.resources import usable_cores


@dataclass(frozen=True)
class Separately:
    """A learner that fits one model for each part of a composite head.

    Attributes:
        make: Makes a part's learner from its settings and from `generated`.
        fits_means: Whether that learner fits the labels' mean whatever the loss. If so, parts with
            the same labels share one model.
        settings: The hyperparameters that the parts have in common. The key "parts" may hold a
            list with each part's overrides.
        generated: Whether to learn from generated features too.
    """

    make: Callable[[Settings, bool], Learner]
    fits_means: bool
    settings: Settings
    generated: bool

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_Separately":
        assert isinstance(head, Composite)
        count = 1 if self.fits_means and head.share_labels else len(head.parts)
        trainings = []
        for index, part_data in enumerate(data_of_parts(data)[:count]):
            learner = self.make(self._settings_of(index, count), self.generated)
            trainings.append(learner.start(part_data, head.parts[index], seed))
        return _Separately(trainings, data, head)

    def _settings_of(self, index: int, count: int) -> Settings:
        """Return the settings of the part at `index`, which is one of `count`.

        For training on all rows, the key "sample" describes an earlier run on the sample in memory.
        The part gets its own settings from that run, and an equal share of the run's seconds.
        """
        settings = dict(self.settings)
        if sample := settings.get("sample"):
            settings["sample"] = sample["parts"][index] | {"seconds": sample["seconds"] / count}
        parts = settings.pop("parts", None)
        return settings | parts[index] if parts else settings


class _Separately:
    """The parts' trainings, which advance and report as one."""

    def __init__(self, trainings: list[Training], data: FoldData, head: Composite) -> None:
        self._trainings, self._data, self._head = trainings, data, head
        self._progress: dict[int, Progress] = {}

    def advance(self, budget: TimeBudget) -> Progress:
        """Advance the unfinished parts, with equal shares of whatever time is left.

        If there are more cores than folds, several parts train side by side as one *wave*. Parts
        that read their rows from disk never do, since each would need its own memory for them.
        """
        progress, count = self._progress, len(self._trainings)
        waiting = [n for n in range(count) if n not in progress or progress[n].paused]
        size = 1 if self._data.stream else max(1, usable_cores() // len(self._data.folds))
        waves = [waiting[start : start + size] for start in range(0, len(waiting), size)]
        for place, wave in enumerate(waves):
            deadline = time.monotonic() + budget.left / (len(waves) - place)
            in_parallel(partial(self._advance_part, TimeBudget(deadline)), wave)
        if len(progress) < count:
            raise OutOfTime
        parts = [progress[index] for index in range(count)]
        return Progress(
            self._outputs(parts),
            {"parts": [part.settings for part in parts]},
            microseconds=sum(part.microseconds for part in parts),
            paused=any(part.paused for part in parts),
            gain=float(np.mean([part.gain if part.paused else 0 for part in parts])),
            export_seconds=sum(part.export_seconds for part in parts),
            rows=self._rows_seen(parts) if parts[0].rows else 0,
            fold_models=parts[0].fold_models,
        )

    def model(self) -> Node:
        """Return the parts' models as one. A model that all parts share is repeated for each."""
        nodes = [training.model() for training in self._trainings]
        return SideBySide([nodes[index % len(nodes)] for index in range(len(self._head.parts))])

    def _advance_part(self, budget: TimeBudget, index: int) -> None:
        """Train one part, and note its progress if it has any to show."""
        with suppress(OutOfTime):
            self._progress[index] = self._trainings[index].advance(budget)

    def _outputs(self, parts: list[Progress]) -> Array:
        """Join the parts' validation outputs, with zeros for rows that lack a part's label."""
        head, labels = self._head, self._data.plan.validation.labels
        outputs = np.zeros((len(labels), head.units), np.float32)
        for index, units in enumerate(head.unit_slices):
            _, has_label = head.labels_of(index, labels)
            outputs[has_label, units] = parts[index % len(parts)].outputs
        return outputs

    def _rows_seen(self, parts: list[Progress]) -> int:
        """Return the number of rows on disk, times the least share of its rows that a part saw."""
        pairs = zip(parts, data_of_parts(self._data), strict=False)
        share = min(part.rows / data.shared(TrainingRows).count for part, data in pairs)
        return round(share * self._data.shared(TrainingRows).count)


def data_of_parts(data: FoldData) -> list[FoldData]:
    """Return what each part of the head learns from. Any other head counts as one part."""
    head = data.head
    if not isinstance(head, Composite):
        return [data]
    return data.shared(_weighed_by_part if head.share_labels else _split_by_label)


def _weighed_by_part(data: FoldData) -> list[FoldData]:
    """Return data for each of the parts that share their labels, with that part's weights."""
    head, rows = data.head, data.plan.rows
    assert isinstance(head, Composite)
    weights = [head.rows_of(index, rows)[1].weights for index in range(len(head.parts))]
    return [data if x is rows.weights else data.with_weights(x) for x in weights]


def _split_by_label(data: FoldData) -> list[FoldData]:
    """Return data for each part. Each has all rows, but only those with its label are in folds."""
    head, plan, stream = data.head, data.plan, data.stream
    assert isinstance(head, Composite)
    count = len(head.parts)
    # The parts divide between them the memory and the time for learning from the rows on disk.
    stream = stream and replace(stream, room=stream.room // count, seconds=stream.seconds / count)
    by_part = []
    for index, part in enumerate(head.parts):
        labels, known = head.labels_of(index, data.labels)
        folds = [
            Fold(x.train[known[x.train]], x.validation[known[x.validation]]) for x in plan.folds
        ]
        part_data = replace(
            data,
            source=head.schema_of(index, data.source),
            plan=replace(plan, rows=replace(plan.rows, labels=labels), folds=folds),
            head=part,
            metric=head.metric_of(index, data.metric),
            stream=stream and stream.mapped(partial(_rows_of_part, head, index)),
        )
        part_data.borrow(data, plain_matrix)
        by_part.append(part_data)
    return by_part


def _rows_of_part(head: Composite, index: int, rows: Rows) -> Rows:
    """Return those of the rows that have this part's label, with that label alone."""
    return head.rows_of(index, rows)[1]
