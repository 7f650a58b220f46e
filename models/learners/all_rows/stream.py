"""All of a table's rows, of which only a sample is in memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from input_pipeline.rows import Rows
from utils.dask_cluster import DaskCluster


@dataclass(frozen=True)
class Stream:
    """A table on disk in shuffled chunks, and the means for learning from it.

    `chunks` takes a seed, and gives every row once, with its place, in about `chunk_rows`.

    Any first chunks are a fair sample. Learning from them may take `room` bytes, about so many
    `seconds` for all learners together, and the workers of a `cluster`.
    """

    chunks: Callable[[int], Iterator[Rows]]
    chunk_rows: int
    room: int
    cluster: DaskCluster | None = None
    seconds: float = math.inf

    def mapped(self, change: Callable[[Rows], Rows]) -> Self:
        return replace(self, chunks=lambda seed: map(change, self.chunks(seed)))
