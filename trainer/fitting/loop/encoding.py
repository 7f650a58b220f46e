"""Turning a network's training rows into epochs of arrays, from memory or from disk.

In a team of n workers that train one network together, each gets every n-th row. The `head` stands
for the task, and turns labels into training targets. Its `class_factors` say how much more each
class counts. They repeat rows if `data.resamples` is set, and otherwise weight them.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from input_pipeline.features.encoder import Encoding
from input_pipeline.labels.balance import resampled
from input_pipeline.rows import Rows
from models.heads.base import Head
from models.learners.all_rows.training_rows import TrainingRows
from models.learners.fold_data import FoldData
from trainer.fitting.loop.feed import Epochs, EpochsInMemory, StreamedEpochs
from trainer.job.distribution.team import Team
from utils.arrays import Arrays

_GOLDEN_RATIO = 0.6180339887498949  # Its multiples' fractions spread evenly between 0 and 1.


def label_arrays(head: Head, rows: Rows, mean_weight: float, *, weighs_classes: bool) -> Arrays:
    """Return the rows' `targets`, and their `weights` if either rows or classes have any.

    A row's weight is divided by `mean_weight`, that of the training rows. With `weighs_classes`, it
    is multiplied by its class's factor.
    """
    weights = [] if rows.weights is None else [rows.weights / mean_weight]
    if weighs_classes and head.class_factors:
        weights.append(head.class_weights(rows.labels))
    arrays = {"targets": head.targets(rows.labels)}
    return arrays | {"weights": np.prod(weights, axis=0, dtype=np.float32)} if weights else arrays


def epochs_in_memory(encoder: Encoding, data: FoldData, head: Head, team: Team) -> list[Epochs]:
    """Return each fold's epochs of this worker's share of the rows in memory."""
    rows = data.plan.rows
    gather = rows.values.gatherer(encoder.arrays)
    labels = label_arrays(head, rows, _mean_weight(data), weighs_classes=not data.resamples)
    random = np.random.default_rng([data.seed, 0, 1])
    epochs: list[Epochs] = []
    for fold in data.folds:
        share = fold.train[team.rank :: team.size] if team.size <= len(fold.train) else fold.train
        if data.resamples and head.class_factors:
            share = share[resampled(rows.labels[share], head.class_factors, random)]
        epochs.append(EpochsInMemory(labels, data.seed, share, gather))
    return epochs


def epochs_on_disk(encoder: Encoding, data: FoldData, head: Head, team: Team) -> list[Epochs]:
    """Return the one fold's epochs of this worker's share of all the table's training rows."""
    assert data.stream
    mean_weight = _mean_weight(data)
    factors = head.class_factors if data.resamples else []
    if factors or team.size > 1:
        data = replace(data, stream=data.stream.mapped(partial(_share_of_chunk, team, factors)))
    source = data.shared(TrainingRows)

    def encode(rows: Rows) -> Arrays:
        labels = label_arrays(head, rows, mean_weight, weighs_classes=not data.resamples)
        return encoder.arrays(rows.values.whole()) | labels

    return [StreamedEpochs(partial(source.epoch, 0), source.count, encode)]


def _share_of_chunk(team: Team, class_factors: list[float], rows: Rows) -> Rows:
    """Return this worker's rows of a chunk, each repeated by its class's factor on average.

    A row's repeats follow from its position among all training rows, `rows.places`, and not from a
    random draw, so that all epochs are equally long.
    """
    assert rows.places is not None
    repeats = (rows.places % team.size == team.rank).astype(np.int64)
    if class_factors:
        fractions = rows.places * _GOLDEN_RATIO % 1
        repeats *= (np.array(class_factors)[rows.labels] + fractions).astype(np.int64)
    return rows.take(np.repeat(np.arange(len(rows)), repeats))


def _mean_weight(data: FoldData) -> float:
    weights = data.plan.rows.weights
    return 1 if weights is None else weights[data.plan.training].mean()
