"""The live rows of a Delta table."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from input_pipeline.options import ReadOptions
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.typed import Columns, TypedSource, columns_of
from utils import storage
from utils.errors import InputError, require_extra


class DeltaTable(TypedSource):
    """Every pass reads the version that was the newest when it was opened."""

    def __init__(self, path: str, options: ReadOptions, expected: Expected) -> None:
        require_extra(f"{path} is a Delta table", "deltalake", "delta")
        import deltalake

        super().__init__(path, options, expected)
        with self._reading():
            self._dataset = deltalake.DeltaTable(storage.absolute(path)).to_pyarrow_dataset()
        self._settle_by(self._dataset.schema)

    def _batches(self, count: int) -> Iterator[Columns]:
        with self._reading():
            for file in sorted(self._dataset.get_fragments(), key=lambda file: file.path):
                batches = file.to_batches(self._dataset.schema, batch_size=count, use_threads=False)
                yield from columns_of(batches, count)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        from deltalake.exceptions import DeltaError

        try:
            yield
        except (DeltaError, FileNotFoundError, pa.ArrowInvalid) as error:
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise InputError(
                f"cannot read the Delta table {self.name}: {reason}. Export it as Parquet."
            ) from error
