"""Running an export on decoded requests, and arranging its outputs as JSON objects.

An instance is what gets one prediction: a row, or for some models several rows of a series. Its key
is its cell of `--key_column`, which is passed through so that callers can match up the outputs.
"""

from typing import Any

import numpy as np

from input_pipeline.schema import Schema
from trainer.export.export import Export, count_rows
from trainer.scoring.writers import json_values
from utils.arrays import Arrays

JsonRows = list[dict[str, Any]]  # An object for each instance.


def predict_rows(export: Export, requests: list[Arrays]) -> JsonRows:
    """Run the export once on several requests, and return their instances' outputs in order."""
    inputs = {name: np.concatenate([part[name] for part in requests]) for name in requests[0]}
    if not count_rows(inputs):
        return []
    outputs = outputs_with_key(export, inputs)
    return as_rows({name: json_values(outputs[name]) for name in sorted(outputs)})


def outputs_with_key(export: Export, inputs: Arrays) -> Arrays:
    """Return all that the export's `json` signature would: its outputs, and the instances' key."""
    return export.outputs(inputs) | key_output(export.schema, inputs)


def key_output(schema: Schema, inputs: Arrays) -> Arrays:
    """Return `{"key": ...}` from each instance's newest row, or `{}` without a `--key_column`."""
    column = schema.with_role("key")
    if not column:
        return {}
    return {"key": inputs[str(column.alias)].reshape(-1, schema.framing.example_rows)[:, -1]}


def as_rows(columns: dict[str, list[Any]]) -> JsonRows:
    """Turn an object of equally long lists into a list of objects."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
