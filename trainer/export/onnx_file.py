"""Building a model's ONNX graphs, with the inputs and outputs of the `json` signature.

That signature is the SavedModel's entry point with one input for each column. The one difference
from it is that dates come as float64 seconds. An *instance* is one entry of a batch: a row, or a
sequence of rows. A model's *answers* are its numeric outputs, by name.
"""

from collections.abc import Sequence

import numpy as np
from onnx import ModelProto

from input_pipeline.categories.graph_matching import Respelling
from input_pipeline.cells.missing import marker_pattern
from input_pipeline.cells.numbers import usable
from input_pipeline.column import Column
from input_pipeline.quantities.parsing import numeric_markers
from input_pipeline.schema import Schema
from input_pipeline.values import Values, grouped_by_rule
from models.backends.onnx.categories import fingerprints, replace_matches
from models.backends.onnx.graph import OnnxGraph, OnnxTensor, Shape
from models.backends.onnx.ops import OnnxOps
from models.model import FittedModel
from trainer.export.onnx_export import output_name
from utils.arrays import Arrays


def answers_graph(model: FittedModel, sample_answers: Arrays) -> ModelProto:
    """Build the graph of a model's answers. `sample_answers` gives the shape of each.

    A column with the role "key" identifies rows, and is passed through as one more output.
    """
    schema, reader = model.schema, _InputReader(model.schema)
    outputs: dict[str, tuple[OnnxTensor, Shape]] = {}
    for name, tensor in model.answers(reader.ops, reader.values()).items():
        outputs[output_name(schema, name)] = tensor, ["batch", *sample_answers[name].shape[1:]]
    if key_column := schema.with_role("key"):
        keys = reader.inputs[key_column.name]
        newest = keys[:, -1] if schema.framing.example_shape else keys
        outputs[output_name(schema, "key")] = newest, ["batch"]
    return reader.ops.graph.model(outputs)


def points_graph(model: FittedModel) -> ModelProto:
    """Build the graph that places each instance in a model's embedding."""
    reader = _InputReader(model.schema)
    points = model.points(reader.ops, reader.values())
    name = output_name(model.schema, "points")
    return reader.ops.graph.model({name: (points, ["batch", "width"])})


class _InputReader:
    """Starts a graph with an input for each column, and reads those as the model's `Values`.

    Columns that are read by the same *rule*, which is their kind and format, share their nodes.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema, self.ops = schema, OnnxOps(OnnxGraph())
        shape: Shape = ["batch", *schema.framing.example_shape]
        self.inputs: dict[str, OnnxTensor] = {}  # By the column's name.
        for column in schema.inputs:
            dtype = np.float64 if column.kind in ("numeric", "datetime") else object
            self.inputs[column.name] = self.ops.graph.input(str(column.alias), dtype, shape)

    def values(self) -> Values[OnnxTensor]:
        """Read the inputs as a matrix of numbers, one of category keys, and a list of texts.

        A category's key is the integer hash of its spelling. A listed lookalike, such as `Cat` for
        `cat`, gets the key of its category.
        """
        schema, categorical = self._schema, self._schema.features("categorical")
        keys = self._matrix(categorical, "int64")
        return Values(
            self._matrix(schema.features("numeric", "datetime"), "float64"),
            Respelling.of_listed(categorical)(self.ops, keys, keys) if categorical else keys,
            [self._read([column]) for column in schema.features("text")],
        )

    def _matrix(self, columns: list[Column], dtype: str) -> OnnxTensor:
        """Return the values of these columns as `[rows, columns]`, even if there are none."""
        ops = self.ops
        if not columns:
            rows = ops.count(ops.reshape(self.inputs[self._schema.features()[0].name], [-1]))
            return ops.cast(ops.arange(rows)[:, None][:, :0], dtype)
        groups, order = grouped_by_rule(columns)  # `order` restores the order of the columns.
        end_to_end = ops.concatenate([self._read(group) for group in groups], 0)
        by_column = ops.reshape(end_to_end, [len(columns), -1])
        if len(groups) > 1:
            by_column = ops.take(by_column, order)
        return ops.transpose(by_column, [1, 0])

    def _read(self, columns: Sequence[Column]) -> OnnxTensor:
        """Return the values of columns that share a rule, as one vector, column after column."""
        ops, kind, markers = self.ops, columns[0].kind, self._schema.na_values
        inputs = [self.inputs[column.name] for column in columns]
        cells = ops.reshape(ops.concatenate(inputs, 0), [-1])
        if kind in ("numeric", "datetime"):
            return usable(ops, cells, numeric_markers(markers) if kind == "numeric" else [])
        if markers:
            cells = replace_matches(ops, cells, marker_pattern(markers), "")
        return cells if kind == "text" else fingerprints(ops, cells, columns)
