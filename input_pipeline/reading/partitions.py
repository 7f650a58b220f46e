"""Folders named KEY=VALUE, whose values are cells of every row in the files below them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from input_pipeline.reading.block import Block, Cells, Conventions
from input_pipeline.reading.bundles import Draft, SmallFile, Task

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


def with_partition(task: Task, partition: Partition) -> Task:
    if not partition:
        return task
    if isinstance(task, SmallFile):
        return replace(task, draft=partial(_draft, task, partition))
    return partial(_block, task, partition)


def _draft(file: SmallFile, partition: Partition) -> Draft:
    draft = file.draft()

    def block(shown: Conventions) -> Block:
        return _block(partial(draft.block, shown), partition)

    return replace(draft, block=block)


def _block(task: Task, partition: Partition) -> Block:
    block = task()
    codes = np.zeros(block.rows, np.int32)
    columns = {key: Cells(pa.array([value]), codes) for key, value in partition.items()}
    return replace(block, columns=block.columns | columns)
