"""Reading small files in bundles, since a block costs much the same however few rows it has.

A *block* is a run of rows that is processed as one, and a *task* is a function that reads one
block. Each file keeps its own conventions (its decimal mark and order of day and month), so only
neighbours that agree in them become one block.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from input_pipeline.reading.block import Block, Cells, Conventions
from input_pipeline.reading.conventions import detect_conventions

Task = Callable[[], Block]

_BYTES_PER_COLUMN = 50  # Even an empty column takes as much memory as this many bytes of text.


@dataclass(frozen=True)
class Draft:
    """Parsed rows whose conventions are not known yet.

    Attributes:
        sample: The text columns from which to detect the conventions.
        block: Makes the block, given the conventions.
    """

    sample: dict[str, Cells]
    block: Callable[[Conventions], Block]


@dataclass(frozen=True)
class SmallFile:
    """The task for a file so short that all of it is the sample for its conventions.

    Attributes:
        size: The bytes of its text.
        width: The number of its columns.
        draft: Parses it.
    """

    size: int
    width: int
    draft: Callable[[], Draft]

    def __call__(self) -> Block:
        draft = self.draft()
        return draft.block(detect_conventions([draft.sample])[0])


def bundled(tasks: Iterable[Task], size: int) -> Iterator[Callable[[], list[Block]]]:
    """Yield functions that together read the rows of the `tasks`, in order.

    Each reads either consecutive small files of up to `size` bytes in all, or one other task.
    """
    files: list[SmallFile] = []
    room = size
    for task in tasks:
        cost = task.size + _BYTES_PER_COLUMN * task.width if isinstance(task, SmallFile) else size
        if files and cost > room:
            yield partial(_read_together, files)
            files, room = [], size
        if isinstance(task, SmallFile):
            files.append(task)
            room -= cost
        else:
            yield partial(read_alone, task)
    if files:
        yield partial(_read_together, files)


def read_alone(task: Task) -> list[Block]:
    """Run a task as a bundle of one."""
    return [task()]


def _read_together(files: Sequence[SmallFile]) -> list[Block]:
    """Read small files, and join the blocks of neighbours that agree in conventions and types."""

    def traits(block: Block) -> object:
        return block.conventions, {name: cells.value_type for name, cells in block.columns.items()}

    drafts = [file.draft() for file in files]
    detected = detect_conventions([draft.sample for draft in drafts])
    blocks = [draft.block(conventions) for draft, conventions in zip(drafts, detected, strict=True)]
    return [Block.joined(list(neighbours)) for _, neighbours in groupby(blocks, traits)]


def edited(task: Task, edit: Callable[[Block], Block]) -> Task:
    """Return a task that also applies `edit` to its block. A small file can still be bundled."""
    if isinstance(task, SmallFile):
        return replace(task, draft=partial(_edited_draft, task, edit))
    return partial(_edited_block, task, edit)


def _edited_draft(file: SmallFile, edit: Callable[[Block], Block]) -> Draft:
    draft = file.draft()
    return replace(draft, block=lambda conventions: edit(draft.block(conventions)))


def _edited_block(task: Task, edit: Callable[[Block], Block]) -> Block:
    return edit(task())
