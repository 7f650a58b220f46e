"""Rows from any number of files, or from a frame, processed block by block."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from input_pipeline.cells.missing import PADDING
from input_pipeline.options import ReadOptions
from input_pipeline.reading import bundles, paths, workers
from input_pipeline.reading.block import MAX_COLUMNS, Block
from input_pipeline.reading.csv.byte_ranges import StampedFile
from input_pipeline.reading.csv.file import CsvFile
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.formats.base import TypedSource, share_columns
from input_pipeline.reading.formats.delta import without_dead_files
from input_pipeline.reading.formats.frames import ArrowStream, DataFrame
from input_pipeline.reading.formats.workbook import Workbook
from input_pipeline.reading.names import respellings
from input_pipeline.reading.partitions import Partition, partitions_of, with_partition
from input_pipeline.reading.sources import Source, opened, source_of
from utils import storage
from utils.errors import InputError, listing, suggestion

Result = TypeVar("Result")
Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Data = Paths | DataFrame | ArrowStream
_Done = tuple[list[Result], list[str], int]  # With the places of skipped rows, and the empty rows.


class Table:
    """`data` is a path, several paths, a pandas or Dask frame, or an Arrow stream.

    Messages call data that has no path by its `name`. Files that the paths in `without` name too
    are left out, so that a folder of training files may hold the test file. `files` are the rest.
    """

    def __init__(
        self,
        data: Data,
        options: ReadOptions,
        expected: Expected | None = None,
        name: str = "the data frame",
        *,
        without: Paths = (),
    ) -> None:
        self.headerless, self.expected = options.column_names is not None, expected or Expected()
        self.skipped, self.first_skipped, self.empty_rows = 0, "", 0
        self._options = options = workers.with_capped_block_size(options)
        self.block_size, self._stamps = options.block_size, dict[str, object]()
        self._partitions: dict[Source, Partition] = {}
        self.files, self._file_notices = list[str](), list[str]()
        if source := source_of(data, name, options, self.expected):
            sources = [source]
        else:
            arguments = _arguments(data)
            self.files = self._files_of(arguments, _arguments(without) if without else [])
            sources = self._opened(arguments)
        self.sources = [source for source in sources if source.names]
        if not self.sources:
            raise InputError(f"{sources[0].name} is empty.")
        for source in self.sources:
            if len(source.names) > MAX_COLUMNS:
                raise InputError(
                    f"{source.name} has {len(source.names):,} columns, and at most "
                    f"{MAX_COLUMNS:,} are allowed. Keep fewer, or check its line ends."
                )
        self._respellings, self._also_as_written = self._respelled(), set[str]()
        self.name, self.names = self.sources[0].name, self._names_of(self.sources[0])
        self.delimiter = self.sources[0].delimiter

    def _files_of(self, arguments: list[str], without: list[str]) -> list[str]:
        files, self._file_notices = without_dead_files(paths.expand(arguments))
        held_out = {paths.identity(file) for file in paths.expand(without)}
        if shared := [file for file in files if held_out and paths.identity(file) in held_out]:
            if len(shared) == len(files):
                raise InputError(
                    f"{' '.join(arguments)} has no file but {listing(shared)}, which is held out "
                    "to score the model. Give other rows for training."
                )
            self._file_notices.append(
                f"left {listing(shared)} out of {' '.join(arguments)}, since it is held out to "
                "score the model."
            )
        return [file for file in files if file not in shared]

    def _opened(self, arguments: list[str]) -> list[Source]:
        options, files = self._options, self.files
        given = _names_in(options.column_names) if options.column_names else None
        plain = (x for x in files if not (paths.is_bigquery(x) or paths.is_delta(x)))
        self._stamps = {path: storage.stamp(path) for path in plain}
        sources = [opened(path, options, given, self.expected) for path in files]
        share_columns([source for source in sources if isinstance(source, TypedSource)])
        partitions = partitions_of(files, arguments, self.expected.names)
        for source, cells in zip(sources, partitions, strict=True):
            self._partitions[source] = {x: cells[x] for x in cells if x not in source.names}
        return sources

    def _respelled(self) -> dict[Source, dict[str, str]]:
        """For each source, the names that stand for its own where those are spelled differently.

        Files follow the training table's spelling, or else that of the first of them. A name in a
        flag was typed for this very table, so its case must be right.
        """
        expected, is_training = self.expected.names, not self.expected.features
        written = {source: self._written_names(source) for source in self.sources}
        changes = {x: respellings(written[x], expected, keep_case=is_training) for x in written}
        spelled = [[changes[x].get(name, name) for name in written[x]] for x in written]
        if not is_training or len(spelled) == 1:
            return changes
        first = next((names for names in spelled if set(expected) <= set(names)), spelled[0])
        return {source: respellings(names, first) for source, names in written.items()}

    def _written_names(self, source: Source) -> list[str]:
        return [*source.names, *self._partitions.get(source, ())]

    def _names_of(self, source: Source) -> list[str]:
        changes = self._respellings[source]
        names = [changes.get(name, name) for name in self._written_names(source)]
        return names + [name for name in changes if name in self._also_as_written]

    def _tasks(self, source: Source, size: int) -> Iterator[bundles.Task]:
        for task in source.tasks(size):
            if partition := self._partitions.get(source):
                task = bundles.edited(task, partial(with_partition, partition))
            if changes := self._respellings[source]:
                task = bundles.edited(task, partial(_renamed, changes, self._also_as_written))
            yield task

    def require_same_columns(self) -> None:
        for source in self.sources[1:]:
            odd = set(names := self._names_of(source)) ^ set(self.names)
            extra = [name for name in names if name in odd]
            absent = [name for name in self.names if name in odd]
            differences = [f"has {listing(extra)}"] * bool(extra)
            differences += [f"lacks {listing(absent)}"] * bool(absent)
            if differences:
                raise InputError(
                    f"{source.name} {' and '.join(differences)}, unlike {self.name}. "
                    "All files need the same columns, in any order."
                )

    def require(self, names: Collection[str], purpose: str) -> None:
        """Make sure that every block has these columns, or refuse the table.

        Besides the expected names, they may be names as a file spells them, such as a flag gives.
        """
        if self.expected.features:
            self._also_as_written.update(names)
        for source in self.sources:
            if isinstance(source, TypedSource):
                source.include(names)
            own = self._names_of(source)
            if absent := [name for name in names if name not in own]:
                others = [name for name in own if name not in names] or own
                raise InputError(
                    f"{source.name} has no column {listing(absent)} {purpose}. "
                    + _advice(absent[0], others)
                )
        self.names = self._names_of(self.sources[0])

    def require_unchanged(self) -> None:
        """That every pass so far has seen the same files."""
        for path, stamp in self._stamps.items():
            StampedFile(path, stamp).require_unchanged()

    def map(self, function: Callable[[Block], Result], size: int | None = None) -> Iterator[Result]:
        """Each block's result, in order, with few in memory at a time. `size` is a block's."""
        size = size or self.block_size
        if self._options.dask_scheduler:
            self._cut_on_workers(size)
        tasks = (task for source in self.sources for task in self._tasks(source, size))
        found = enumerate(bundles.bundled(tasks, size))
        return self._results(partial(_run, read, function, number) for number, read in found)

    def map_by_file(self, function: Callable[[int, Block], Result]) -> Iterator[Result]:
        """The same, but no block spans files. The function also gets the index of its source."""
        return self._results(
            partial(_run, partial(bundles.alone, task), partial(function, index), 0)
            for index, source in enumerate(self.sources)
            for task in self._tasks(source, self.block_size)
        )

    def _cut_on_workers(self, size: int) -> None:
        """So that the bytes of plain files need not pass through this process."""
        cutters = {
            file: cutter
            for file in self.sources
            if isinstance(file, CsvFile)
            for stamped in [StampedFile(storage.absolute(file.name), self._stamps[file.name])]
            if (cutter := file.cutter(stamped, size))
        }
        if cutters:
            found = workers.run_in_order(cutters.values(), self._options)
            for file, ranges in zip(cutters, found, strict=True):
                file.ranges[size] = ranges

    def _results(self, tasks: Iterable[Callable[[], _Done[Result]]]) -> Iterator[Result]:
        self.skipped, self.first_skipped, self.empty_rows = 0, "", 0
        for results, skipped, empty_rows in workers.run_in_order(tasks, self._options):
            self.first_skipped = self.first_skipped or "".join(skipped[:1])
            self.skipped += len(skipped)
            self.empty_rows += empty_rows
            yield from results

    def first_block(self) -> Block:
        """The first that has rows. Unlike `map`, this parses no other, and uses no worker."""
        blocks = (task() for x in self.sources for task in self._tasks(x, self.block_size))
        return next(block for block in blocks if block.rows)

    def notices(self) -> list[str]:
        """What the last pass decided or left out."""
        found = [notice for source in self.sources for notice in source.notices()][:5]
        found += self._file_notices
        if respelled := next((x for x in self.sources if self._respellings[x]), None):
            changes = self._respellings[respelled]
            found.append(
                f"{respelled.name}: read the column {listing(changes)} as "
                f"{listing(changes.values())}."
            )
        if self._options.sheet and not any(isinstance(each, Workbook) for each in self.sources):
            found.append(f"--sheet has no effect, since {self.name} is no workbook.")
        has_header = any(isinstance(each, CsvFile | Workbook) for each in self.sources)
        if self._options.header_rows and not has_header:
            found.append(f"--header_rows has no effect, since {self.name} has no rows of names.")
        if self.skipped:
            found.append(
                f"left out {self.skipped:,} row(s) of the wrong length, the first at "
                f"{self.first_skipped}."
            )
        last = sum(each.empty_last_rows for each in self.sources if isinstance(each, CsvFile))
        if empty_rows := self.empty_rows + last:
            found.append(f"left out {empty_rows:,} row(s) whose cells are all empty.")
        return found


def _run(
    read: Callable[[], list[Block]], function: Callable[[Block], Result], number: int
) -> _Done[Result]:
    blocks = [replace(block, number=(number, n)) for n, block in enumerate(read())]
    return (
        [function(block) for block in blocks if block.rows],
        [place for block in blocks for place in block.skipped],
        sum(block.empty_rows for block in blocks),
    )


def _renamed(changes: dict[str, str], also_as_written: Collection[str], block: Block) -> Block:
    columns = {changes.get(name, name): cells for name, cells in block.columns.items()}
    copies = {name: block.columns[name] for name in changes if name in also_as_written}
    return replace(block, columns=columns | copies)


def _arguments(data: Data) -> list[str]:
    listed: Sequence[Any] = data if isinstance(data, list | tuple) else [data]
    if not listed or not all(isinstance(path, str | os.PathLike) for path in listed):
        raise InputError(
            f"the data is a {type(data).__name__}. Give a path, a list of paths, a pandas or Dask "
            "frame, or an Arrow stream such as a Polars frame."
        )
    return [os.fspath(path) for path in listed]


def _names_in(path: str) -> list[str]:
    names = [line.strip(PADDING) for line in storage.read_text(path).splitlines()]
    if not any(names):
        raise InputError(f"{path} is empty. --column_names needs one name a line.")
    return [name for name in names if name]


def _advice(name: str, known: Sequence[str]) -> str:
    numbers = sum(cell.lstrip("-").replace(".", "").isdigit() for cell in known)
    if numbers * 4 > len(known):
        return "Its first row looks like data: if it has no header, pass --column_names."
    return suggestion(name, known)
