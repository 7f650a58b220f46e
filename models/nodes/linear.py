"""The search's linear models."""

from input_pipeline.features.categorical import offsets
from input_pipeline.features.codes import Codes
from input_pipeline.features.encoder import Encoder
from input_pipeline.features.ngrams import Ngrams
from input_pipeline.nodes import Inputs, Node
from models.nodes.scaler import Scaler
from utils.arrays import Array, T
from utils.frozen import Frozen


class Design(Frozen):
    """A linear model's columns: dense numbers, ids, and each text's n-grams."""

    encoder: Encoder
    codes: Codes | None
    ngrams: list[Ngrams]

    def __call__(self, inputs: Inputs[T]) -> tuple[T, T]:
        """The dense numbers; and the ids of categories, buckets and codes, in one run."""
        ops, encoded = inputs.ops, inputs.shared(self.encoder)
        sizes = self.encoder.category_sizes + self.encoder.wide_sizes
        shapes = [ops.log(text.characters.shape(inputs) + 1) for text in self.ngrams]
        ids = [ops.concatenate([encoded["categorical"], encoded["wide"]]) + offsets(sizes)]
        if self.codes:
            ids.append(inputs[self.codes] + sum(sizes))
        return ops.concatenate([encoded["numeric"], *shapes]), ops.concatenate(ids)


class Linear(Node):
    """Each table of weights is float32 `[columns, units]`."""

    design: Design
    bias: Array
    of_dense: Array
    of_ids: Array
    of_texts: list[Array]

    def __call__(self, inputs: Inputs[T]) -> T:
        ops, (dense, ids) = inputs.ops, inputs.shared(self.design)
        texts = zip(self.design.ngrams, self.of_texts, strict=True)
        terms = [ngrams.product(inputs, table) for ngrams, table in texts]
        if len(self.of_dense):  # oneDNN aborts the process on a product of width 0.
            terms.append(ops.matmul(dense, self.of_dense))
        if len(self.of_ids):
            terms.append(ops.sum(ops.take(self.of_ids, ids)))
        return sum(terms[1:], terms[0] + self.bias)


class ScaledLinear(Node):
    """Float32 `[columns, units]` weights on a scaled feature matrix."""

    features: Node
    scaler: Scaler
    weights: Array
    bias: Array

    def __call__(self, inputs: Inputs[T]) -> T:
        scaled = self.scaler(inputs.ops, inputs[self.features])
        return inputs.ops.matmul(scaled, self.weights) + self.bias


class Constant(Node):
    outputs: Array

    def __call__(self, inputs: Inputs[T]) -> T:
        ops = inputs.ops
        return ops.take(self.outputs[None], 0 * ops.arange(ops.count(inputs.values.numbers)))
