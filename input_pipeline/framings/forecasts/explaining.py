"""`tabkiln explain` for a forecast: its level and trend, its season, and each known column's part.

A known column is one whose values are known for the steps ahead, and the *plan* is those values.
The export forecasts again with some of these columns at their series' usual values, and Shapley
values share out the difference. The forecast with all at their usual values is then split into a
baseline, which is its level with its trend, and a season. Only the outputs of the export (the saved
model) are used, so any export can be explained. A *contributor* is one known column, or the two
columns of `--holidays` together.

`inputs` are those of the export's `json` signature: for each column, by its alias (its name as an
input), an array of `[series, context + horizon]` with the past steps and then the steps ahead.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations

import numpy as np

from input_pipeline.framings.forecasts.decomposition import level_and_trend
from input_pipeline.framings.forecasts.public_holidays import NO_HOLIDAY
from input_pipeline.framings.forecasts.spec import spec_of
from input_pipeline.framings.forecasts.usual_values import UsualValues
from input_pipeline.schema import Schema
from utils.arrays import Array, Arrays

_SEASON, _HOLIDAYS = "season", "holidays"
# Shapley values are exact up to so many contributors, which takes 2 ** 5 forecasts. Beyond that,
# they are the mean over some random orders, each of which is also taken in reverse.
_MOST_EXACT_CONTRIBUTORS, _RANDOM_ORDERS = 5, 8


def contributors(schema: Schema) -> dict[str, list[str]]:
    """Return the known columns that make up each contribution, by the contribution's name."""
    spec = spec_of(schema)
    taken = [_SEASON, _HOLIDAYS] if spec.holidays else [_SEASON]
    groups = {}
    for name in spec.planned:
        # `contribution_season` is taken, so a column `season` gets `contribution_season_column`.
        title = name
        while title in taken or (title != name and title in spec.planned):
            title += "_column"
        groups[title] = [name]
    if spec.holidays:
        groups[_HOLIDAYS] = spec.calendar_columns
    return groups


@dataclass(frozen=True)
class StepExplainer:
    """Gives the columns of `explain` for a batch of series, with a row for each series and step.

    `score` is the forecast. It is the sum of `baseline` and of every `contribution_` column.

    Attributes:
        schema: Describes the export's columns, and holds the forecast's settings.
        predict: Runs the export on some inputs, and returns the `[series, horizon]` means.
    """

    schema: Schema
    predict: Callable[[Arrays], Array]

    def __call__(self, inputs: Arrays) -> Arrays:
        spec, groups = spec_of(self.schema), contributors(self.schema)
        amounts = self._past(inputs, self.schema.past_target[0].name)
        usual = {
            name: UsualValues(self.schema.named(name), self._past(inputs, name), amounts)
            for name in spec.known
        }
        # No holiday is the usual value even where most steps hold one or lie next to one, as months
        # do.
        for name in spec.calendar_columns:
            usual[name].values[:] = NO_HOLIDAY

        @lru_cache(maxsize=2**_MOST_EXACT_CONTRIBUTORS)
        def forecast(planned: frozenset[str]) -> Array:
            """Forecast with these contributors as planned, and the others at their usual values."""
            changed = dict(inputs)
            for contributor in groups.keys() - planned:
                for name in groups[contributor]:
                    cells = changed[self._alias(name)] = inputs[self._alias(name)].copy()
                    cells[:, spec.context :] = usual[name].values
            return self.predict(changed)

        score, ordinary = forecast(frozenset(groups)), forecast(frozenset())
        # Past promotions and closed days would pass for a part of the season.
        for of_column in usual.values():
            amounts = np.where(of_column.is_unusual, np.nan, amounts)
        baseline = level_and_trend(amounts, ordinary, spec.seasons)
        contributions = {_SEASON: ordinary - baseline} | _shapley_values(list(groups), forecast)
        columns = {"baseline": baseline, "score": score}
        columns |= {f"contribution_{name}": part for name, part in contributions.items()}
        return {name: by_series.ravel() for name, by_series in columns.items()}

    def _alias(self, name: str) -> str:
        return str(self.schema.named(name).alias)

    def _past(self, inputs: Arrays, name: str) -> Array:
        """Return a column's `[series, context]` past steps."""
        return inputs[self._alias(name)][:, : spec_of(self.schema).context]


def _shapley_values(names: list[str], forecast: Callable[[frozenset[str]], Array]) -> Arrays:
    """Return how much each contributor adds to the forecast, averaged over orders of adding them.

    `forecast` takes the names of those that have been added. In every order, the credits add up to
    the forecast with all of them less that with none.
    """
    if len(names) <= _MOST_EXACT_CONTRIBUTORS:
        orders = [list(order) for order in permutations(names)]
    else:
        random = np.random.default_rng(0)
        orders = [random.permutation(names).tolist() for _ in range(_RANDOM_ORDERS)]
        orders += [order[::-1] for order in orders]
    with_none = forecast(frozenset())
    totals = {name: np.zeros_like(with_none) for name in names}
    for order in orders:
        before = with_none
        for count, name in enumerate(order, start=1):
            after = forecast(frozenset(order[:count]))
            totals[name] += after - before
            before = after
    return {name: total / len(orders) for name, total in totals.items()}
