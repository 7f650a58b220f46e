"""Reading the live rows of a Delta table, in the order in which they were appended.

A Delta table is a folder of Parquet files with a log of commits. A file or a row is *live* unless a
later commit has replaced or deleted it. A *deletion vector* marks the deleted rows of a live file.
"""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from input_pipeline.options import ReadOptions
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.formats.base import Columns, TypedSource, sliced
from input_pipeline.reading.partitions import partition_folders
from input_pipeline.reading.paths import DELTA_LOG, is_bigquery, is_delta
from utils import storage
from utils.errors import InputError, require_extra

# The features of the Delta protocol that leave a table's files as plain Parquet.
_PLAIN_FEATURES = {"deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}


class DeltaTable(TypedSource):
    """A Delta table. Every pass reads the version that was the newest when the table was opened."""

    def __init__(self, path: str, options: ReadOptions, expected: Expected) -> None:
        super().__init__(path, options, expected)
        with _reading(path):
            table = _opened(path)
            self._schema = pa.schema(table.schema().to_arrow())
            self._partition_columns = table.metadata().partition_columns
            self._kept_rows = _deletion_vectors(table)
            # `deltalake` gives no Arrow data set of a table that allows deletion vectors. Such a
            # table has no fragments here, and `_live_rows` opens its files itself.
            self._fragments: dict[str, Any] = {}
            if _has_plain_files_and_deletion_vectors(table):
                files = table.file_uris()
            else:
                self._fragments = {x.path: x for x in table.to_pyarrow_dataset().get_fragments()}
                files = list(self._fragments)
            self._files = sorted(files, key=_order_of_appends(path))
        self._find_columns_in(self._schema)

    def _batches(self, batch_rows: int) -> Iterator[Columns]:
        with _reading(self.name):
            for path in self._files:
                yield from sliced(self._live_rows(path, batch_rows), batch_rows)

    def _live_rows(self, path: str, batch_rows: int) -> Iterator[pa.RecordBatch]:
        """Yield the live rows of one file, with its partition's values as columns."""
        import pyarrow.dataset

        settings = {"schema": self._schema, "batch_size": batch_rows, "use_threads": False}
        if self._fragments:
            yield from self._fragments[path].to_batches(**settings)
            return
        keys = pa.schema([self._schema.field(name) for name in self._partition_columns])
        folders = "".join(f"{folder}/" for folder in partition_folders(path))
        partition = pyarrow.dataset.HivePartitioning(keys).parse(folders)
        kept = self._kept_rows.get(_file_key(path), np.ones(0, bool))
        start = 0
        with storage.open_binary(path) as file:
            parquet = pyarrow.dataset.ParquetFileFormat()
            for batch in parquet.make_fragment(file, None, partition).to_batches(**settings):
                # The mask may stop at the file's last deleted row. All later rows are kept.
                mask = kept[start : start + len(batch)]
                yield batch.filter(np.pad(mask, (0, len(batch) - len(mask)), constant_values=True))
                start += len(batch)


def without_replaced_files(files: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the files less those that a local Delta table has replaced, and warnings about them.

    A table keeps the files that an update or a deletion has replaced, so its folder holds more than
    its live rows. Files of no table come first. The tables' live files follow, in the order in
    which they were appended. A file with a deletion vector is refused, as are a table's files if
    none of them is live.
    """
    is_table = cache(lambda folder: storage.exists(posixpath.join(folder, DELTA_LOG)))
    by_table = defaultdict[str | None, list[str]](list)
    for file in files:
        by_table[_table_above(file, is_table)].append(file)
    kept, notices = by_table.pop(None, []), []
    for folder, parts in by_table.items():
        assert folder
        advice = f"Name {folder} itself for its live rows."
        with _reading(folder):
            table = _opened(folder)
            live = {_file_key(path) for path in table.file_uris()}
            with_deletions = _deletion_vectors(table)
            keys = {file: _file_key(storage.absolute(file)) for file in parts}
            current = [file for file in parts if keys[file] in live]
            if stale := [x for x in parts if not current or keys[x] in with_deletions]:
                raise InputError(
                    f"{stale[0]} is a file of a Delta table, and holds deleted rows. {advice}"
                )
            kept += sorted(current, key=_order_of_appends(folder))
        if count := len(parts) - len(current):
            notices.append(f"left out {count:,} file(s) that a Delta table has replaced. {advice}")
    return kept, notices


def _table_above(file: str, is_table: Callable[[str], bool]) -> str | None:
    """Return the folder of the local Delta table that a Parquet file is part of, if any."""
    if is_bigquery(file) or is_delta(file) or not storage.is_local(file):
        return None
    folder = file
    for _ in range(1 + len(partition_folders(file))):
        folder = posixpath.dirname(folder)
    folder = folder or "."
    return folder if file.endswith(".parquet") and is_table(folder) else None


def _opened(folder: str) -> Any:
    import deltalake

    return deltalake.DeltaTable(storage.absolute(folder))


def _allows_deletion_vectors(table: Any) -> bool:
    return "deletionVectors" in (table.protocol().reader_features or ())


def _has_plain_files_and_deletion_vectors(table: Any) -> bool:
    """Tell whether a table allows deletion vectors, and its files can be read one by one.

    That takes plain Parquet files, with their partitions' values in their paths.
    """
    metadata = table.metadata()
    depth = len(metadata.partition_columns)
    return (
        _allows_deletion_vectors(table)
        and set(table.protocol().reader_features) - {"columnMapping"} <= _PLAIN_FEATURES
        and metadata.configuration.get("delta.columnMapping.mode", "none") == "none"
        and all(len(partition_folders(path)) >= depth for path in table.file_uris())
    )


def _deletion_vectors(table: Any) -> dict[str, np.ndarray]:
    """Map the `_file_key` of each file with deleted rows to a mask of the rows that are kept."""
    if not _allows_deletion_vectors(table):
        return {}
    vectors = pa.table(table.deletion_vectors())
    return {
        _file_key(path.as_py()): mask.values.to_numpy(zero_copy_only=False)
        for path, mask in zip(vectors["filepath"], vectors["selection_vector"], strict=True)
    }


def _file_key(path: str) -> str:
    """Return a file's partition folders and name, which its path, its URL and the log share."""
    key = "/".join([*partition_folders(path), posixpath.basename(path)])
    while unquote(key) != key:
        key = unquote(key)
    return key


def _order_of_appends(folder: str) -> Callable[[str], tuple[int, float, str]]:
    """Return a sort key that orders a table's files by the commits that first added them.

    A file that an update or a deletion rewrote keeps the place of the file that it replaces.
    Files that are older than the oldest commit in the log go by the times in its checkpoints.
    """
    import pyarrow.parquet

    log = storage.join(folder, DELTA_LOG)
    # By `_file_key`: (the commit's version, 0), or from a checkpoint (-1, the file's time).
    ranks: dict[str, tuple[int, float]] = {}
    names = storage.children(log)
    commits = [name for name in names if re.fullmatch(r"\d+\.json", name)]
    checkpoints = [name for name in names if re.fullmatch(r"\d+\.checkpoint.*\.parquet", name)]
    if checkpoints and f"{0:020}.json" not in commits:  # The first commits are gone.
        oldest = checkpoints[0].partition(".")[0]
        for name in (name for name in checkpoints if name.startswith(oldest)):
            with storage.open_binary(storage.join(log, name)) as file:
                columns = ["add.path", "add.modificationTime"]
                actions = pyarrow.parquet.ParquetFile(file).read(columns).to_pylist()
            for added in filter(None, (action.get("add") for action in actions)):
                ranks[_file_key(added["path"])] = -1, added["modificationTime"]
    for name in commits:
        with storage.open_binary(storage.join(log, name)) as file:
            actions = [json.loads(line) for line in file if line.strip()]
        removed = [key for key in _files_in(actions, "remove") if key in ranks]
        replaced: dict[str, tuple[int, float]] = {}  # The earliest rank in each partition.
        for key in sorted(removed, key=ranks.__getitem__):
            replaced.setdefault(posixpath.dirname(key), ranks[key])
        version = int(name.partition(".")[0])
        for key in _files_in(actions, "add"):
            ranks.setdefault(key, replaced.get(posixpath.dirname(key), (version, 0)))
    return lambda path: (*ranks.get(_file_key(path), (-1, 0)), path)


def _files_in(actions: list[dict[str, Any]], kind: str) -> list[str]:
    """Return the keys of the files that a commit's actions "add" or "remove"."""
    return [_file_key(action[kind]["path"]) for action in actions if action.get(kind)]


@contextmanager
def _reading(folder: str) -> Iterator[None]:
    """Refuse a table that cannot be read, with what to do instead."""
    require_extra(f"{folder} is a Delta table", "deltalake", "delta")
    from deltalake.exceptions import DeltaError, DeltaProtocolError

    try:
        yield
    except (DeltaError, FileNotFoundError, pa.ArrowInvalid) as error:
        # Keep only the first line, sentence or clause of the library's message.
        reason = re.split(r"\n|\. | but ", str(error).strip())[0].rstrip(".")
        advice = "Restore it, or write its rows to Parquet with the program that made it."
        if isinstance(error, DeltaProtocolError):
            advice = (
                "Copy its rows to a Parquet file, and name that. In Python: import deltalake, "
                "pyarrow.parquet; pyarrow.parquet.write_table(pyarrow.table("
                f"deltalake.DeltaTable({folder!r}).scan()), 'rows.parquet')"
            )
        raise InputError(f"cannot read the Delta table {folder}: {reason}. {advice}") from error
