"""The stream: all the rows of a table of which only a sample is in memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from input_pipeline.rows import Rows
from utils.dask_cluster import DaskCluster


@dataclass(frozen=True)
class Stream:
    """A table on disk in shuffled chunks, and the means for learning from it.

    Attributes:
        chunks: Given a seed, yields every row once, with its position in the table. However early
            a reader stops, the chunks that it has seen are a random sample.
        chunk_rows: About how many rows a chunk has.
        room: The bytes that learning from them may take.
        cluster: A Dask cluster that may help.
        seconds: About how long all learners together may take.
    """

    chunks: Callable[[int], Iterator[Rows]]
    chunk_rows: int
    room: int
    cluster: DaskCluster | None = None
    seconds: float = math.inf

    def mapped(self, change: Callable[[Rows], Rows]) -> Self:
        """Return the stream whose chunks pass through this function as they are read."""
        return replace(self, chunks=lambda seed: map(change, self.chunks(seed)))
