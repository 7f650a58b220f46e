"""Boosting on one partition of the stream, which this machine holds as bins."""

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
    """A partition's `rows`, which `take` gives in batches, and the boosters that it starts from.

    The first columns are `categories`. `settings` are LightGBM's.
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

    `booster` has the rounds that were last grown: perhaps a new one, which follows the last.
    """

    booster: lightgbm.Booster

    def grow(self, most: int, seconds: float) -> int:
        """Add one round or more, within these bounds. Returns how many."""


def raw_outputs(boosters: Sequence[lightgbm.Booster], matrix: Array, threads: int) -> Array:
    outputs = (each.predict(matrix, raw_score=True, num_threads=threads) for each in boosters)
    return np.asarray(sum(outputs))


class LocalPartition:
    """A partition that is binned in this process's memory.

    `bins` is a data set whose bins the partition uses.
    """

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
        self.booster.update()
        return 1


class _Rows(lightgbm.Sequence):
    """A partition's batches, as LightGBM reads them.

    Given bins, LightGBM asks for each batch once, in order, and only then for the targets.
    """

    def __init__(self, source: PartitionRows) -> None:
        self._source, self._batches, self.batch_size = source, source.batches(), source.batch_rows
        self.targets = np.zeros(source.rows, np.float32)
        self.weights, self.starts = list[Array](), list[Array]()

    def __len__(self) -> int:
        return self._source.rows

    def __getitem__(self, rows: int | slice | list[int]) -> Array:
        matrix, self.targets[rows], weights = next(self._batches)
        self.weights.append(weights)
        threads = self._source.settings["num_threads"]
        self.starts.append(raw_outputs(self._source.earlier, matrix, threads))
        return matrix
