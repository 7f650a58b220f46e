"""A loaded export, and blocks of cells as requests to it."""

import uuid
from functools import lru_cache
from typing import Any

import numpy as np

from input_pipeline.block_reader import BlockReader
from input_pipeline.cells.missing import without_markers
from input_pipeline.ops import ARRAYS
from input_pipeline.reading.block import Cells
from input_pipeline.schema import Column
from input_pipeline.values import iso_dates
from models.heads.registry import head_for
from trainer.export.description import Description
from trainer.export.versions import find_export
from utils import storage
from utils.arrays import Arrays
from utils.errors import InputError
from utils.tensorflow import tf

_ROWS_A_CALL = 4096
_OUTPUTS_A_CALL = 1_000_000


class SavedExport:
    def __init__(self, path: str) -> None:
        self.path = find_export(path)
        description = Description.read(self.path)
        self.schema, self.target = description.schema, description.target
        self.head = head_for(self.schema, self.target)
        self._identity = uuid.uuid4().hex
        with storage.local_folder(self.path) as folder:
            try:
                self._module = tf.saved_model.load(folder)
            except (OSError, RuntimeError, ValueError, tf.errors.OpError) as error:
                reason = str(error).splitlines()[0]
                raise InputError(f"{self.path} is damaged. Copy it again. ({reason})") from error

    def __reduce__(self) -> tuple[Any, ...]:
        """A Dask worker loads the export from its path, once."""
        return _loaded_once, (storage.absolute(self.path), self._identity)

    def run(self, signature: str, inputs: Arrays, wanted: tuple[str, ...] | None = None) -> Arrays:
        """The `wanted` outputs, or all of them."""
        function, parts = self._module.signatures[signature], []
        most = min(_ROWS_A_CALL, 1 + 16 * _ROWS_A_CALL // self.schema.example_rows)
        size = min(most, _OUTPUTS_A_CALL // self.head.answer_width)
        for start in range(0, count_rows(inputs), size):
            outputs = function(**_tensors(inputs, slice(start, start + size)))
            parts.append({name: outputs[name].numpy() for name in wanted or outputs})
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def answers(self, inputs: Arrays) -> Arrays:
        """The head's numeric answers for a `json` request."""
        return self.run("json", inputs, self.head.answer_names)

    def estimates(self, inputs: Arrays) -> Any:
        """Float64 `[rows, outputs]` for a `json` request: probabilities, an amount or distances."""
        name = self.head.estimates
        estimates = self.run("json", inputs, (name,))[name]
        return estimates.reshape(len(estimates), -1).astype(np.float64)

    def specs(self, signature: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """The types and shapes of a signature's inputs, and of its outputs."""
        function = self._module.signatures[signature]
        inputs = function.structured_input_signature[1].values()  # Its keys are not the aliases.
        return {spec.name: spec for spec in inputs}, function.structured_outputs

    def points(self, inputs: Arrays, rows: Any) -> Any:
        """Some rows of a `json` request in the model's embedding. None if it has none."""
        function = getattr(self._module, "points", None)
        return function and function(_tensors(inputs, rows)).numpy()


def count_rows(inputs: Arrays) -> int:
    return len(next(iter(inputs.values())))


def json_request(reader: BlockReader) -> Arrays:
    return {str(column.alias): json_input(reader, column) for column in reader.schema.inputs}


def json_input(reader: BlockReader, column: Column) -> Any:
    """Numbers and dates are read here, since each file may spell them in its own way."""
    if column.kind == "numeric":
        return reader.read(column)
    if column.kind == "datetime":
        distinct, places = np.unique(reader.read(column), return_inverse=True)
        return iso_dates(distinct, "us").astype(bytes).astype(object)[places]
    unused = column.kind == "ignored" and column.role != "key"
    if unused or column.name not in reader.block.columns:
        return np.full(reader.block.rows, b"", object)
    cells = reader.block.columns[column.name]
    markers = reader.schema.na_values if column.role != "key" else ()
    return as_bytes(Cells(without_markers(ARRAYS, cells.texts, markers), cells.codes))


def as_bytes(cells: Cells) -> Any:
    return cells.texts.cast("binary").to_numpy(zero_copy_only=False)[cells.codes]


def _tensors(inputs: Arrays, rows: Any) -> Arrays:
    return {name: tf.constant(array[rows]) for name, array in inputs.items()}


@lru_cache(maxsize=1)
def _loaded_once(path: str, identity: str) -> SavedExport:
    return SavedExport(path)
