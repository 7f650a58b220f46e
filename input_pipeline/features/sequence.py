"""The feature columns of a network that sees every row of an example."""

from typing import Self

import numpy as np

from input_pipeline.features.encoder import Encoder, Encoding, Needs
from input_pipeline.nodes import Inputs
from input_pipeline.schema import Schema
from input_pipeline.values import Values
from utils.arrays import T


class SequenceEncoder(Encoding):
    """The arrays of `size` rows side by side, newest first. `tokens` are the newest row's alone."""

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
        widths = {name: self.size * width for name, width in self.of_rows.widths.items()}
        return widths | {"tokens": self.of_texts.widths["tokens"]}

    def __call__(self, inputs: Inputs[T]) -> dict[str, T]:
        ops, values, count = inputs.ops, inputs.values, inputs.ops.count(inputs.values.numbers)
        assert values.sequence is not None
        tables = values.sequence.numbers, values.sequence.categories
        widths = len(self.of_rows.numeric.means), len(self.of_rows.categorical.sizes)
        numbers, categories = (
            ops.reshape(ops.take(table, np.arange(self.size)[::-1], 1), [count * self.size, width])
            for table, width in zip(tables, widths, strict=True)
        )
        rows = self.of_rows(Inputs(ops, Values(numbers, categories, [])))
        rows["tokens"] = ops.concatenate(
            [ops.cast(values.categories[:, :0], "int32"), *self.of_texts.tokens(inputs)]
        )
        return {
            name: ops.reshape(rows[name], [count, width]) for name, width in self.widths.items()
        }
