"""The exported graph: four ways in, one model, and the answers of its head."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from input_pipeline.categories.graph_matching import matched_by_folding
from input_pipeline.cells.missing import trimmed
from input_pipeline.cells.numbers import usable
from input_pipeline.column import Column
from input_pipeline.quantities.parsing import numeric_markers
from input_pipeline.values import Values, grouped_by_rule, read_cells
from models.backends.tensorflow.ops import GraphOps
from models.model import FittedModel
from trainer.export.csv_lines import split_lines
from utils.tensorflow import tf

Tensors = dict[str, tf.Tensor]
Specs = dict[str, tf.TensorSpec]
Outputs: TypeAlias = "Tensors | tf.Tensor"
Fields = tuple[tf.Tensor, tf.Tensor, list[tf.Tensor]]  # Those of `Values`.
Function: TypeAlias = tf.types.experimental.ConcreteFunction


def save(model: FittedModel, serving_default: str, folder: str) -> None:
    graph = SignatureBuilder(model)
    signatures = {
        "json": graph.traced(graph.from_json, graph.specs(typed=True)),
        "strings": graph.traced(graph.from_strings, graph.specs(typed=False)),
        "csv": graph.csv_signature(labelled=False),
        "csv_labelled": graph.csv_signature(labelled=True),
    }
    signatures["serving_default"] = signatures[serving_default]
    module = tf.Module()
    if model.body.embedding:
        module.points = graph.traced(graph.points, graph.specs(typed=True))
    module.stored = list(signatures["json"].variables)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, folder, signatures, options)


class SignatureBuilder:
    """Reading and answering are each traced once, and shared by the signatures.

    The rows of examples are read end to end.
    """

    def __init__(self, model: FittedModel) -> None:
        self._model, self._schema, self._ops = model, model.schema, GraphOps(exports=True)
        schema = model.schema
        self._shape = [None, *schema.framing.example_shape]
        self._numeric = schema.features("numeric")
        self._others = schema.features("datetime", "categorical", "text")
        self._key = schema.with_role("key")
        self._parse, self._read_values, self._answer = (
            tf.function(part, autograph=False)
            for part in (self._numbers_of, self._values_of, self._answers_of)
        )

    def specs(self, *, typed: bool) -> Specs:
        def spec(column: Column) -> tf.TensorSpec:
            dtype = tf.float64 if typed and column.kind == "numeric" else tf.string
            return tf.TensorSpec(self._shape, dtype, column.alias)

        return {str(column.alias): spec(column) for column in self._schema.inputs}

    def traced(self, function: Callable[[Tensors], Outputs], specs: Specs) -> Function:
        def signature(inputs: Tensors) -> Outputs:
            size = self._schema.framing.example_rows
            checked = {name: tf.ensure_shape(each, self._shape) for name, each in inputs.items()}
            outputs = function({name: tf.reshape(each, [-1]) for name, each in checked.items()})
            if self._key and isinstance(outputs, dict):
                outputs["key"] = outputs["key"][size - 1 :: size]
            return outputs

        flat = signature if self._schema.framing.example_shape else lambda inputs: function(inputs)
        return tf.function(flat, autograph=False).get_concrete_function(specs)

    def from_json(self, inputs: Tensors) -> Tensors:
        return self._keyed(self._answer(*self._typed(inputs)), inputs)

    def points(self, inputs: Tensors) -> tf.Tensor:
        return self._model.points(self._ops, Values(*self._typed(inputs)))

    def from_strings(self, inputs: Tensors) -> Tensors:
        numbers = self._parse(self._stacked(inputs, self._numeric, tf.string))
        others = self._stacked(inputs, self._others, tf.string)
        return self._keyed(self._answer(*self._read_values(numbers, others)), inputs)

    def csv_signature(self, *, labelled: bool) -> Function:
        names = [column.name for column in self._schema.line_columns(labelled=labelled)]
        places = {name: place for place, name in enumerate(names)}

        def answer(inputs: Tensors) -> Tensors:
            cells = split_lines(inputs["csv_row"], self._schema.delimiter, len(names))
            numeric, others = (
                self._ops.columns(cells, [places[column.name] for column in columns])
                for columns in (self._numeric, self._others)
            )
            answers = self._answer(*self._read_values(self._parse(numeric), others))
            if not self._key:
                return answers
            return answers | {"key": trimmed(self._ops, cells[:, places[self._key.name]])}

        return self.traced(answer, {"csv_row": tf.TensorSpec(self._shape, tf.string, "csv_row")})

    def _typed(self, inputs: Tensors) -> Fields:
        numbers = self._stacked(inputs, self._numeric, tf.float64)
        numbers = usable(self._ops, numbers, numeric_markers(self._schema.na_values))
        return self._read_values(numbers, self._stacked(inputs, self._others, tf.string))

    def _stacked(self, inputs: Tensors, columns: Sequence[Column], dtype: tf.DType) -> tf.Tensor:
        if columns:
            return tf.stack([inputs[str(column.alias)] for column in columns], axis=1)
        return tf.zeros([tf.size(inputs[str(self._schema.features()[0].alias)]), 0], dtype)

    def _keyed(self, answers: Tensors, inputs: Tensors) -> Tensors:
        return (
            answers | {"key": tf.identity(inputs[str(self._key.alias)])} if self._key else answers
        )

    def _numbers_of(self, cells: tf.Tensor) -> tf.Tensor:
        return self._by_rule(cells, self._numeric, self._numeric, tf.float64)

    def _values_of(self, numeric: tf.Tensor, others: tf.Tensor) -> Fields:
        """The fields of `Values`, from the numeric columns' numbers and the others' cells."""
        schema = self._schema
        dates, categories = schema.features("datetime"), schema.features("categorical")
        numbers = numeric
        if dates:
            numbers = tf.concat(
                [numeric, self._by_rule(others, self._others, dates, tf.float64)], 1
            )
            names = [column.name for column in self._numeric + dates]
            order = [names.index(each.name) for each in schema.features("numeric", "datetime")]
            numbers = self._ops.columns(numbers, order)
        texts = self._by_rule(others, self._others, schema.features("text"), tf.string)
        keys = self._by_rule(others, self._others, categories, tf.int64)
        if categories:
            places = {column.name: place for place, column in enumerate(self._others)}
            cells = self._ops.columns(others, [places[column.name] for column in categories])
            keys = matched_by_folding(self._ops, categories, cells, keys)
        return numbers, keys, tf.unstack(texts, axis=1) if texts.shape[1] else []

    def _by_rule(
        self, cells: tf.Tensor, present: Sequence[Column], wanted: Sequence[Column], dtype: tf.DType
    ) -> tf.Tensor:
        """The values of the `wanted` among the `present` columns, with one set of ops a rule."""
        if not wanted:
            return tf.zeros([tf.shape(cells)[0], 0], dtype)
        places = {column.name: place for place, column in enumerate(present)}
        (groups, order), parts = grouped_by_rule(wanted), []
        for group in groups:
            text = trimmed(self._ops, self._ops.columns(cells, [places[x.name] for x in group]))
            parts.append(read_cells(self._ops, text, group[0], self._schema))
        if len(parts) > 1:
            parts = [self._ops.columns(tf.concat(parts, 1), order)]
        return tf.ensure_shape(parts[0], [None, len(wanted)])

    def _answers_of(
        self, numbers: tf.Tensor, categories: tf.Tensor, texts: list[tf.Tensor]
    ) -> Tensors:
        return self._model.answers(self._ops, Values(numbers, categories, texts))
