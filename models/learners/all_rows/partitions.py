"""A *partition* is as many of a table's rows as boosting holds at one time.

`Partition` is the protocol. `LocalPartition` holds its rows in this process's memory, as LightGBM's
histogram bins.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import lightgbm
import numpy as np

from models.learners.contract import Settings
from utils.arrays import Array

Batch = tuple[Array, Array, Array]  # Features, targets and weights.


@dataclass(frozen=True)
class PartitionRows:
    """What a partition is loaded from.

    Attributes:
        rows: How many rows it has.
        batch_rows: How many are loaded at a time.
        take: Given a count, returns that many further rows.
        earlier: The boosters so far, whose summed outputs it starts from.
        categories: The positions of the categorical features.
        settings: LightGBM's settings.
    """

    rows: int
    batch_rows: int
    take: Callable[[int], Batch]
    earlier: Sequence[lightgbm.Booster]
    categories: list[int]
    settings: Settings

    def batches(self) -> Iterator[Batch]:
        for start in range(0, self.rows, self.batch_rows):
            yield self.take(min(self.batch_rows, self.rows - start))


class Partition(Protocol):
    """Rows that are loaded for boosting.

    Attributes:
        booster: Holds the rounds that were last grown. `grow` either extends it, or replaces it
            with a new booster that starts from its outputs.
    """

    booster: lightgbm.Booster

    def grow(self, most: int, seconds: float) -> int:
        """Add from one to `most` rounds, in about so many seconds, and return how many."""


def raw_outputs(boosters: Sequence[lightgbm.Booster], matrix: Array, threads: int) -> Array:
    """Return the sum of the boosters' raw outputs for these rows."""
    outputs = (x.predict(matrix, raw_score=True, num_threads=threads) for x in boosters)
    return np.asarray(sum(outputs))


class LocalPartition:
    """A `Partition` in this process's memory, binned as the data set `bins` is."""

    def __init__(self, source: PartitionRows, bins: lightgbm.Dataset) -> None:
        rows = _Rows(source)
        dataset = lightgbm.Dataset(
            rows, rows.targets, bins, categorical_feature=source.categories, params=source.settings
        ).construct()
        dataset.set_weight(np.concatenate(rows.weights))
        if source.earlier:
            dataset.set_init_score(np.concatenate(rows.starts).ravel("F"))
        self.booster = lightgbm.Booster(source.settings, dataset)

    def grow(self, most: int, seconds: float) -> int:
        """Add exactly one round, whatever the limits allow."""
        self.booster.update()
        return 1


class _Rows(lightgbm.Sequence):
    """Gives LightGBM a partition's features, and collects the rows' targets, weights and starts.

    A row's start is the earlier boosters' summed output, which LightGBM calls its initial score.
    Given bins, LightGBM asks for each batch once, in order, and only then for the targets.
    """

    def __init__(self, source: PartitionRows) -> None:
        self._source, self._batches, self.batch_size = source, source.batches(), source.batch_rows
        self.targets = np.zeros(source.rows, np.float32)
        self.weights: list[Array] = []
        self.starts: list[Array] = []

    def __len__(self) -> int:
        return self._source.rows

    def __getitem__(self, rows: int | slice | list[int]) -> Array:
        matrix, self.targets[rows], weights = next(self._batches)
        self.weights.append(weights)
        threads = self._source.settings["num_threads"]
        self.starts.append(raw_outputs(self._source.earlier, matrix, threads))
        return matrix
