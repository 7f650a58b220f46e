"""Chronos-2 (Ansari et al., arXiv 2510.15821), a pretrained transformer for time series.

It reads a series' *context*, which is its last steps, and predicts quantiles of the target at all
steps of the *horizon* in one pass. A series has one or more *columns*: the target, and numeric
covariates. Each column is scaled on its own and cut into *patches* of consecutive steps, and each
patch becomes one token. A column's *positions* are its patches of the context, then a separator,
and then its patches of the horizon. A *known* covariate has values for the horizon too. `ops` are
the tensor operations of NumPy, TensorFlow or ONNX, so this code also runs inside an exported model.

It differs from its authors' package in two ways. A column that has not varied is never scaled up,
as `_Scaling` explains. And a horizon beyond the 1,024 steps of pretraining still takes one pass,
where that package feeds its predictions back in.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, Self

import numpy as np

from input_pipeline.ops import Ops
from models.nodes.transformer import (
    FeedForward,
    ResidualProjection,
    RmsNorm,
    RotaryPositions,
    SelfAttention,
    TokenGroups,
)
from utils.arrays import Array, T
from utils.frozen import Frozen

_TOKENS_PER_CHUNK = 1024  # Enough for quick matrix products, and it bounds their memory.


class ChronosBlock(Frozen):
    """One block of the encoder: attention along time, then across columns, then a network."""

    along_time: SelfAttention
    across_columns: SelfAttention
    feed_forward: FeedForward


class Chronos(Frozen):
    """The weights of a Chronos-2 model, and the prediction that they make.

    Attributes:
        levels: The rising levels of the quantiles that it predicts, such as 0.1.
        patch_steps: How many steps a patch has.
        longest_context: The most past steps that it reads.
        time_scale: A step's time is its distance from the first step ahead, divided by this.
        embedding: Makes a token of a patch's times, its values, and its marks of known values.
        separator: The token between the context and the horizon.
        frequencies: Those of the `RotaryPositions`, by which attention along time sees order.
        blocks: The layers of the encoder, in order.
        final_norm: Normalises the last block's tokens.
        readout: Turns a token of the horizon into its patch's quantiles, level after level.
    """

    levels: list[float]
    patch_steps: int
    longest_context: int
    time_scale: float
    embedding: ResidualProjection
    separator: Array
    frequencies: Array
    blocks: list[ChronosBlock]
    final_norm: RmsNorm
    readout: ResidualProjection

    def quantiles(
        self,
        ops: Ops[T],
        target: T,
        *,
        context: int,
        horizon: int,
        known: Sequence[T] = (),
        past_only: Sequence[T] = (),
    ) -> T:
        """Predict the target's quantiles at the `levels`, as float64 `[series, horizon, levels]`.

        Each column is float64 `[series, steps]`, oldest first. It has NaN in a gap and before its
        series starts. A series' result does not depend on the other series, and is NaN if none of
        its target's values is known. Neighbouring quantiles may cross, since each level is an
        output of its own.

        Args:
            ops: The back end that computes.
            target: Its first `context` steps are read, and any later ones are not.
            context: How many past steps each column has.
            horizon: How many steps to predict.
            known: Covariates of `context + horizon` steps, such as a planned price.
            past_only: Covariates that are read as far as the target is.
        """
        read_steps = min(context, self.longest_context)
        layout = _Layout(
            columns=1 + len(past_only) + len(known),
            past_patches=math.ceil(read_steps / self.patch_steps),
            patches_ahead=math.ceil(horizon / self.patch_steps),
        )
        past_steps = layout.past_patches * self.patch_steps
        steps_ahead = layout.patches_ahead * self.patch_steps
        # The steps that fill whole patches, which may begin and end outside what is read.
        steps, first = np.arange(context - past_steps, context + steps_ahead), context - read_steps
        columns = [_padded(ops, x, steps, first, context) for x in (target, *past_only)]
        columns += [_padded(ops, x, steps, first, context + horizon) for x in known]
        by_column = ops.reshape(ops.concatenate(columns), [-1, len(steps)])
        scaling = _Scaling.of(ops, by_column[:, :past_steps])
        scaled = ops.cast(scaling.scaled(ops, by_column), "float32")
        predicted = ops.in_chunks(
            partial(self._scaled_quantiles, ops, layout),
            ops.reshape(scaled, [-1, layout.columns * len(steps)]),
            rows=max(1, _TOKENS_PER_CHUNK // (layout.columns * layout.positions)),
            width=steps_ahead * len(self.levels),
        )
        of_target = scaling.every(layout.columns)
        amounts = of_target.unscaled(ops, ops.cast(predicted, "float64"))
        return ops.reshape(amounts, [-1, steps_ahead, len(self.levels)])[:, :horizon]

    def _scaled_quantiles(self, ops: Ops[T], layout: "_Layout", series: T) -> T:
        """Run the network on a row for each series, which has its scaled columns end to end.

        The result has a row for each series too, with the target's quantiles step after step.
        """
        patches, is_empty = self._patches(ops, layout, series)
        along_time, across_columns = layout.groups(ops, is_empty)
        # A token's slot is its index among all positions of all columns, the empty ones included.
        positions = along_time.slots % layout.positions
        tokens = self.embedding(ops, ops.take(patches, along_time.slots))
        tokens = ops.where((positions == layout.past_patches)[:, None], self.separator, tokens)
        rotate = RotaryPositions.of(ops, positions, layout.positions, self.frequencies)
        for block in self.blocks:
            tokens = tokens + block.along_time(ops, tokens, along_time, rotate)
            tokens = tokens + block.across_columns(ops, tokens, across_columns)
            tokens = tokens + block.feed_forward(ops, tokens)
        target_rows = along_time.rows[:: layout.columns, -layout.patches_ahead :]
        ahead = ops.take(tokens, ops.reshape(target_rows, [-1]))
        outputs = self.readout(ops, self.final_norm(ops, ahead))
        by_level = ops.reshape(outputs, [-1, len(self.levels), self.patch_steps])
        width = layout.patches_ahead * self.patch_steps * len(self.levels)
        return ops.reshape(ops.transpose(by_level, [0, 2, 1]), [-1, width])

    def _patches(self, ops: Ops[T], layout: "_Layout", series: T) -> tuple[T, T]:
        """Return the embedding's inputs at all positions, and whether each position is empty.

        Both have an entry for each position of each column of each series. An empty position is a
        patch of the context without a known value.
        """
        # The number of each position's patch. The separator repeats one, which is never used.
        numbers = np.r_[: layout.past_patches + 1, layout.past_patches : layout.positions - 1]
        by_patch = ops.reshape(series, [-1, layout.positions - 1, self.patch_steps])
        values = ops.take(by_patch, numbers, axis=1)
        is_known = ops.cast(~ops.is_nan(values), "float32")
        first_steps = (numbers - layout.past_patches) * self.patch_steps
        times = (first_steps[:, None] + np.arange(self.patch_steps)) / self.time_scale
        # Adding to zeros repeats the times for every column.
        column_times = is_known * 0 + times.astype(np.float32)
        patches = ops.concatenate([column_times, ops.fill_nan(values, 0.0), is_known], 2)
        is_empty = (ops.sum(is_known, 2) == 0) & (numbers < layout.past_patches)
        return ops.reshape(patches, [-1, 3 * self.patch_steps]), ops.reshape(is_empty, [-1])


@dataclass(frozen=True)
class _Layout:
    """How many columns and patches each series has. The target is its first column."""

    columns: int
    past_patches: int
    patches_ahead: int

    @property
    def positions(self) -> int:
        """The number of a column's positions, which include the separator."""
        return self.past_patches + 1 + self.patches_ahead

    def groups(self, ops: Ops[T], is_empty: T) -> tuple[TokenGroups[T], TokenGroups[T]]:
        """Group the tokens for attention along time, and for attention across columns.

        `is_empty` is flat, by series, then column, then position. An empty position gets no token,
        since nothing would attend to it. So a short series costs little, however long the context.
        """
        columns, positions = self.columns, self.positions
        # `slots` has each token's index in `is_empty`, and `rows` the token at each such index.
        slots = ops.flatnonzero(~is_empty)
        rows = ops.maximum(ops.cumsum(ops.cast(~is_empty, "int64")) - 1, 0)

        def by_column(flat: T) -> T:
            return ops.reshape(flat, [-1, positions])

        def by_position(flat: T) -> T:
            by_series = ops.reshape(flat, [-1, columns, positions])
            return ops.reshape(ops.transpose(by_series, [0, 2, 1]), [-1, columns])

        series, column = slots // (columns * positions), slots // positions % columns
        transposed_slots = (series * positions + slots % positions) * columns + column
        return (
            TokenGroups(positions, by_column(rows), by_column(is_empty), slots),
            TokenGroups(columns, by_position(rows), by_position(is_empty), transposed_slots),
        )


@dataclass(frozen=True)
class _Scaling(Generic[T]):
    """Standardises each row of a matrix, and then tames outliers by the inverse hyperbolic sine.

    The `means` and the standard `deviations` are `[rows, 1]`, and NaN for a row without values.

    A row that was constant when it was measured is scaled to 0 throughout. Its past says nothing
    of what a change would do, and dividing by a tiny deviation would make a known column's first
    change, such as a first promotion, ruin the prediction.
    """

    means: T
    deviations: T

    @classmethod
    def of(cls, ops: Ops[T], values: T) -> Self:
        """Measure each row's known values."""
        counts = ops.sum(ops.cast(~ops.is_nan(values), "float64"))[:, None]

        def mean(terms: T) -> T:
            return ops.divide_or_nan(ops.sum(ops.fill_nan(terms, 0.0))[:, None], counts)

        # Measured from one of its own values, a constant row has a deviation of exactly 0.
        # Rounding would otherwise leave a tiny one, by which noise would be blown up.
        largest = ops.max(ops.fill_nan(values, -np.inf))[:, None]
        means = largest + mean(values - largest)
        return cls(means, ops.sqrt(mean((values - means) * (values - means))))

    def every(self, count: int) -> "_Scaling[T]":
        """Return the scaling of the first row of every `count` rows."""
        return _Scaling(self.means[::count], self.deviations[::count])

    def scaled(self, ops: Ops[T], values: T) -> T:
        standard = (values - self.means) / ops.where(self.deviations > 0, self.deviations, np.inf)
        sizes = ops.log(ops.abs(standard) + ops.sqrt(standard * standard + 1))
        return ops.where(standard < 0, -sizes, sizes)

    def unscaled(self, ops: Ops[T], scaled: T) -> T:
        return (ops.exp(scaled) - ops.exp(-scaled)) / 2 * self.deviations + self.means


def _padded(ops: Ops[T], column: T, steps: Array, first: int, end: int) -> T:
    """Return a column's values at `steps`, with NaN at those before `first` and from `end` on."""
    nan_outside = np.where((steps >= first) & (steps < end), 0, np.nan)
    return ops.columns(column, steps.clip(first, end - 1)) + nan_outside
