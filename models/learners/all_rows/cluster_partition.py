"""Boosting by `lightgbm.dask` on a partition of a table's rows, spread over a cluster's workers."""

import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any

import lightgbm
import numpy as np

from models.learners.all_rows.partitions import PartitionRows, raw_outputs
from utils.arrays import Array
from utils.dask_cluster import DaskCluster
from utils.openmp import stop_idle_spinning

_FIRST_ROUNDS = 8  # Of the first fit, which shows the pace.
_MINUTES_FOR_A_PEER = 1  # How long a worker waits for another to connect.
_LARGEST_VALUE = 1e30  # Values are clipped to this, so that they fit float32.


class PartitionLost(Exception):
    """The partition is gone, as when one of its workers died."""


@dataclass
class _Block:
    """Some rows on one worker, as Dask futures.

    Attributes:
        home: The worker's address.
        starts: The rows' outputs by the boosters so far, which the next fit starts from.
    """

    home: str
    rows: int
    matrix: Any
    targets: Any
    weights: Any
    starts: Any = 0


class ClusterPartition:
    """A partition that is spread over a cluster's workers.

    A distributed fit cannot pause, and bins the rows anew. So each call of `grow` makes a new
    booster, with up to twice the rounds of the one before.
    """

    booster: lightgbm.Booster

    def __init__(self, source: PartitionRows, cluster: DaskCluster) -> None:
        self._source, self._cluster = source, cluster
        self._unscored = list(source.earlier)  # The boosters that the blocks' `starts` still lack.
        self._most_rounds_per_fit, self._seconds_per_round = _FIRST_ROUNDS, 0.0
        self._homes = list(cluster.workers())
        self._blocks: list[_Block] = []
        # Importing `models.learners` makes this call, but LightGBM's tasks never import it.
        self._run(partial(cluster.client.run, stop_idle_spinning, workers=self._homes))
        for home, batch in zip(cycle(self._homes), source.batches()):
            arrays = [x.clip(-_LARGEST_VALUE, _LARGEST_VALUE).astype(np.float32) for x in batch]
            futures = self._run(partial(cluster.send, arrays, home))
            self._blocks.append(_Block(home, len(arrays[0]), *futures))
            self._width = arrays[0].shape[1]

    def grow(self, most: int, seconds: float) -> int:
        """Fit a new `booster` of 1 to `most` rounds in about `seconds`, and return its rounds."""
        affordable = seconds / (self._seconds_per_round or 1e-9)
        rounds = int(np.clip(affordable, 1, min(most, self._most_rounds_per_fit)))
        began = time.monotonic()
        self.booster = self._run(partial(self._fit, rounds))
        self._unscored = [self.booster]
        self._most_rounds_per_fit *= 2
        self._seconds_per_round = (time.monotonic() - began) / rounds
        return rounds

    def _run(self, work: Callable[[], Any]) -> Any:
        """Return the work's result, or raise `PartitionLost` if one of the workers dies first."""
        result = self._cluster.while_alive(self._homes, work)
        if not result:
            raise PartitionLost
        return result

    def _fit(self, rounds: int) -> lightgbm.Booster:
        source, client = self._source, self._cluster.client
        settings = {name: value for name, value in source.settings.items() if name != "num_threads"}
        # The regressor fits classes too, by the objective in the settings. `DaskLGBMClassifier`
        # would number the classes anew on each worker.
        model = lightgbm.DaskLGBMRegressor(
            client=client, n_estimators=rounds, time_out=_MINUTES_FOR_A_PEER, **settings
        )
        with warnings.catch_warnings(action="ignore"):  # Of parameters that it sets itself.
            model.fit(
                self._joined("matrix", self._width),
                self._joined("targets"),
                sample_weight=self._joined("weights"),
                init_score=self._scores(),
                categorical_feature=source.categories,
            )
        return lightgbm.Booster(model_str=model.booster_.model_to_string())

    def _scores(self) -> Any:
        """Return all boosters' outputs so far, if any. Each worker updates those of its rows."""
        if not self._unscored:
            return None
        cluster, units = self._cluster, self._source.settings["num_class"]
        boosters = {home: cluster.send([self._unscored], home)[0] for home in self._homes}
        for block in self._blocks:
            arguments = block.starts, boosters[block.home], block.matrix
            block.starts = cluster.start(block.home, _plus_outputs, *arguments)
        return self._joined("starts", units) if units > 1 else self._joined("starts")

    def _joined(self, name: str, *width: int) -> Any:
        """Return one field of all the blocks as a Dask array. A matrix needs its `width`."""
        from dask.array import concatenate, from_delayed

        return concatenate(
            [from_delayed(getattr(x, name), (x.rows, *width), np.float32) for x in self._blocks]
        )


def _plus_outputs(
    starts: Array | int, boosters: Sequence[lightgbm.Booster], matrix: Array
) -> Array:
    return (starts + raw_outputs(boosters, matrix, threads=1)).astype(np.float32)
