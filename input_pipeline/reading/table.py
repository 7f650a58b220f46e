"""A table: rows from any number of files, or from a frame, processed block by block.

A *block* is a run of consecutive rows, held as columns. A *source* reads one file or frame, and
yields *tasks*: functions that each read one block. A *bundle* is what one worker reads at a time:
one task, or those of several small files. A *pass* is one reading of all rows.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa

from input_pipeline.cells.missing import PADDING
from input_pipeline.options import ReadOptions
from input_pipeline.reading import bundles, paths, workers
from input_pipeline.reading.absent_columns import advice_for_flag, advice_for_model
from input_pipeline.reading.added_columns import AddedColumns
from input_pipeline.reading.block import MAX_COLUMNS, Block
from input_pipeline.reading.csv.byte_ranges import StampedFile
from input_pipeline.reading.csv.file import CsvFile
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.formats.base import TypedSource, share_nested_columns
from input_pipeline.reading.formats.delta import without_replaced_files
from input_pipeline.reading.formats.frames import ArrowStream, DataFrame
from input_pipeline.reading.formats.workbook import Workbook
from input_pipeline.reading.names import respellings
from input_pipeline.reading.partitions import Partition, partitions_of, with_partition
from input_pipeline.reading.sources import Source, open_object, open_path
from input_pipeline.reading.union import ColumnUnion
from utils import storage
from utils.errors import InputError, listing, nearest_name

Result = TypeVar("Result")
Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Data = Paths | DataFrame | ArrowStream
# A bundle's results, the file and line of each skipped row, and the number of its empty rows.
_BundleOutcome = tuple[list[Result], list[str], int]

_MAX_SOURCE_NOTICES = 5  # So that a folder of many alike files does not flood the user.


class Table:
    """Rows that can be read any number of times. Opening one finds only its columns.

    Args:
        data: A path, several paths, a pandas or Dask frame, or an Arrow stream.
        options: The flags for reading.
        expected: What the caller already knows of the columns.
        name: What messages call data that has no path.
        without: Paths whose files are left out, so that a training folder may hold the test file.

    Attributes:
        files: The files that are read. Data in Python has none.
        sources: The reader of each file that is not empty, or of the data in Python.
        name: What messages call the first source.
        names: The first source's column names, or with `--union_columns` those of all sources.
        delimiter: The first source's delimiter.
        headerless: Whether the names come from `--column_names`.
        block_size: The bytes of text in a block.
        skipped: How many rows of the wrong length the last pass left out.
        first_skipped: The file and line of the first of those.
        empty_rows: How many rows of empty cells the blocks of the last pass left out.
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
        self._options = workers.with_capped_block_size(options)
        self.block_size = self._options.block_size
        self.expected = expected or Expected()
        self.headerless = options.column_names is not None
        self.skipped, self.first_skipped, self.empty_rows = 0, "", 0
        self.files, self._file_notices = list[str](), list[str]()
        self._stamps: dict[str, object] = {}
        self._partitions: dict[Source, Partition] = {}
        self._added = AddedColumns()
        if source := open_object(data, name, self._options, self.expected):
            sources = [source]
        else:
            arguments = _as_strings(data)
            self.files = self._list_files(arguments, _as_strings(without) if without else [])
            sources = self._open_files(arguments)
        self.sources = [source for source in sources if source.names]
        if not self.sources:
            raise InputError(f"{sources[0].name} is empty.")
        for source in self.sources:
            if len(source.names) > MAX_COLUMNS:
                raise InputError(
                    f"{source.name} has {len(source.names):,} columns, and at most "
                    f"{MAX_COLUMNS:,} are allowed. Keep fewer, or check its line ends."
                )
        self._respellings = self._find_respellings()
        self._also_as_written: set[str] = set()  # Respelled columns that keep both their names.
        self._union: ColumnUnion | None = None
        if self.expected.union:
            self._union = ColumnUnion({x: self._names_of(x) for x in self.sources}, self.expected)
        first = self.sources[0]
        self.name, self.names, self.delimiter = first.name, self._table_names(), first.delimiter
        if self._union and len(self.names) > MAX_COLUMNS:
            raise InputError(
                f"the files have {len(self.names):,} different columns, and at most "
                f"{MAX_COLUMNS:,} are allowed. Check that they all have a header."
            )

    def map(self, function: Callable[[Block], Result], size: int | None = None) -> Iterator[Result]:
        """Yield the function's result for each block, in order, with few blocks in memory at once.

        `size` overrides the bytes of text in a block.
        """
        size = size or self.block_size
        if not self._added.names:
            return self._map_as_written(function, size)
        size = self._added.smaller_size(size, len(self.names))
        blocks = self._map_as_written(lambda block: block, size)
        return workers.run_in_order(self._added.tasks(blocks, function), self._options)

    def add_columns(self, columns: pa.Table) -> None:
        """Give the table further columns, which have a row for each of its rows, in their order.

        They are on this machine, so from then on no Dask worker reads the table.
        """
        self._added.add(columns)
        self._options = self._options.model_copy(update={"dask_scheduler": None})
        self.names = self._table_names()

    def _map_as_written(self, function: Callable[[Block], Result], size: int) -> Iterator[Result]:
        """Run `map` on blocks that have only the sources' own columns."""
        if self._options.dask_scheduler:
            self._find_byte_ranges(size)
        tasks = (task for source in self.sources for task in self._tasks(source, size))
        readers = enumerate(bundles.bundled(tasks, size))
        return self._run(partial(_process, read, function, number) for number, read in readers)

    def map_by_file(self, function: Callable[[int, Block], Result]) -> Iterator[Result]:
        """Like `map`, but no block spans files, and the function also gets its source's index.

        Every bundle gets the number 0, so `Block.number` does not tell these blocks apart.
        """
        return self._run(
            partial(_process, partial(bundles.read_alone, task), partial(function, index), 0)
            for index, source in enumerate(self.sources)
            for task in self._tasks(source, self.block_size)
        )

    def first_block(self) -> Block:
        """Return the first block with rows. Unlike `map`, this parses no other, on no worker."""
        tasks = (task for source in self.sources for task in self._tasks(source, self.block_size))
        blocks = (task() for task in tasks)
        # The block starts at row 0 of any columns from `add_columns`.
        return self._added.joined_to(next(block for block in blocks if block.rows), 0)

    def names_by_file(self) -> list[list[str]]:
        """Return the column names that each source's blocks have."""
        return [self._names_of(source) for source in self.sources]

    def require(self, names: Collection[str], purpose: str, *, for_model: bool = False) -> None:
        """Make sure that every block has these columns, or refuse the table.

        A file that is read for a trained model may have `AGE` where training had `age`. That column
        is renamed to `age`. If `names` has `AGE`, the blocks hold the column under both names.

        `purpose` ends the message's sentence, as "for --target_var" does. `for_model` says that a
        model needs the columns, so that the fix is to change the file and not a flag.
        """
        if self.expected.features:  # The table is read for a trained model.
            self._also_as_written.update(names)
        for source in self.sources:
            if isinstance(source, TypedSource):
                source.include(names)
            present = self._names_of(source)
            if absent := [name for name in names if name not in present]:
                if for_model:
                    known = [*self.expected.names, *names, *self._added.names]
                    advice = advice_for_model(absent, present, replace(self.expected, names=known))
                else:
                    others = [name for name in present if name not in names] or present
                    advice = advice_for_flag(absent[0], others)
                raise InputError(
                    f"{source.name} has no column {listing(absent)} {purpose}. {advice}"
                )
        self.names = self._table_names()

    def require_same_columns(self) -> None:
        """Refuse files whose columns differ, except in order or as `--union_columns` allows."""
        self._require_in_all_or_none(self.expected.required)
        for source in self.sources[1:]:
            names = self._names_of(source)
            unshared = set(names) ^ set(self.names)
            differences = []
            if extra := [name for name in names if name in unshared]:
                differences.append(f"has {listing(extra)}")
            if absent := [name for name in self.names if name in unshared]:
                differences.append(f"lacks {listing(absent)}")
            if differences:
                raise InputError(
                    f"{source.name} {' and '.join(differences)}, unlike {self.name}. "
                    "Give all files the same columns, in any order, or pass --union_columns True "
                    "to count a column that a file lacks as missing in its rows."
                )

    def _require_in_all_or_none(self, names: Collection[str]) -> None:
        """Refuse a file that lacks one of these columns, if another file has it."""
        by_source = {source: self._names_of(source) for source in self.sources}
        for name in names:
            holder = next((x for x in self.sources if name in by_source[x]), None)
            lacker = next((x for x in self.sources if name not in by_source[x]), None)
            if holder and lacker:
                known = by_source[holder]
                unshared = [other for other in by_source[lacker] if other not in known]
                near = nearest_name(name, unshared)
                fix = f"If {near!r} is the same column, rename it. Otherwise add" if near else "Add"
                raise InputError(
                    f"{lacker.name} has no column {name!r}, unlike {holder.name}. Training needs "
                    f"it in every file, even with --union_columns. {fix} it, or leave the file out."
                )

    def require_unchanged(self) -> None:
        """Refuse files that have changed since they were opened, as passes would then differ."""
        for path, stamp in self._stamps.items():
            StampedFile(path, stamp).require_unchanged()

    def notices(self) -> list[str]:
        """Return what the last pass decided or left out, for the user."""
        notices = [notice for source in self.sources for notice in source.notices()]
        notices = notices[:_MAX_SOURCE_NOTICES] + self._file_notices
        if self._union:
            notices += self._union.notices()
        for source, changes in self._respellings.items():
            if changes:
                read_as = listing(changes.values())
                notices.append(f"{source.name}: read the column {listing(changes)} as {read_as}.")
                break
        csv_files = [source for source in self.sources if isinstance(source, CsvFile)]
        has_workbook = any(isinstance(source, Workbook) for source in self.sources)
        if self._options.sheet and not has_workbook:
            notices.append(f"--sheet has no effect, since {self.name} is no workbook.")
        if self._options.header_rows and not (csv_files or has_workbook):
            notices.append(f"--header_rows has no effect, since {self.name} has no rows of names.")
        if self.skipped:
            notices.append(
                f"left out {self.skipped:,} row(s) of the wrong length, the first at "
                f"{self.first_skipped}."
            )
        if empty_rows := self.empty_rows + sum(file.empty_last_rows for file in csv_files):
            notices.append(f"left out {empty_rows:,} row(s) whose cells are all empty.")
        return notices

    def _list_files(self, arguments: list[str], without: list[str]) -> list[str]:
        """Return the files that the `arguments` name, less those that `without` names too."""
        files, self._file_notices = without_replaced_files(paths.expand(arguments))
        held_out = {paths.identity(file) for file in paths.expand(without)}
        shared = [file for file in files if held_out and paths.identity(file) in held_out]
        if shared and len(shared) == len(files):
            raise InputError(
                f"{' '.join(arguments)} has no file but {listing(shared)}, which is held out "
                "to score the model. Give other rows for training."
            )
        return [file for file in files if file not in shared]

    def _open_files(self, arguments: list[str]) -> list[Source]:
        """Open a source for each of the `files`, and note their stamps and partitions.

        A stamp changes when its file does. A partition holds the KEY=VALUE folders above a file,
        each of which becomes a column. `arguments` are the paths as the user gave them.
        """
        options = self._options
        names = _read_column_names(options.column_names) if options.column_names else None
        plain = (x for x in self.files if not (paths.is_bigquery(x) or paths.is_delta(x)))
        self._stamps = {path: storage.stamp(path) for path in plain}
        sources = [open_path(path, options, names, self.expected) for path in self.files]
        share_nested_columns([source for source in sources if isinstance(source, TypedSource)])
        partitions = partitions_of(self.files, arguments, self.expected.names)
        for source, values in zip(sources, partitions, strict=True):
            self._partitions[source] = {x: values[x] for x in values if x not in source.names}
        return sources

    def _find_respellings(self) -> dict[Source, dict[str, str]]:
        """For each source, map the column names that it spells differently to the table's.

        If features are expected, training has already named the columns, and each source takes
        those names. Otherwise this is the training table, and the expected names come from flags.
        They were typed for this very table, so their case must be right. Several training files
        all take the spelling of the first one that has every expected column, or else of the first.
        A column that this file lacks is spelled as in a flag, or in the first file that has it.
        """
        expected = self.expected.names
        is_training = not self.expected.features
        written = {source: self._written_names(source) for source in self.sources}
        changes = {x: respellings(written[x], expected, keep_case=is_training) for x in written}
        if not is_training or len(written) == 1:
            return changes
        spelled = [[changes[x].get(name, name) for name in written[x]] for x in written]
        first = next((names for names in spelled if set(expected) <= set(names)), spelled[0])
        standard = set(expected) & set().union(*spelled)
        for names in (first, *spelled):
            standard |= set(names) - set(respellings(names, standard))
        return {source: respellings(names, standard) for source, names in written.items()}

    def _written_names(self, source: Source) -> list[str]:
        """Return a source's column names as it spells them, with the keys of its partition."""
        return [*source.names, *self._partitions.get(source, ())]

    def _table_names(self) -> list[str]:
        """Return the table's column names, which change as columns are added or asked for."""
        of_union = self._union.names if self._union else []
        return list(dict.fromkeys(of_union + self._names_of(self.sources[0])))

    def _names_of(self, source: Source) -> list[str]:
        """Return the column names that a source's blocks have."""
        changes = self._respellings[source]
        names = [changes.get(name, name) for name in self._written_names(source)]
        names += [name for name in changes if name in self._also_as_written]
        if self._union:
            names += self._union.blanks[source]
        return list(dict.fromkeys(names + self._added.names))

    def _block_size_of(self, source: Source, size: int) -> int:
        """Return the bytes of a source's text that make a block of `size`."""
        return self._union.block_size(source, size) if self._union else size

    def _tasks(self, source: Source, size: int) -> Iterator[bundles.Task]:
        """Yield a source's tasks, extended to give its blocks the columns of `_names_of`."""
        for task in source.tasks(self._block_size_of(source, size)):
            if partition := self._partitions.get(source):
                task = bundles.edited(task, partial(with_partition, partition))
            if changes := self._respellings[source]:
                task = bundles.edited(task, partial(_renamed, changes, self._also_as_written))
            yield self._union.with_blanks(source, task) if self._union else task

    def _find_byte_ranges(self, size: int) -> None:
        """Have Dask workers divide plain CSV files into byte ranges of about `size` bytes.

        Each worker can then read its own ranges, so the text need not go through this process.
        """
        finders = {}
        for file in self.sources:
            if isinstance(file, CsvFile):
                stamped = StampedFile(storage.absolute(file.name), self._stamps[file.name])
                if finder := file.range_finder(stamped, self._block_size_of(file, size)):
                    finders[file] = finder
        if finders:
            results = workers.run_in_order(finders.values(), self._options)
            for file, ranges in zip(finders, results, strict=True):
                file.ranges[self._block_size_of(file, size)] = ranges

    def _run(self, tasks: Iterable[Callable[[], _BundleOutcome[Result]]]) -> Iterator[Result]:
        """Run one pass: yield the tasks' results, and count the rows that they left out."""
        self.skipped, self.first_skipped, self.empty_rows = 0, "", 0
        for results, skipped, empty_rows in workers.run_in_order(tasks, self._options):
            if skipped and not self.skipped:
                self.first_skipped = skipped[0]
            self.skipped += len(skipped)
            self.empty_rows += empty_rows
            yield from results


def _process(
    read: Callable[[], list[Block]], function: Callable[[Block], Result], number: int
) -> _BundleOutcome[Result]:
    """Read the blocks of the bundle with this `number`, and apply the function to each."""
    blocks = [replace(block, number=(number, index)) for index, block in enumerate(read())]
    return (
        [function(block) for block in blocks if block.rows],
        [place for block in blocks for place in block.skipped],
        sum(block.empty_rows for block in blocks),
    )


def _renamed(changes: dict[str, str], also_as_written: Collection[str], block: Block) -> Block:
    """Rename a block's columns. Those in `also_as_written` stay under their old names too."""
    columns = {changes.get(name, name): cells for name, cells in block.columns.items()}
    copies = {name: block.columns[name] for name in changes if name in also_as_written}
    return replace(block, columns=columns | copies)


def _as_strings(data: Data) -> list[str]:
    """Return one path or several as a list of strings, and refuse anything else."""
    listed: Sequence[Any] = data if isinstance(data, list | tuple) else [data]
    if not listed or not all(isinstance(path, str | os.PathLike) for path in listed):
        raise InputError(
            f"the data is a {type(data).__name__}. Give a path, a list of paths, a pandas or Dask "
            "frame, or an Arrow stream such as a Polars frame."
        )
    return [os.fspath(path) for path in listed]


def _read_column_names(path: str) -> list[str]:
    names = [line.strip(PADDING) for line in storage.read_text(path).splitlines()]
    if not any(names):
        raise InputError(f"{path} is empty. --column_names needs one name a line.")
    return [name for name in names if name]
