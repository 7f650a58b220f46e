"""Folders named KEY=VALUE, whose values are cells of every row in the files below them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import takewhile
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from input_pipeline.reading.block import Block, Cells

Partition = dict[str, str]

_NULL = "__HIVE_DEFAULT_PARTITION__"


def folders_of(path: str) -> list[str]:
    """The run of such folders just above a file, the outermost first."""
    return [*takewhile(lambda name: "=" in name[1:], path.split("/")[-2::-1])][::-1]


def partitions_of(
    files: Sequence[str], arguments: Sequence[str], wanted: Collection[str]
) -> list[Partition]:
    """Each file's cells. A folder that holds all the `arguments` counts only if `wanted`."""
    outer = set.intersection(*(set(argument.split("/")) for argument in arguments))
    found = []
    for file in files:
        pairs = ((name, *map(unquote, name.split("=", 1))) for name in folders_of(file))
        own = {key: value for name, key, value in pairs if name not in outer or key in wanted}
        found.append({key: "" if value == _NULL else value for key, value in own.items()})
    return found


def with_partition(partition: Partition, block: Block) -> Block:
    """The block with a column for each of the partition's keys."""
    codes = np.zeros(block.rows, np.int32)
    columns = {key: Cells(pa.array([value]), codes) for key, value in partition.items()}
    return replace(block, columns=block.columns | columns)
