"""Hive partitions: folders named KEY=VALUE, which give every row below them a column KEY."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import takewhile
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from input_pipeline.reading.block import Block, Cells

Partition = dict[str, str]  # One file's value of each key.

_NULL = "__HIVE_DEFAULT_PARTITION__"  # The VALUE that Hive writes for a missing one.


def partition_folders(path: str) -> list[str]:
    """Return the unbroken run of KEY=VALUE folders just above a file, the outermost first."""
    upwards = reversed(path.split("/")[:-1])
    return list(takewhile(lambda name: "=" in name[1:], upwards))[::-1]


def partitions_of(
    files: Sequence[str], arguments: Sequence[str], wanted: Collection[str]
) -> list[Partition]:
    """Return each file's partition.

    A folder that is part of all the `arguments`, the paths that the user typed, only counts if its
    key is a `wanted` column.
    """
    shared_folders = set.intersection(*(set(argument.split("/")) for argument in arguments))
    partitions: list[Partition] = [{} for _ in files]
    for file, partition in zip(files, partitions, strict=True):
        for folder in partition_folders(file):
            key, value = map(unquote, folder.split("=", 1))
            if folder not in shared_folders or key in wanted:
                partition[key] = "" if value == _NULL else value
    return partitions


def with_partition(partition: Partition, block: Block) -> Block:
    """Return a block of one file's rows, with a constant column for each key of its partition."""
    codes = np.zeros(block.rows, np.int32)  # Cells are dictionary-encoded: every row has text 0.
    columns = {key: Cells(pa.array([value]), codes) for key, value in partition.items()}
    return replace(block, columns=block.columns | columns)
