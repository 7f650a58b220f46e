"""Copying the chosen rows of a shard (a data file) in the shard's own format."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import compress, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from input_pipeline.reading.csv.file import CsvFile
from input_pipeline.reading.decoding import compression_of, decompressing
from utils import storage

# The choice for one block, which is a run of a file's rows: a `[rows]` mask of the rows to keep,
# and for CSV the `[rows, 2]` numbers of each row's first and last line in the file, from 1.
Choice = tuple[NDArray[np.bool_], NDArray[np.int64] | None]

_OPENERS: dict[str | None, Any] = {
    None: open,
    "gzip": partial(gzip.GzipFile, compresslevel=6, mtime=0),
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstd": lambda path, _: pa.CompressedOutputStream(path, "zstd"),
}


def copy_csv(source: CsvFile, choices: Iterable[Choice], copy: Path) -> None:
    """Write a CSV file's header and the rows that the `choices` keep, one choice for each block.

    Whole lines are copied, so quotes, padding, line ends and the encoding stay as they are.
    """
    # Latin-1 passes any bytes through unchanged. It cannot be used where a line feed is several
    # bytes, as in UTF-16, since it would then split the lines in the wrong places.
    encoding = source.encoding if "\n".encode(source.encoding) != b"\n" else "latin-1"
    with (
        storage.open_binary(source.name) as original,
        _compressing(copy, compression_of(original)) as written,
        io.TextIOWrapper(decompressing(original, source.name), encoding, newline="") as lines,
        io.TextIOWrapper(written, encoding, newline="") as output,
    ):
        lines_read = source.header_lines
        output.writelines(islice(lines, lines_read))
        for kept, spans in choices:
            assert spans is not None
            count = spans[-1, 1] - lines_read
            # A line is wanted if more kept rows have started by it than have ended before it.
            starts = np.bincount(spans[kept, 0] - lines_read - 1, minlength=count + 1)
            ends = np.bincount(spans[kept, 1] - lines_read, minlength=count + 1)
            wanted = (starts - ends).cumsum()[:count].tolist()
            output.writelines(compress(islice(lines, count), wanted))
            lines_read += count


def copy_parquet(path: str, choices: Iterable[Choice], copy: Path) -> None:
    """Write the rows of a Parquet file that the `choices` keep, one choice for each block."""
    import pyarrow.parquet

    masks = (kept for kept, _ in choices)
    pending = np.zeros(0, bool)  # The file's batches need not end where the blocks do.
    with storage.open_binary(path) as file:
        original = pyarrow.parquet.ParquetFile(file)
        with pyarrow.parquet.ParquetWriter(copy, original.schema_arrow) as writer:
            for batch in original.iter_batches():
                while len(pending) < len(batch):
                    pending = np.r_[pending, next(masks)]
                kept, pending = np.split(pending, [len(batch)])
                writer.write_batch(batch.filter(kept))


@contextmanager
def _compressing(path: Path, compression: str | None) -> Iterator[IO[bytes]]:
    """Open a file for writing with the compression that `compression_of` named."""
    if compression == "zip":
        with (
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open(path.stem, "w", force_zip64=True) as member,
        ):
            yield member
        return
    with _OPENERS[compression](str(path), "wb") as file:
        yield file
