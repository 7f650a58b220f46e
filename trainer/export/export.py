"""The interface of a loaded export, whether ONNX Runtime or TensorFlow runs it.

An export is a trained model as it is saved for serving. A *request* here is the inputs of its
`json` signature: an array for each input column, of float64 or of Python strings, with an entry for
each instance. The arrays are keyed by the columns' *aliases*, their names in the signature. An
*instance* is one row of a table, or the several rows that the model takes together.
"""

import uuid
from collections.abc import Sequence

import numpy as np

from input_pipeline.framings.base import framing_of
from models.heads.registry import head_for
from trainer.export.description import ExportDescription
from trainer.export.summary import TrainingSummary
from trainer.export.versions import SUMMARY_FILE
from utils import storage
from utils.arrays import Array, Arrays, joined_arrays, take_arrays

# These bound the memory of one call of the model.
_MAX_INSTANCES_PER_CALL = 1024
_MAX_ROWS_PER_CALL = 16 * 1024  # An instance may have many rows.
_MAX_OUTPUTS_PER_CALL = 1_000_000


class Export:
    """A loaded export. A subclass runs one form of it.

    Args:
        path: Where this version is stored, perhaps in a bucket.
        folder: A local copy of its files, which need last only while it is being opened.
        description: Its `model.json`.

    Attributes:
        summary: What it keeps of its training.
        framing: Turns tables into its requests.
        head: The task, which names the outputs and scores them.
    """

    def __init__(self, path: str, folder: str, description: ExportDescription) -> None:
        self.path, self.description = path, description
        self.schema, self.target = description.schema, description.target
        self.summary = TrainingSummary.read(storage.join(folder, SUMMARY_FILE))
        self.framing = framing_of(self.schema)
        self.head = head_for(self.schema, self.target)
        self.load_id = uuid.uuid4().hex  # Tells this from a later load of the same path.

    def outputs(self, request: Arrays, wanted: Sequence[str] | None = None) -> Arrays:
        """Return the `wanted` outputs, or by default all but `key`, which echoes the rows' ids.

        A large request is run in parts.
        """
        size = min(
            _MAX_INSTANCES_PER_CALL,
            1 + _MAX_ROWS_PER_CALL // self.schema.framing.example_rows,
            _MAX_OUTPUTS_PER_CALL // self.head.outputs.width,
        )
        if count_rows(request) <= size:
            return self._call(request, wanted)
        parts = (slice(start, start + size) for start in range(0, count_rows(request), size))
        return joined_arrays([self._call(take_arrays(request, part), wanted) for part in parts])

    def answers(self, request: Arrays) -> Arrays:
        """Return the numeric outputs, without the string ones such as class names."""
        return self.outputs(request, self.head.outputs.names)

    def prediction_columns(self, request: Arrays) -> Arrays:
        """Return the columns that a command such as `predict` writes for the request."""
        return self.head.outputs.prediction_columns(self.answers(request))

    def estimates(self, request: Arrays) -> Array:
        """Return the main output as float64 `[rows, width]`: probabilities, amounts, distances."""
        (estimates,) = self.outputs(request, [self.head.outputs.estimates_name]).values()
        return estimates.reshape(len(estimates), -1).astype(np.float64)

    def by_prefix(self) -> dict[str, "Export"]:
        """Return a view of the export for each target, by the prefix of its outputs' names.

        The prefix is `TARGET/`, or empty if the model has only one target.
        """
        return {
            prefix: _OneTarget(self, prefix) if prefix else self for prefix in self.head.by_prefix
        }

    def points(self, request: Arrays, rows: Array) -> Array | None:
        """Return the instances at the indices `rows` as `[rows, dimensions]` points.

        The points lie in the space where the model measures distances, as a clustering does.
        Returns None if it has no such space.
        """
        raise NotImplementedError

    def _call(self, request: Arrays, wanted: Sequence[str] | None) -> Arrays:
        """Run the model once, on a request that is small enough."""
        raise NotImplementedError


class _OneTarget(Export):
    """One of a model's several targets, as if it were the only one.

    It can compute outputs, but of `Export`'s attributes it has only `schema` and `head`.
    """

    def __init__(self, export: Export, prefix: str) -> None:
        self._export, self._prefix = export, prefix
        self.schema, self.head = export.schema, export.head.by_prefix[prefix]

    def __reduce__(self) -> tuple[object, ...]:
        return _OneTarget, (self._export, self._prefix)

    def _call(self, request: Arrays, wanted: Sequence[str] | None) -> Arrays:
        names = wanted or self.head.outputs.names
        outputs = self._export.outputs(request, [self._prefix + name for name in names])
        return {name: outputs[self._prefix + name] for name in names}


def count_rows(request: Arrays) -> int:
    """Return the number of instances in a request."""
    return len(next(iter(request.values())))
