"""Copying the chosen rows of a shard, in its own format."""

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

# Whether each row of a block is kept, and for CSV its first and last line.
Choice = tuple[NDArray[np.bool_], NDArray[np.int64] | None]

_OPENERS: dict[str | None, Any] = {
    None: open,
    "gzip": partial(gzip.GzipFile, compresslevel=6, mtime=0),
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstd": lambda path, _: pa.CompressedOutputStream(path, "zstd"),
}


def copy_csv(source: CsvFile, choices: Iterable[Choice], copy: Path) -> None:
    """Whole lines are copied, so quotes, padding, line ends and the encoding stay as they are."""
    encoding = source.encoding if "\n".encode(source.encoding) != b"\n" else "latin-1"
    with (
        storage.open_binary(source.name) as original,
        _compressing(copy, compression_of(original)) as written,
        io.TextIOWrapper(decompressing(original, source.name), encoding, newline="") as lines,
        io.TextIOWrapper(written, encoding, newline="") as output,
    ):
        output.writelines(islice(lines, read := source.header_lines))
        for kept, spans in choices:
            assert spans is not None
            count = spans[-1, 1] - read
            starts, ends = (
                np.bincount(spans[kept, side] - read - 1 + side, minlength=count + 1)
                for side in (0, 1)
            )
            wanted = (starts - ends).cumsum()[:count].tolist()
            output.writelines(compress(islice(lines, count), wanted))
            read += count


def copy_parquet(path: str, choices: Iterable[Choice], copy: Path) -> None:
    import pyarrow.parquet

    masks, pending = (kept for kept, _ in choices), np.zeros(0, bool)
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
    if compression == "zip":
        with (
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open(path.stem, "w", force_zip64=True) as member,
        ):
            yield member
        return
    with _OPENERS[compression](str(path), "wb") as file:
        yield file
