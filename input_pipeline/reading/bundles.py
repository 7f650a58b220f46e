"""Reading small files together, since a block costs much the same however few rows it has.

Each file keeps its own conventions, so only neighbours that agree become one block.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from input_pipeline.reading import conventions
from input_pipeline.reading.block import Block, Cells, Conventions

Task = Callable[[], Block]

_BYTES_PER_COLUMN = 50  # A file's column takes as much memory as so much text, even when empty.


@dataclass(frozen=True)
class Draft:
    """A parsed file, which gives its block once it is told what its `sample` shows."""

    sample: Mapping[str, Cells]
    block: Callable[[Conventions], Block]


@dataclass(frozen=True)
class SmallFile:
    """The task for a file that is no longer than the sample of one. `size` is its text's."""

    size: int
    width: int
    draft: Callable[[], Draft]

    def __call__(self) -> Block:
        draft = self.draft()
        return draft.block(conventions.detect(draft.sample))


def bundled(tasks: Iterable[Task], size: int) -> Iterator[Callable[[], list[Block]]]:
    """The same rows in the same order, with small files in bundles of up to `size` bytes."""
    files: list[SmallFile] = []
    room = size
    for task in tasks:
        own = task.size + _BYTES_PER_COLUMN * task.width if isinstance(task, SmallFile) else size
        if files and own > room:
            yield partial(_together, files)
            files, room = [], size
        if isinstance(task, SmallFile):
            files.append(task)
            room -= own
        else:
            yield partial(alone, task)
    if files:
        yield partial(_together, files)


def edited(task: Task, edit: Callable[[Block], Block]) -> Task:
    """A task that gives the edited block. That of a small file can still be bundled."""
    if isinstance(task, SmallFile):
        return replace(task, draft=partial(_edited_draft, task, edit))
    return partial(_edited_block, task, edit)


def _edited_draft(file: SmallFile, edit: Callable[[Block], Block]) -> Draft:
    draft = file.draft()
    return replace(draft, block=lambda shown: edit(draft.block(shown)))


def _edited_block(task: Task, edit: Callable[[Block], Block]) -> Block:
    return edit(task())


def alone(task: Task) -> list[Block]:
    return [task()]


def _together(files: Sequence[SmallFile]) -> list[Block]:
    drafts = [file.draft() for file in files]
    shown = conventions.detect_each([draft.sample for draft in drafts])
    blocks = [draft.block(own) for draft, own in zip(drafts, shown, strict=True)]
    alike = groupby(blocks, lambda x: (x.conventions, {y: z.form for y, z in x.columns.items()}))
    return [Block.joined(list(neighbours)) for _, neighbours in alike]
