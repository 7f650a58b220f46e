"""The features of trees and RealMLP. Their matrices are float64, with NaN for missing."""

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
    """Category ids, then numbers times their `factors`, the shapes of texts, and calendar parts."""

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
    """The plain columns, arithmetic, telling `words`, codes' counts and means, and texts' scores.

    `counts` and `code_means` have a row for each id of the `codes`. Only the combinations in
    `counted` get a count. `text_means` has a table for each text's `ngrams`.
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
        ops, parts, learned = inputs.ops, [inputs[self.plain]], [x(inputs) for x in self.words]
        if self.arithmetic.left:
            parts.append(self.arithmetic(ops, inputs.values.numbers))
        if self.codes.sizes:
            ids, width = inputs[self.codes], len(self.codes.sizes) * self.code_means.shape[1]
            learned.append(ops.take(self.counts, ops.columns(ids, self.counted)))
            learned.append(ops.reshape(ops.take(self.code_means, ids), [-1, width]))
        learned += [x.product(inputs, y) for x, y in zip(self.ngrams, self.text_means, strict=True)]
        if learned:
            parts.append(ops.cast(ops.concatenate(learned), "float64"))
        return ops.concatenate(parts)


class Narrowed(Node):
    """A `body` that knows only some of the columns of `numbers` and `categories`."""

    body: Node
    numbers: Array
    categories: Array

    def __call__(self, inputs: Inputs[T]) -> T:
        return self.body(Inputs(inputs.ops, self.values(inputs.ops, inputs.values)))

    def values(self, ops: Ops[T], values: Values[T]) -> Values[T]:
        numbers = ops.columns(values.numbers, self.numbers)
        return Values(numbers, ops.columns(values.categories, self.categories), values.texts)
