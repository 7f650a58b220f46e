"""Boosting on one partition of the stream, which a Dask cluster holds, by `lightgbm.dask`."""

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

_FIRST_ROUNDS = 8
_MINUTES_FOR_A_PEER = 1


class PartitionLost(Exception):
    """The partition is gone, as when one of its workers died."""


@dataclass
class _Block:
    """Futures on the worker that is their `home`. `starts` are the outputs of the boosters."""

    home: str
    rows: int
    matrix: Any
    targets: Any
    weights: Any
    starts: Any = 0


class ClusterPartition:
    """A partition that is spread over a cluster's workers.

    A fit cannot pause, and bins the rows anew. So each is twice as long as the one before.
    """

    booster: lightgbm.Booster

    def __init__(self, source: PartitionRows, cluster: DaskCluster) -> None:
        self._source, self._cluster = source, cluster
        self._unscored, self._stride, self._pace = list(source.earlier), _FIRST_ROUNDS, 0.0
        self._homes, self._blocks = list(cluster.workers()), list[_Block]()
        # LightGBM's own tasks import no learner, which would see to this.
        self._done(partial(cluster.client.run, stop_idle_spinning, workers=self._homes))
        for home, batch in zip(cycle(self._homes), source.batches()):
            arrays = [array.clip(-1e30, 1e30).astype(np.float32) for array in batch]
            sent = self._done(partial(cluster.send, arrays, home))
            self._blocks.append(_Block(home, len(arrays[0]), *sent))
            self._width = arrays[0].shape[1]

    def grow(self, most: int, seconds: float) -> int:
        rounds = int(np.clip(seconds / (self._pace or 1e-9), 1, min(most, self._stride)))
        began = time.monotonic()
        self.booster = self._done(partial(self._fitted, rounds))
        self._unscored, self._stride = [self.booster], 2 * self._stride
        self._pace = (time.monotonic() - began) / rounds
        return rounds

    def _done(self, work: Callable[[], Any]) -> Any:
        if not (result := self._cluster.while_alive(self._homes, work)):
            raise PartitionLost
        return result

    def _fitted(self, rounds: int) -> lightgbm.Booster:
        source, client = self._source, self._cluster.client
        settings = {name: value for name, value in source.settings.items() if name != "num_threads"}
        # The classifier would number the classes anew on each worker.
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
        """All boosters' outputs so far, which each worker brings up to date for its own rows."""
        if not self._unscored:
            return None
        cluster, units = self._cluster, self._source.settings["num_class"]
        sent = {home: cluster.send([self._unscored], home)[0] for home in self._homes}
        for x in self._blocks:
            x.starts = cluster.start(x.home, _added, x.starts, sent[x.home], x.matrix)
        return self._joined("starts", *[units] * (units > 1))

    def _joined(self, name: str, *width: int) -> Any:
        from dask.array import concatenate, from_delayed

        blocks = (
            from_delayed(getattr(x, name), (x.rows, *width), np.float32) for x in self._blocks
        )
        return concatenate(list(blocks))


def _added(starts: Array | int, boosters: Sequence[lightgbm.Booster], matrix: Array) -> Array:
    return (starts + raw_outputs(boosters, matrix, threads=1)).astype(np.float32)
