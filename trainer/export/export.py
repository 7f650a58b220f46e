"""A loaded export, whichever of its two forms runs it."""

import uuid
from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module

import numpy as np

from input_pipeline.framings.base import framing_of
from models.heads.registry import head_for
from trainer.export.description import ExportDescription
from trainer.export.summary import TrainingSummary
from trainer.export.versions import SUMMARY_FILE
from utils import storage
from utils.arrays import Array, Arrays
from utils.resources import granted_cores

_ROWS_A_CALL = 1024
_OUTPUTS_A_CALL = 1_000_000


class Export:
    """A request holds the inputs of the `json` signature: float64, or Python strings.

    `path` is the version's own, and `folder` a local copy that lasts only while it is opened.
    """

    def __init__(self, path: str, folder: str, description: ExportDescription) -> None:
        self.path, self.schema, self.target = path, description.schema, description.target
        self.serving_default, self.description = description.serving_default, description
        self.summary = TrainingSummary.read(storage.join(folder, SUMMARY_FILE))
        self.framing = framing_of(self.schema)
        self.head, self._identity = head_for(self.schema, self.target), uuid.uuid4().hex

    def __reduce__(self) -> tuple[object, ...]:
        """A Dask worker opens the export from its path, once."""
        return _opened_once, (storage.absolute(self.path), self._identity)

    def outputs(self, request: Arrays, wanted: Sequence[str] | None = None) -> Arrays:
        """The `wanted` outputs, or all of them but the key."""
        most = min(_ROWS_A_CALL, 1 + 16 * _ROWS_A_CALL // self.schema.framing.example_rows)
        size = min(most, _OUTPUTS_A_CALL // self.head.outputs.width)
        if count_rows(request) <= size:
            return self._call(request, wanted)
        starts = range(0, count_rows(request), size)
        parts = [self._call(rows_of(request, slice(x, x + size)), wanted) for x in starts]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def answers(self, request: Arrays) -> Arrays:
        """The head's numeric answers."""
        return self.outputs(request, self.head.outputs.names)

    def prediction_columns(self, request: Arrays) -> Arrays:
        """The columns that a command writes for the request's answers."""
        return self.head.outputs.prediction_columns(self.answers(request))

    def estimates(self, request: Arrays) -> Array:
        """Float64 `[rows, outputs]`: probabilities, an amount or distances."""
        (estimates,) = self.outputs(request, [self.head.outputs.estimates_name]).values()
        return estimates.reshape(len(estimates), -1).astype(np.float64)

    def by_prefix(self) -> dict[str, "Export"]:
        """Each target's part of the export, by what the names of its outputs begin with."""
        return {
            prefix: _OneTarget(self, prefix) if prefix else self for prefix in self.head.by_prefix
        }

    def points(self, request: Arrays, rows: Array) -> Array | None:
        """Some rows in the model's embedding. None if it has none."""
        raise NotImplementedError

    def _call(self, request: Arrays, wanted: Sequence[str] | None) -> Arrays:
        raise NotImplementedError


class _OneTarget(Export):
    """One of several targets, as if it had an export of its own."""

    def __init__(self, whole: Export, prefix: str) -> None:
        self._whole, self._prefix = whole, prefix
        self.schema, self.head = whole.schema, whole.head.by_prefix[prefix]

    def __reduce__(self) -> tuple[object, ...]:
        return _OneTarget, (self._whole, self._prefix)

    def _call(self, request: Arrays, wanted: Sequence[str] | None) -> Arrays:
        names = wanted or self.head.outputs.names
        outputs = self._whole.outputs(request, [self._prefix + name for name in names])
        return {name: outputs[self._prefix + name] for name in names}


def count_rows(request: Arrays) -> int:
    return len(next(iter(request.values())))


def rows_of(request: Arrays, rows: Array | slice) -> Arrays:
    return {name: array[rows] for name, array in request.items()}


@lru_cache(maxsize=1)
def _opened_once(path: str, identity: str) -> Export:
    with granted_cores(1):  # Each of the worker's threads has a block of its own.
        return import_module("trainer.export.opening").open_export(path)
