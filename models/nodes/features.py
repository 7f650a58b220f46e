"""Nodes that make the feature matrix of trees and RealMLP: float64, with NaN for missing.

A node is a fitted piece of a model, which maps a batch of inputs to a `[rows, columns]` tensor.
`inputs[node]` runs a node once and caches the result. `inputs.ops` has the tensor operations of the
back end in use: NumPy, TensorFlow or ONNX.
"""

from dataclasses import field

from input_pipeline.features.categorical import Categorical
from input_pipeline.features.codes import Codes
from input_pipeline.features.generated import Arithmetic
from input_pipeline.features.ngrams import ChosenNgrams, Ngrams
from input_pipeline.features.numeric import Datetime
from input_pipeline.features.text import Characters
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import Ops
from input_pipeline.values import Values
from utils.arrays import Array, T


class PlainFeatures(Node):
    """The features that need no labels: category ids, numbers, texts' shapes and calendar parts.

    A text's shape is its counts of characters, digits, spaces and symbols.

    Attributes:
        categorical: Gives the category ids, which are the first columns.
        factors: What each number is multiplied by. 0 hides a column from the model.
        texts: For each text column, what counts its kinds of characters.
        datetime: Gives the calendar parts of the dates.
    """

    categorical: Categorical
    factors: Array
    texts: list[Characters]
    datetime: Datetime

    def __call__(self, inputs: Inputs[T]) -> T:
        ops, values = inputs.ops, inputs.values
        parts = [values.numbers if self.factors.all() else values.numbers * self.factors]
        parts += [ops.cast(text.shape(inputs), "float64") for text in self.texts]
        if self.datetime.sizes:
            parts.append(self.datetime.parts(ops, values.numbers))
        if self.categorical.sizes:
            parts.insert(0, ops.cast(self.categorical(ops, values.categories), "float64"))
        return ops.concatenate(parts)


class GeneratedFeatures(Node):
    """The plain features, followed by those that were generated from the training rows.

    Attributes:
        plain: The first columns.
        arithmetic: Combines pairs of numbers.
        codes: Gives an id to each category of a column, and to each combination of categories.
        counted: The indices of those columns of `codes` that also get a count encoding.
        counts: The `[ids]` count encoding.
        code_means: The `[ids, width]` target encoding.
        ngrams: Finds each text's n-grams.
        text_means: For each text, an `[n-grams, width]` table of its n-grams' scores for the
            target. A row's features are the weighted sum of the scores of its n-grams.
        words: For each text, the n-grams that get columns of their own.
    """

    plain: PlainFeatures
    arithmetic: Arithmetic
    codes: Codes
    counted: list[int]
    counts: Array
    code_means: Array
    ngrams: list[Ngrams]
    text_means: list[Array]
    words: list[ChosenNgrams] = field(default_factory=list)

    def __call__(self, inputs: Inputs[T]) -> T:
        ops = inputs.ops
        parts = [inputs[self.plain]]
        learned = [chosen(inputs) for chosen in self.words]
        if self.arithmetic.left:
            parts.append(self.arithmetic(ops, inputs.values.numbers))
        if self.codes.sizes:
            ids = inputs[self.codes]
            width = len(self.codes.sizes) * self.code_means.shape[1]
            learned.append(ops.take(self.counts, ops.columns(ids, self.counted)))
            learned.append(ops.reshape(ops.take(self.code_means, ids), [-1, width]))
        for ngrams, scores in zip(self.ngrams, self.text_means, strict=True):
            learned.append(ngrams.product(inputs, scores))
        if learned:
            parts.append(ops.cast(ops.concatenate(learned), "float64"))
        return ops.concatenate(parts)


class Narrowed(Node):
    """A `body` that sees only the input columns whose indices are in `numbers` and `categories`."""

    body: Node
    numbers: Array
    categories: Array

    def __call__(self, inputs: Inputs[T]) -> T:
        return self.body(Inputs(inputs.ops, self.values(inputs.ops, inputs.values)))

    def values(self, ops: Ops[T], values: Values[T]) -> Values[T]:
        """Return the values without the columns that the body does not see."""
        numbers = ops.columns(values.numbers, self.numbers)
        return Values(numbers, ops.columns(values.categories, self.categories), values.texts)
