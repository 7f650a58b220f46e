"""Grouping rows by a column, and the distance between two spreads of one."""

import numpy as np
import pytest

from input_pipeline.column import LARGEST_VOCABULARY, Column
from input_pipeline.drift.distributions import NumberDistribution, distribution_of
from input_pipeline.segments import Segments, members
from input_pipeline.values import category_keys

RISK = 0.001


def sizes(kind, values):
    values = np.array(values, np.float64)
    segments = Segments.of_values(Column(name="x", kind=kind), values, 10)
    return {segments.names[x]: len(rows) for x, rows in members(segments(values)).items()}


def seconds(*dates):
    return np.array(dates, "datetime64[s]").astype(np.float64)


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("numeric", [1, 2.5, 1, np.nan], {"1": 2, "2.5": 1, "(missing)": 1}),
        ("numeric", [1 / 3, 0.33334444444, 2 / 3], {"0.33333": 1, "0.33334": 1, "0.66667": 1}),
        ("numeric", [np.nan], {"(missing)": 1}),
        (
            "numeric",
            range(1, 101),
            {"[1, 20)": 19, "[20, 40)": 20, "[40, 60)": 20, "[60, 80)": 20, "[80, 100]": 21},
        ),
        ("numeric", [0] * 90 + [*range(5, 25)], {"[0, 5)": 90, "[5, 24]": 20}),
        ("datetime", seconds("2024-01-31", "2024-04-01"), {"2024-01": 1, "2024-04": 1}),
        ("datetime", seconds("1969-12-31T23:59", "1970-01-03"), {"1969-12-31": 1, "1970-01-03": 1}),
        ("datetime", seconds("2001-05-05", "2024-01-01"), {"2001": 1, "2024": 1}),
    ],
)
def test_numbers_go_by_quantile_and_dates_by_period(kind, values, expected):
    assert sizes(kind, values) == expected


def test_categories_beyond_the_most_are_pooled_under_a_name_of_their_own():
    column = Column(name="x", kind="categorical")
    segments = Segments.of_categories(column, ["b", "", "(other)", "c"], 2)
    places = segments(category_keys(column, ["b", "(other)", "c", ""]))
    assert [segments.names[x] for x in places] == ["b", "(other)", "((other))", "(missing)"]


def shift(distribution, values):
    return distribution.shift(distribution.counts(values), RISK)


def test_the_distance_is_the_share_of_rows_that_moved():
    uniform = NumberDistribution(np.linspace(0, 100, 101), 10_000)
    moved = shift(uniform, np.arange(0.5, 100, 0.1) + 25)
    assert (moved.distance, moved.drifted) == (pytest.approx(0.25, abs=0.01), True)
    assert not shift(uniform, np.array([99.0] * 3)).drifted  # Three rows may be luck.
    usual = NumberDistribution(np.array([0.15] * 9 + [0.2]), 10_000)
    assert shift(usual, np.full(1000, 0.15, np.float32).astype(np.float64)).distance < 0.12
    gaps = shift(uniform, np.r_[np.arange(0.5, 100, 0.25), [np.nan] * 400])
    assert (gaps.drifted, gaps.change) == (True, "missing: 0% then, 50% now")

    column = Column(name="x", kind="categorical", vocabulary=["a", "b"], counts=[700, 300])
    found = shift(distribution_of(column, 1000), category_keys(column, list("aabbc") * 100))
    assert (found.distance, found.change) == (pytest.approx(0.3), "'a': 70% then, 40% now")


DRAWS = {
    "normal": lambda random, rows: random.normal(size=rows),
    "mostly zero": lambda random, rows: random.poisson(0.1, rows) * 1.0,
    "mostly missing": lambda random, rows: np.where(random.random(rows) < 0.9, np.nan, 1),
    "few categories": lambda random, rows: random.integers(5, size=rows),
    "a long tail": lambda random, rows: random.zipf(1.3, rows),
    "more categories than are kept": lambda random, rows: random.integers(30_000, size=rows),
}


@pytest.mark.parametrize("training_rows", [50, 2000, 100_000])
@pytest.mark.parametrize("name", DRAWS)
def test_new_rows_of_the_same_kind_never_drift(name, training_rows):
    random = np.random.default_rng(0)
    known = DRAWS[name](random, training_rows)
    if is_number := known.dtype.kind == "f":
        present = known[~np.isnan(known)]
        quantiles = np.quantile(present, np.linspace(0, 1, 513), method="nearest").tolist()
        column = Column(
            name="x", kind="numeric", quantiles=quantiles, missing=len(known) - len(present)
        )
    else:
        values, counts = np.unique(known, return_counts=True)
        order = np.argsort(-counts, kind="stable")[:LARGEST_VOCABULARY]
        found = {"vocabulary": values[order].astype(str).tolist(), "counts": counts[order].tolist()}
        column = Column(name="x", kind="categorical", distinct=len(values), **found)
    distribution = distribution_of(column, training_rows)
    for rows in (1, 5, 30, 200, 1000, 50_000):
        values = DRAWS[name](random, rows)
        values = values if is_number else category_keys(column, values.astype(str).tolist())
        assert not shift(distribution, values).drifted, rows
