"""The linear models and the constant model, as nodes: frozen functions of a batch of rows.

Each gives `[rows, units]` raw outputs, such as logits. Weights are float32 `[columns, units]`.
`inputs.ops` holds the array operations of the back end that runs a node: NumPy, TensorFlow or ONNX.
"""

from input_pipeline.features.categorical import offsets
from input_pipeline.features.codes import Codes
from input_pipeline.features.encoder import Encoder
from input_pipeline.features.ngrams import Ngrams
from input_pipeline.nodes import Inputs, Node
from models.nodes.scaler import Scaler
from utils.arrays import Array, T
from utils.frozen import Frozen, stored_as


class Design(Frozen):
    """The design matrix of a linear model: dense numbers, one-hot ids, and each text's n-grams.

    Attributes:
        encoder: Gives the scaled numbers, the categories' ids, and the `wide` ids of numbers'
            quantile buckets.
        codes: Gives further ids, of categories and their combinations.
        ngrams: Finds each text's n-grams.
    """

    encoder: Encoder
    codes: Codes | None
    ngrams: list[Ngrams]

    def __call__(self, inputs: Inputs[T]) -> tuple[T, T]:
        """Return the dense columns, and each row's indices among all the one-hot columns.

        Both are matrices with a row for each input row. The n-grams are in neither.
        """
        ops, encoded = inputs.ops, inputs.shared(self.encoder)
        sizes = self.encoder.category_sizes + self.encoder.wide_sizes
        # A text's shape is its counts of characters, digits, spaces and symbols.
        shapes = [ops.log(text.characters.shape(inputs) + 1) for text in self.ngrams]
        ids = [ops.concatenate([encoded["categorical"], encoded["wide"]]) + offsets(sizes)]
        if self.codes:
            ids.append(inputs[self.codes] + sum(sizes))
        return ops.concatenate([encoded["numeric"], *shapes]), ops.concatenate(ids)


class Linear(Node):
    """A linear model, with a table of weights for each kind of column of its `design`."""

    design: Design
    bias: Array
    dense_weights: Array = stored_as("of_dense")
    id_weights: Array = stored_as("of_ids")
    text_weights: list[Array] = stored_as("of_texts")

    def __call__(self, inputs: Inputs[T]) -> T:
        ops = inputs.ops
        dense, ids = inputs.shared(self.design)
        texts = zip(self.design.ngrams, self.text_weights, strict=True)
        terms = [ngrams.product(inputs, table) for ngrams, table in texts]
        if len(self.dense_weights):  # oneDNN aborts the process on a product of width 0.
            terms.append(ops.matmul(dense, self.dense_weights))
        if len(self.id_weights):
            terms.append(ops.sum(ops.take(self.id_weights, ids)))
        return sum(terms[1:], terms[0] + self.bias)


class ScaledLinear(Node):
    """A linear model on a scaled feature matrix."""

    features: Node
    scaler: Scaler
    weights: Array
    bias: Array

    def __call__(self, inputs: Inputs[T]) -> T:
        scaled = self.scaler(inputs.ops, inputs[self.features])
        return inputs.ops.matmul(scaled, self.weights) + self.bias


class Constant(Node):
    """The same `[units]` outputs for every row."""

    outputs: Array

    def __call__(self, inputs: Inputs[T]) -> T:
        ops = inputs.ops
        zeros = 0 * ops.arange(ops.count(inputs.values.numbers))
        return ops.take(self.outputs[None], zeros)  # Repeats the outputs once for each row.
