"""The feature columns of a network that sees every row of an example.

Here an example is several consecutive rows of one series. `ops` is the set of array operations of a
back end: NumPy, TensorFlow or ONNX.
"""

from typing import Self

import numpy as np

from input_pipeline.features.encoder import Encoder, Encoding, Needs
from input_pipeline.nodes import Inputs
from input_pipeline.schema import Schema
from input_pipeline.values import Values
from utils.arrays import T


class SequenceEncoder(Encoding):
    """Encodes all of an example's rows, side by side and newest first.

    Attributes:
        size: How many rows an example has.
        of_rows: Encodes each row's numbers, dates and categories.
        of_texts: Encodes the texts, which only the newest row has.
    """

    size: int
    of_rows: Encoder
    of_texts: Encoder

    @classmethod
    def of(cls, schema: Schema) -> Self:
        of_rows, of_texts = (
            Encoder.of(schema.model_copy(update={"columns": schema.features(*kinds)}), Needs())
            for kinds in (("numeric", "datetime", "categorical"), ("text",))
        )
        return cls(schema.framing.example_rows, of_rows, of_texts)

    @property
    def widths(self) -> dict[str, int]:
        """The width of each encoded array, by name. All but the text's `tokens` repeat per row."""
        widths = {name: self.size * width for name, width in self.of_rows.widths.items()}
        return widths | {"tokens": self.of_texts.widths["tokens"]}

    def __call__(self, inputs: Inputs[T]) -> dict[str, T]:
        """Return an `[examples, width]` array for each name in `widths`."""
        ops, values = inputs.ops, inputs.values
        assert values.sequence is not None
        count = ops.count(values.numbers)

        def end_to_end(table: T, width: int) -> T:
            """Turn `[examples, size, width]`, oldest first, into a matrix of rows, newest first."""
            newest_first = ops.take(table, np.arange(self.size)[::-1], 1)
            return ops.reshape(newest_first, [count * self.size, width])

        numbers = end_to_end(values.sequence.numbers, len(self.of_rows.numeric.means))
        categories = end_to_end(values.sequence.categories, len(self.of_rows.categorical.sizes))
        encoded = self.of_rows(Inputs(ops, Values(numbers, categories, [])))
        # This `[examples, 0]` array leaves something to concatenate if there are no texts.
        no_ids = ops.cast(values.categories[:, :0], "int32")
        encoded["tokens"] = ops.concatenate([no_ids, *self.of_texts.tokens(inputs)])
        return {x: ops.reshape(encoded[x], [count, width]) for x, width in self.widths.items()}
