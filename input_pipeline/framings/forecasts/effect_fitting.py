"""Learning the factors by which known columns multiply a target, for the pool and for each series.

A known column is one whose values are known for the steps ahead, such as a planned promotion. Its
levels are its categories, or buckets of its numbers. An amount is a value of the target. The pool
is all series together. For each column, `pools` has the pooled factors by level, and `tables` has
each series' as `[series, levels]`. A panel holds all series end to end, and a place is a position
in its arrays. A spec holds a forecast's settings, and stores the factors as its `effects`.

An amount is taken to be its block's usual amount, times one factor for each known column. A block
is a few neighbouring steps of one series in one phase of the season, so that a trend or a season
is not taken for an effect. The factors are found by iterative proportional fitting: first those of
all series pooled, and then each series' own, which are shrunk towards the pool's. Last come the
powers by which each column's effect is stronger or weaker on each weekday.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import chdtri

from input_pipeline.framings.forecasts.effects import (
    OUTLYING_VARIANCES,
    levels_of,
    series_columns,
    weekdays_of,
)
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.spec import ForecastSpec
from input_pipeline.ops import ARRAYS
from utils.arrays import Array

_ROUNDS = 5  # Of fitting each column's factors in turn.
# A block is drawn from a stretch of so many cycles, or of about so many steps if that is longer.
_CYCLES_PER_BLOCK, _FEWEST_STEPS_PER_BLOCK = 8, 24
# Up to this share of amounts may be below 0, as refunds are, and count as 0. With more, no factors
# are learned.
_MOST_NEGATIVE = 0.02
_FEWEST_ZEROS = 8  # A level means 0 if so many of its rows should have been above 0, and none is.
_FALSE_ZERO_CHANCE = 0.01  # The chance that any series gets a factor of 0 by accident.
# A pooled factor stays at 1 unless its squared distance from 1 exceeds so many times its variance.
_POOLED_VARIANCES = 3
# The least factors of the pool and of one series. Only a level that is always 0 goes lower.
_LEAST_POOLED, _LEAST_OF_A_SERIES = 0.02, 0.002
_BORROWED_ROWS = 5  # A series' noise is estimated as if it had so many rows of the pool's too.
_LEAST_VARIANCE = 1e-12  # Amounts without any noise must not divide by 0.
_LEAST_DIFFERENCE = 0.01  # A series' factors that are all nearer to the pool's are not stored.
_STORED_DECIMALS = 5
_WEEKDAYS = 7
_HIGHEST_POWER = 3  # Of a weekday. The lowest is 0, so that a weekday never reverses an effect.
_WEEKDAY_FALSE_ALARMS = 0.001  # The chance that noise alone gives a column powers.
_UNSEEN_LEVEL_ROWS = 1e-6  # A level without rows yields to its neighbours when they are ordered.


@dataclass(frozen=True)
class _Observations:
    """Known amounts, with the series, the block and each column's level of every one."""

    amounts: Array
    series: Array
    blocks: Array
    levels: list[Array]

    def only(self, kept: Array) -> Self:
        """Return the marked rows."""
        levels = [of_column[kept] for of_column in self.levels]
        return type(self)(self.amounts[kept], self.series[kept], self.blocks[kept], levels)

    def relative(self) -> Self:
        """Number the blocks from 0 and divide by their means, so that all series count alike."""
        blocks = (np.cumsum(np.bincount(self.blocks) > 0) - 1)[self.blocks]
        means = np.bincount(blocks, self.amounts) / np.bincount(blocks)
        return replace(self, amounts=_quotient(self.amounts, means[blocks]), blocks=blocks)

    def informative(self, levels: Array) -> Array:
        """Mark the rows of blocks that have several of these `levels`, and are not all 0.

        Any other block fits every factor, so it would only confirm the one that the fit began with.
        """
        means = np.bincount(self.blocks, levels) / np.bincount(self.blocks)
        varies = np.bincount(self.blocks, levels != means[self.blocks]) > 0
        return (varies & (np.bincount(self.blocks, self.amounts) > 0))[self.blocks]

    def usual_amounts(self, factors: Array) -> Array:
        """Return what each row's block would amount to with a factor of 1."""
        totals = np.bincount(self.blocks, self.amounts)
        return _quotient(totals, np.bincount(self.blocks, factors))[self.blocks]


def specs_with_effects(panel: Panel, cuts: Array) -> tuple[ForecastSpec, ForecastSpec]:
    """Return two specs: with the factors of the steps before each series' cut, and of all steps.

    A series validates from its cut on, so the first is for validation. The second is exported. Both
    give learners the same features.
    """
    earlier, final = _with_effects(panel, cuts), _with_effects(panel, panel.ends)

    def with_columns_of(spec: ForecastSpec, other: ForecastSpec) -> ForecastSpec:
        """Give the spec factors of 1 for the columns that only the other has factors for."""
        neutral = {name: [1.0] * len(factors) for name, factors in other.effects.items()}
        return spec.model_copy(update={"effects": neutral | spec.effects})

    return with_columns_of(earlier, final), with_columns_of(final, earlier)


def _with_effects(panel: Panel, ends: Array) -> ForecastSpec:
    """Return the panel's spec with the factors that its series show before their `ends`."""
    spec = panel.spec
    columns = [x for x in map(panel.schema.named, spec.known) if x.kind != "datetime"]
    if spec.monotone_by_slope:
        columns = [column for column in columns if column.name not in spec.monotone]
    places = panel.known_places(ends)
    if not columns or not len(places) or np.mean(panel.amounts[places] < 0) > _MOST_NEGATIVE:
        return spec.model_copy(update={"effects": {}, "series_effects": {}})

    levels, pools = [], []
    for column in columns:
        row_levels, level_count = levels_of(ARRAYS, column, panel.column(column.name)[places, None])
        levels.append(row_levels[:, 0])
        pools.append(np.ones(level_count))
    amounts = panel.amounts[places].clip(0)
    rows = _Observations(amounts, panel.series[places], _blocks(panel, places), levels)
    is_open = _zero_pooled_levels(rows, pools)
    rows, places = rows.only(is_open), places[is_open]
    _fit_pools(rows.relative(), pools)
    tables = [np.tile(pool, (len(panel.names), 1)) for pool in pools]
    if len(panel.names) > 1 and series_columns(panel.schema):
        _fit_series(rows.only(_zero_series_levels(rows, tables)).relative(), pools, tables)
    for column, levels_at, pool, table in zip(columns, rows.levels, pools, tables, strict=True):
        counts = np.bincount(levels_at, minlength=len(pool))
        if direction := spec.monotone.get(column.name):
            _put_in_order(pool, table, counts, direction)
        if spec.weekday_powers is not None:
            _normalise(pool, table, usual_level=int(counts.argmax()))

    effects, series_effects = {}, {}
    for column, pool, table in zip(columns, pools, tables, strict=True):
        differs = (np.abs(table - pool) > _LEAST_DIFFERENCE * pool).any(axis=1)
        if np.ptp(pool) or differs.any():
            effects[column.name] = pool.tolist()
        if differs.any():
            factors = table[differs].round(_STORED_DECIMALS).tolist()
            series_effects[column.name] = dict(zip(panel.names[differs], factors, strict=True))
    spec = spec.model_copy(update={"effects": effects, "series_effects": series_effects})
    if spec.weekday_powers is None or "weekday" not in spec.calendar:
        return spec

    weekdays = weekdays_of(ARRAYS, panel.column(spec.time_column)[places])
    weekday_powers = {
        column.name: powers.round(_STORED_DECIMALS).tolist()
        for column, powers in zip(columns, _weekday_powers(rows, tables, weekdays), strict=True)
        if column.name in effects and (powers != 1).any()
    }
    return spec.model_copy(update={"weekday_powers": weekday_powers})


def _put_in_order(pool: Array, table: Array, counts: Array, direction: int) -> None:
    """Make a numeric column's factors monotone in place, by isotonic regression.

    `counts` has the rows at each level, and `direction` is 1 for rising factors or -1 for falling
    ones. Level 0 is the missing value, which has no place in the order.
    """
    # A level at which every amount is 0 has no rows left, but is as sure as any.
    weights = np.where(pool > 0, counts + _UNSEEN_LEVEL_ROWS, counts.max())[1:]
    for factors in (pool, *table):
        if (direction * np.diff(factors[1:]) < 0).any():
            ordered = isotonic_regression(factors[1:], weights=weights, increasing=direction > 0)
            factors[1:] = ordered.x


def _normalise(pool: Array, table: Array, usual_level: int) -> None:
    """Scale one column's factors in place, so that they are 1 at its commonest level.

    A factor is then a lift over an ordinary step, which a weekday's power can strengthen. So is the
    factor of a series that is always 0 at that level, by the pool's measure.
    """
    pooled, by_series = pool[usual_level] or 1, table[:, [usual_level]]
    table /= np.where(by_series > 0, by_series, pooled)
    pool /= pooled


def _weekday_powers(rows: _Observations, tables: list[Array], weekdays: Array) -> list[Array]:
    """Return the power of each column's factors on each weekday, by quasi-Poisson regression.

    The blocks are split by weekday, so that a busy weekday is not taken for a stronger effect.
    A column's powers all stay 1 unless together they differ by more than chance (a Wald test).
    """
    factors = [table[rows.series, at] for table, at in zip(tables, rows.levels, strict=True)]
    is_open = np.all(np.array(factors) > 0, axis=0)
    blocks = np.unique((rows.blocks * _WEEKDAYS + weekdays)[is_open], return_inverse=True)[1]
    rows, weekdays = replace(rows.only(is_open), blocks=blocks).relative(), weekdays[is_open]
    logs = [np.log(of_column[is_open]) for of_column in factors]
    powers = [np.ones(_WEEKDAYS) for _ in logs]
    freedom = max(1, len(blocks) - blocks.max(initial=0) - 1)
    product = np.exp(np.sum(logs, axis=0))
    for log, power in zip(logs, powers, strict=True):
        fitted = power.copy()
        for _ in range(_ROUNDS):  # Newton's method.
            changed = product * np.exp(log * (fitted - 1)[weekdays])
            expected = rows.usual_amounts(changed) * changed
            misses = rows.amounts - expected
            means = _quotient(np.bincount(blocks, expected * log), np.bincount(blocks, expected))
            centred = log - means[blocks]
            information = np.bincount(weekdays, expected * centred**2, _WEEKDAYS)
            scores = np.bincount(weekdays, misses * centred, _WEEKDAYS)
            fitted += _quotient(scores, information * (information > _LEAST_VARIANCE))
            fitted = fitted.clip(0, _HIGHEST_POWER)
        noise = _quotient(misses**2, expected).sum() / freedom + _LEAST_VARIANCE
        squares = information * (fitted - 1) ** 2 / noise
        if squares.sum() > chdtri(_WEEKDAYS, _WEEKDAY_FALSE_ALARMS):
            power += (fitted - 1) * squares / (squares + 1)  # An unsure one stays nearer to 1.
            product *= np.exp(log * (power - 1)[weekdays])
    return powers


def _blocks(panel: Panel, places: Array) -> Array:
    """Name each place's block by the block's first place."""
    season = panel.spec.seasons[0]
    stretch = season * max(_CYCLES_PER_BLOCK, _FEWEST_STEPS_PER_BLOCK // season)
    offsets = (places - panel.starts[panel.series[places]]) % stretch
    return places - offsets + offsets % season


def _zero_pooled_levels(rows: _Observations, pools: list[Array]) -> Array:
    """Set the pooled factor to 0 for levels at which every amount is 0.

    Returns a mask of the rows at no such level. The commonest level is zeroed first. So if a shop
    is closed on Sundays and holidays, "closed" gets the 0, and "holiday" does not.
    """
    positive = rows.amounts > 0
    remaining = np.ones(len(positive), bool)
    while True:
        # The remaining rows at each level, counting only the levels that are never positive.
        counts = [
            np.bincount(levels[remaining], minlength=len(pool))
            * (np.bincount(levels, positive, len(pool)) == 0)
            for levels, pool in zip(rows.levels, pools, strict=True)
        ]
        column = int(np.argmax([of_column.max() for of_column in counts]))
        if counts[column].max() * positive.mean() < _FEWEST_ZEROS:
            return remaining
        level = counts[column].argmax()
        pools[column][level] = 0
        remaining &= rows.levels[column] != level


def _fit_pools(rows: _Observations, pools: list[Array]) -> None:
    """Fit the pooled factors in place. One that noise could explain stays at 1.

    Each factor's distance from 1 is shrunk by the non-negative garrote.
    """
    factors = np.ones(len(rows.amounts))
    # The degrees of freedom: the rows, less one for each block's mean.
    freedom = max(1, len(factors) - rows.blocks.max(initial=0) - 1)
    for _ in range(_ROUNDS):
        for levels, pool in zip(rows.levels, pools, strict=True):
            usual = rows.usual_amounts(factors)
            noise = np.sum((rows.amounts - usual * factors) ** 2) / freedom
            factors /= pool[levels]  # This leaves each row's product of the other columns' factors.
            expected = np.bincount(levels, usual * factors, len(pool))
            change = _quotient(np.bincount(levels, rows.amounts, len(pool)) - expected, expected)
            change *= np.maximum(0, 1 - _quotient(_POOLED_VARIANCES * noise, expected * change**2))
            pool[pool > 0] = np.maximum(1 + change, _LEAST_POOLED)[pool > 0]
            factors *= pool[levels]


def _zero_series_levels(rows: _Observations, tables: list[Array]) -> Array:
    """Set a series' factor to 0 for levels at which its amount is always 0.

    A level needs more zeros than the series' other rows could explain. Each round zeroes the
    commonest such level of each series. Returns a mask of the rows at no zeroed level.
    """
    count, sizes = len(tables[0]), [table.shape[1] for table in tables]
    # All columns' levels lie side by side, and `firsts` has where each column's begin.
    firsts, width = np.cumsum([0, *sizes[:-1]]), sum(sizes)
    is_zero = rows.amounts == 0

    def by_level(marked: Array) -> Array:
        """Count the marked rows, as `[series, the levels of all columns]`."""
        series, counts = rows.series[marked], []
        for levels, size in zip(rows.levels, sizes, strict=True):
            cells = series * size + levels[marked]
            counts.append(np.bincount(cells, minlength=count * size).reshape(count, size))
        return np.hstack(counts)

    never_positive = by_level(~is_zero) == 0
    remaining = np.ones(len(is_zero), bool)
    positives = np.bincount(rows.series[~is_zero], minlength=count)[:, None]
    is_zeroed = np.zeros((count, width), bool)
    while True:
        zeros = by_level(remaining & is_zero) * never_positive
        other_zeros = (
            np.bincount(rows.series[remaining & is_zero], minlength=count)[:, None] - zeros
        )
        chance_of_zero = (other_zeros + 0.5) / (other_zeros + positives + 1)  # Jeffreys' estimate.
        zeros *= (chance_of_zero**zeros < _FALSE_ZERO_CHANCE / is_zeroed.size) & (positives > 0)
        if not zeros.any():
            return remaining
        series = np.flatnonzero(zeros.any(axis=1))
        is_zeroed[series, zeros[series].argmax(axis=1)] = True
        for levels, table, first, size in zip(rows.levels, tables, firsts, sizes, strict=True):
            table[is_zeroed[:, first : first + size]] = 0
            remaining &= ~is_zeroed[rows.series, first + levels]


def _fit_series(rows: _Observations, pools: list[Array], tables: list[Array]) -> None:
    """Fit each series' factors in place. The `tables` start as copies of the `pools`."""
    factors = np.ones(len(rows.amounts))
    for levels, table in zip(rows.levels, tables, strict=True):
        factors *= table[rows.series, levels]
    # Each block spends one degree of freedom on its mean.
    free_shares = (1 - 1 / np.bincount(rows.blocks))[rows.blocks]
    informative_rows = [rows.informative(levels) for levels in rows.levels]
    for _ in range(_ROUNDS):
        for column, (pool, table) in enumerate(zip(pools, tables, strict=True)):
            used = informative_rows[column]
            cells = rows.series * len(pool) + rows.levels[column]  # Positions in the flat table.
            usual = rows.usual_amounts(factors)
            factors /= table.take(cells)
            freedom = np.bincount(rows.series[used], free_shares[used], len(table))
            expected = (usual * factors)[used]
            ratios, variances = _ratios(rows.amounts[used], expected, cells[used], pool, freedom)
            shrunk = np.maximum(_shrunk(ratios, variances, pool), _LEAST_OF_A_SERIES)
            table[table > 0] = shrunk[table > 0]
            factors *= table.take(cells)


def _ratios(
    amounts: Array, expected: Array, cells: Array, pool: Array, freedom: Array
) -> tuple[Array, Array]:
    """Return amounts over `expected` ones and the variance of that, both as `[series, levels]`.

    The variance is the larger of two estimates: from the series' noise at all levels
    (quasi-Poisson), and from its misses at this level. It is infinite where there are no rows.
    `cells` number each row's series and level, and `freedom` is each series' degrees of freedom.
    """
    shape = len(freedom), len(pool)

    def sums(terms: Array) -> Array:
        return np.bincount(cells, terms, shape[0] * shape[1]).reshape(shape)

    totals = sums(expected)
    ratios = _quotient(sums(amounts), totals)
    misses = sums((amounts - expected * ratios.take(cells)) ** 2)
    # Each level of a series after its first spends one degree of freedom.
    freedom = np.maximum(0, freedom - np.maximum(0, (totals > 0).sum(axis=1) - 1))
    pooled_noise = misses.sum() / freedom.sum() if freedom.any() else 1.0
    noise = (misses.sum(axis=1) + _BORROWED_ROWS * pooled_noise) / (freedom + _BORROWED_ROWS)
    variances = np.maximum(noise[:, None] * np.maximum(ratios, pool) * totals, misses)
    return ratios, np.where(totals > 0, _quotient(variances, totals**2) + _LEAST_VARIANCE, np.inf)


def _shrunk(ratios: Array, variances: Array, pool: Array) -> Array:
    """Shrink `[series, levels]` ratios towards the pool, by empirical Bayes.

    How much the series truly differ is DerSimonian and Laird's estimate, less two deviations of
    what chance gives. One odd series among thousands hardly moves that, so a ratio that lies many
    standard errors from the pool is also believed on its own.
    """
    squares, counts = (ratios - pool) ** 2, np.isfinite(variances).sum(axis=0)
    excess = (squares / variances).sum(axis=0) - counts - 2 * np.sqrt(2 * counts)
    spread = _quotient(np.maximum(0, excess), (1 / variances).sum(axis=0))
    outlying = 1 - OUTLYING_VARIANCES * variances / np.maximum(squares, _LEAST_VARIANCE)
    return pool + (ratios - pool) * np.maximum(spread / (spread + variances), outlying)


def _quotient(values: Array | float, divisors: Array) -> Array:
    """Divide, giving 0 where the divisor is 0."""
    return values / np.where(divisors > 0, divisors, np.inf)
