"""The model as one ONNX file, with the inputs and outputs of the `json` signature."""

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
from models.backends.onnx.categories import fingerprints, replaced
from models.backends.onnx.graph import OnnxGraph, OnnxTensor, Shape
from models.backends.onnx.ops import OnnxOps
from models.model import FittedModel
from trainer.export.onnx_export import output_name
from utils.arrays import Arrays


def answers_graph(model: FittedModel, example: Arrays) -> ModelProto:
    """The graph of the model's answers, which are shaped like those in `example`."""
    reader = _InputReader(model.schema)
    answers, shapes = (
        model.answers(reader.ops, reader.values()),
        {x: y.shape[1:] for x, y in example.items()},
    )
    if key := model.schema.with_role("key"):
        given = reader.inputs[key.name]
        answers["key"], shapes["key"] = (
            given[:, -1] if model.schema.framing.example_shape else given,
            (),
        )
    return reader.ops.graph.model(
        {output_name(model.schema, x): (y, ["batch", *shapes[x]]) for x, y in answers.items()}
    )


def points_graph(model: FittedModel) -> ModelProto:
    """The graph of the model's embedding."""
    reader = _InputReader(model.schema)
    points = model.points(reader.ops, reader.values())
    return reader.ops.graph.model(
        {output_name(model.schema, "points"): (points, ["batch", "width"])}
    )


class _InputReader:
    """Reads the inputs as values, with one set of nodes for all columns that share a rule."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self.ops = schema, OnnxOps(OnnxGraph())
        shape: Shape = ["batch", *schema.framing.example_shape]
        self.inputs = {
            x.name: self.ops.graph.input(
                str(x.alias), np.float64 if x.kind in ("numeric", "datetime") else object, shape
            )
            for x in schema.inputs
        }

    def values(self) -> Values[OnnxTensor]:
        schema, categorical = self._schema, self._schema.features("categorical")
        keys = self._matrix(categorical, "int64")
        return Values(
            self._matrix(schema.features("numeric", "datetime"), "float64"),
            Respelling.of_listed(categorical)(self.ops, keys, keys) if categorical else keys,
            [self._read([column]) for column in schema.features("text")],
        )

    def _matrix(self, columns: list[Column], dtype: str) -> OnnxTensor:
        ops = self.ops
        if not columns:
            rows = ops.count(ops.reshape(self.inputs[self._schema.features()[0].name], [-1]))
            return ops.cast(ops.arange(rows)[:, None][:, :0], dtype)
        groups, order = grouped_by_rule(columns)
        by_column = ops.reshape(
            ops.concatenate([self._read(x) for x in groups], 0), [len(columns), -1]
        )
        return ops.transpose(ops.take(by_column, order) if groups[1:] else by_column, [1, 0])

    def _read(self, columns: Sequence[Column]) -> OnnxTensor:
        """The values of these columns, end to end."""
        ops, kind, markers = self.ops, columns[0].kind, self._schema.na_values
        cells = ops.reshape(ops.concatenate([self.inputs[each.name] for each in columns], 0), [-1])
        if kind in ("numeric", "datetime"):
            return usable(ops, cells, numeric_markers(markers) if kind == "numeric" else [])
        cells = replaced(ops, cells, marker_pattern(markers), "") if markers else cells
        return cells if kind == "text" else fingerprints(ops, cells, columns)
