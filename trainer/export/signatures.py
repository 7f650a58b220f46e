"""Writing a model as a SavedModel, whose signatures are four ways into one graph.

    json: An input for each column. Numeric ones are float64, and the others strings.
    strings: An input for each column, all of them strings as in a CSV file.
    csv: One input, `csv_row`, of CSV lines without the target.
    csv_labelled: The same, with the target's cell, which is ignored.

`serving_default` is a second name for one of them. An *instance* is one item of a request's batch.
It is one row, or several consecutive rows if the model's examples are made of several. The model's
*answers* are its output tensors, by name. An input is named by its column's `alias`.
"""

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
Outputs: TypeAlias = "Tensors | tf.Tensor"
Function: TypeAlias = tf.types.experimental.ConcreteFunction
# The numbers, category keys and texts of a `Values`, which itself cannot leave a `tf.function`.
ValueFields = tuple[tf.Tensor, tf.Tensor, list[tf.Tensor]]


def save(model: FittedModel, serving_default: str, folder: str) -> None:
    """Write the model into a local folder as a SavedModel.

    `serving_default` names the signature that also gets that name. A model that measures distances
    also gets the function `points`, which gives the coordinates that it measures them in.
    """
    builder = SignatureBuilder(model)
    signatures = {
        "json": builder.trace(builder.answer_typed, builder.specs(typed=True)),
        "strings": builder.trace(builder.answer_strings, builder.specs(typed=False)),
        "csv": builder.csv_signature(labelled=False),
        "csv_labelled": builder.csv_signature(labelled=True),
    }
    signatures["serving_default"] = signatures[serving_default]
    module = tf.Module()
    if model.body.embedding:
        module.points = builder.trace(builder.points, builder.specs(typed=True))
    module.stored = list(signatures["json"].variables)  # Only tracked variables are saved.
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, folder, signatures, options)


class SignatureBuilder:
    """Traces the signatures of a model.

    Parsing numbers, reading the other cells and answering are each traced once, and shared by all
    signatures. Inside, every input is a vector, in which the rows of all instances lie end to end.
    """

    def __init__(self, model: FittedModel) -> None:
        self._model, self._schema = model, model.schema
        self._ops = GraphOps(exports=True)
        self._input_shape = [None, *self._schema.framing.example_shape]
        self._numeric = self._schema.features("numeric")
        self._non_numeric = self._schema.features("datetime", "categorical", "text")
        self._key = self._schema.with_role("key")
        self._parse_numbers = tf.function(self._numbers_of, autograph=False)
        self._read_values = tf.function(self._values_of, autograph=False)
        self._answer = tf.function(self._answers_of, autograph=False)

    def specs(self, *, typed: bool) -> dict[str, tf.TensorSpec]:
        """Describe an input for each column. If `typed`, numeric ones are float64, not strings."""
        specs = {}
        for column in self._schema.inputs:
            dtype = tf.float64 if typed and column.kind == "numeric" else tf.string
            specs[str(column.alias)] = tf.TensorSpec(self._input_shape, dtype, column.alias)
        return specs

    def trace(
        self, function: Callable[[Tensors], Outputs], specs: dict[str, tf.TensorSpec]
    ) -> Function:
        """Trace a function as a signature whose inputs are `specs`.

        The function gets each input as a vector. Instances of several rows are flattened first.
        """
        framing = self._schema.framing

        def signature(inputs: Tensors) -> Outputs:
            if not framing.example_shape:
                return function(inputs)
            checked = {name: tf.ensure_shape(x, self._input_shape) for name, x in inputs.items()}
            outputs = function({name: tf.reshape(x, [-1]) for name, x in checked.items()})
            if self._key and isinstance(outputs, dict):  # An instance has its newest row's key.
                outputs["key"] = outputs["key"][framing.example_rows - 1 :: framing.example_rows]
            return outputs

        return tf.function(signature, autograph=False).get_concrete_function(specs)

    def answer_typed(self, inputs: Tensors) -> Tensors:
        """Compute the outputs of the `json` signature."""
        return self._with_key(self._answer(*self._typed_values(inputs)), inputs)

    def answer_strings(self, inputs: Tensors) -> Tensors:
        """Compute the outputs of the `strings` signature."""
        numbers = self._parse_numbers(self._stack(inputs, self._numeric, tf.string))
        cells = self._stack(inputs, self._non_numeric, tf.string)
        return self._with_key(self._answer(*self._read_values(numbers, cells)), inputs)

    def points(self, inputs: Tensors) -> tf.Tensor:
        """Place inputs of the `json` signature in the model's embedding."""
        return self._model.points(self._ops, Values(*self._typed_values(inputs)))

    def csv_signature(self, *, labelled: bool) -> Function:
        """Trace the signature that takes CSV lines, which hold the target if `labelled`."""
        columns = self._schema.line_columns(labelled=labelled)

        def answer(inputs: Tensors) -> Tensors:
            cells = split_lines(inputs["csv_row"], self._schema.delimiter, len(columns))
            numerals = self._select(cells, columns, self._numeric)
            others = self._select(cells, columns, self._non_numeric)
            answers = self._answer(*self._read_values(self._parse_numbers(numerals), others))
            if not self._key:
                return answers
            position = [column.name for column in columns].index(self._key.name)
            return answers | {"key": trimmed(self._ops, cells[:, position])}

        spec = tf.TensorSpec(self._input_shape, tf.string, "csv_row")
        return self.trace(answer, {"csv_row": spec})

    def _typed_values(self, inputs: Tensors) -> ValueFields:
        """Read the inputs of the `json` signature, whose numbers need no parsing."""
        numbers = self._stack(inputs, self._numeric, tf.float64)
        numbers = usable(self._ops, numbers, numeric_markers(self._schema.na_values))
        return self._read_values(numbers, self._stack(inputs, self._non_numeric, tf.string))

    def _stack(self, inputs: Tensors, columns: Sequence[Column], dtype: tf.DType) -> tf.Tensor:
        """Return these columns' inputs as `[rows, columns]`, even if there are none."""
        if columns:
            return tf.stack([inputs[str(column.alias)] for column in columns], axis=1)
        return tf.zeros([tf.size(inputs[str(self._schema.features()[0].alias)]), 0], dtype)

    def _select(
        self, matrix: tf.Tensor, present: Sequence[Column], wanted: Sequence[Column]
    ) -> tf.Tensor:
        """Pick the `wanted` columns from a matrix of the `present` ones."""
        positions = {column.name: position for position, column in enumerate(present)}
        return self._ops.columns(matrix, [positions[column.name] for column in wanted])

    def _with_key(self, answers: Tensors, inputs: Tensors) -> Tensors:
        """Add the input of `--key_column`, if there is one, as the output "key"."""
        if not self._key:
            return answers
        return answers | {"key": tf.identity(inputs[str(self._key.alias)])}

    def _numbers_of(self, cells: tf.Tensor) -> tf.Tensor:
        """Parse the numeric columns' cells."""
        return self._read_cells(cells, self._numeric, self._numeric, tf.float64)

    def _values_of(self, numbers: tf.Tensor, cells: tf.Tensor) -> ValueFields:
        """Build the model's values from the numeric columns' numbers and the others' cells.

        Both are `[rows, columns]`, and the cells are strings. A category that training never had
        gets the key of a known one that it matches after folding, such as of letter case.
        """
        schema, present = self._schema, self._non_numeric
        dates, categories = schema.features("datetime"), schema.features("categorical")
        if dates:
            numbers = tf.concat([numbers, self._read_cells(cells, present, dates, tf.float64)], 1)
            in_order = schema.features("numeric", "datetime")
            numbers = self._select(numbers, self._numeric + dates, in_order)
        texts = self._read_cells(cells, present, schema.features("text"), tf.string)
        keys = self._read_cells(cells, present, categories, tf.int64)
        if categories:
            spellings = self._select(cells, present, categories)
            keys = matched_by_folding(self._ops, categories, spellings, keys)
        return numbers, keys, tf.unstack(texts, axis=1) if texts.shape[1] else []

    def _read_cells(
        self, cells: tf.Tensor, present: Sequence[Column], wanted: Sequence[Column], dtype: tf.DType
    ) -> tf.Tensor:
        """Parse the `wanted` columns of a string matrix that holds the `present` ones.

        Columns of the same kind and format are parsed together, by one set of graph operations.
        """
        if not wanted:
            return tf.zeros([tf.shape(cells)[0], 0], dtype)
        groups, order = grouped_by_rule(wanted)
        parts = []
        for group in groups:
            text = trimmed(self._ops, self._select(cells, present, group))
            parts.append(read_cells(self._ops, text, group[0], self._schema))
        values = self._ops.columns(tf.concat(parts, 1), order) if len(parts) > 1 else parts[0]
        return tf.ensure_shape(values, [None, len(wanted)])

    def _answers_of(
        self, numbers: tf.Tensor, categories: tf.Tensor, texts: list[tf.Tensor]
    ) -> Tensors:
        return self._model.answers(self._ops, Values(numbers, categories, texts))
