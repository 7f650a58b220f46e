"""The derived columns have the right values, and never depend on the future."""

from typing import get_args

import numpy as np
import pandas as pd
import pytest
from distributed import get_task_stream

from input_pipeline.framings.related.segment_tree import SUM
from input_pipeline.framings.related.spec import Statistic
from tests.related.row_by_row import expected_columns
from tests.related.shop import (
    LINKS,
    START,
    all_candidates,
    assert_same,
    database,
    derived,
    derived_by_sql,
)

ORDERS = {"orders": {"key": "id", "time": "at"}}


@pytest.fixture(scope="module")
def spec():
    return all_candidates(database(0))


def test_the_shop_has_every_statistic_and_use(spec):
    assert {x.statistic for x in spec.derived} == set(get_args(Statistic))
    assert {table.name: (table.use, spec.host(table)) for table in spec.tables} == {
        "orders": ("aggregated", "main"),
        "products": ("joined", "orders"),
        "items": ("aggregated", "orders"),
        "refunds": ("inherited", "main"),
        "reviews": ("aggregated", "orders"),
        "homes": ("joined", "main"),
        "sales": ("aggregated", "main"),
        "cards": ("aggregated", "main"),
    }
    assert {
        "orders: mean amount, last 7 days",
        "orders: share of (products: group) = toys",
        "orders: mean (items: count)",
        "orders: days since last",
        "homes: days since built",
    } <= set(spec.added_columns)


@pytest.mark.parametrize("seed", range(3))
def test_the_columns_and_their_sql_equal_a_row_by_row_computation(spec, seed):
    tables = database(seed)
    expected = expected_columns(spec, tables)
    assert_same(derived(spec, tables), expected)
    assert_same(derived_by_sql(spec, tables), expected)


@pytest.mark.parametrize("seed", range(3))
def test_rows_at_or_after_a_time_and_the_order_of_rows_change_nothing(spec, seed):
    tables, more = database(seed), database(seed + 10)
    now = START + pd.Timedelta(days=10 + 5 * seed, hours=6)
    tables["main"]["date"] = now
    before = derived(spec, tables)
    more["orders"]["order_id"] += 1000
    for name, link in LINKS.items():
        if time := link.get("time"):
            is_date = not pd.api.types.is_datetime64_any_dtype(more[name][time])
            later = more[name][pd.to_datetime(more[name][time]) >= now]
            at_that_time = more[name].assign(**{time: str(now.date()) if is_date else now})
            tables[name] = pd.concat([tables[name], later, at_that_time.drop(later.index)])
        tables[name] = tables[name].sample(frac=1, random_state=seed)
    assert_same(derived(spec, tables), before)
    tables["main"]["date"] = now + pd.Timedelta(seconds=1)
    assert (derived(spec, tables)["orders: count"] > before["orders: count"]).any()


def test_tables_on_disk_and_on_a_cluster_give_the_same_columns(cluster):
    tables, links = database(1, 60), {name: LINKS[name] for name in ("orders", "refunds", "homes")}
    spec = all_candidates(tables, links)
    whole = derived(spec, tables)
    assert_same(derived(spec, tables, block_size=20_000), whole)
    client = cluster[0]
    with get_task_stream(client) as tasks:
        on_workers = derived(
            spec, tables, block_size=40_000, dask_scheduler=client.scheduler.address
        )
    assert_same(on_workers, whole)
    assert len({task["worker"] for task in tasks.data}) == 2


def test_ranges_are_summed_on_paper():
    values = np.array([1e17, 1, 2, np.nan, 4])
    counts, sums = SUM.of_ranges(
        values[:, None], values, np.array([1, 2, 3, 4]), np.array([5, 3, 4, 4])
    )
    assert (counts[:, 0].tolist(), sums[:, 0].tolist()) == ([3, 1, 0, 0], [7, 2, 0, 0])


def counts(main_keys, keys, main_time="2024-03-02", times="2024-03-01"):
    """Count each main row's orders, in a model of these very tables. SQL must agree."""
    tables = {
        "main": pd.DataFrame({"id": main_keys, "date": main_time}),
        "orders": pd.DataFrame({"id": keys, "at": times}),
    }
    spec = all_candidates(tables, ORDERS)
    result = derived(spec, tables)["orders: count"].tolist()
    assert derived_by_sql(spec, tables)["orders: count"].tolist() == result
    return result


@pytest.mark.parametrize(
    ("main_keys", "keys", "expected"),
    [
        ([7, 8], [7.0, 7.0, np.nan], [2, 0]),
        (["7", "8"], [7, 7, 8], [2, 1]),
        ([7, 8], ["7.0", " 7", "007", "8.5"], [3, 0]),
        (["7", "007"], ["7", "007", "007"], [1, 2]),
        ([12345678901234, 100000], [12345678901234.0, 1e5], [1, 1]),
        ([100000, 12], ["1e+05", "12e0"], [1, 0]),
        ([2**60, 2**60 + 1], [str(2**60)] * 2, [2, 0]),
        ([1, 1000, 1001], ["1,000", "1,001"], [0, 1, 1]),
        (["a", "A", "NA"], ["a", "NA"], [1, 0, 1]),
        (["a", None, ""], ["a", None, ""], [1, 0, 0]),
    ],
)
def test_keys_match_as_users_mean_them(main_keys, keys, expected):
    assert counts(main_keys, keys) == expected


@pytest.mark.parametrize(
    ("main_time", "time", "is_seen"),
    [
        ("2024-03-01 10:00", "2024-03-01 09:59:59", True),
        ("2024-03-01 10:00", "2024-03-01 10:00", False),
        ("2024-03-01 23:59:59", "2024-03-01", False),
        ("2024-03-01 23:59:59", pd.Timestamp("2024-03-01"), False),
        ("2024-03-01 23:59:59", pd.Timestamp("2024-03-01").date(), False),
        ("2024-03-02", "2024-03-01", True),
        ("2024-03-01", "2024-03-01 00:00:01", False),
        ("2024-03-01T10:00:00+01:00", "2024-03-01T09:30:00Z", False),
        ("2024-03-01T10:00:00-01:00", "2024-03-01T10:30:00Z", True),
        # Without a zone, a time could be anywhere.
        ("2024-03-01T10:00:00Z", "2024-03-01 02:00", False),
        ("2024-03-01 10:00", "2024-03-01T02:00:00Z", False),
        ("2024-03-02T10:00:00Z", "2024-03-01", False),
        ("2024-03-02T10:00:00Z", "2024-03-01 02:00", True),
        (2021, 2020, True),
        (2021, 2021, False),
    ],
)
def test_a_row_is_seen_only_if_it_is_surely_earlier(main_time, time, is_seen):
    assert counts([1], [1], main_time, [time]) == [is_seen]


def test_a_date_among_times_counts_as_its_days_end_and_a_midnight_does_not():
    times = ["2024-03-01", "2024-03-01 00:00", "2024-02-28 09:15"]
    assert counts([1, 2], [1, 2, 3], "2024-03-01 10:00", times) == [0, 1]


@pytest.mark.parametrize("period", ["2024-06", "Jun 2024", "2024-Q2", "2024H1", "2024-W26"])
def test_a_period_counts_from_its_end(period):
    main = pd.DataFrame({"id": 1, "date": ["2024-06-30 23:00", "2024-07-01 00:00"]})
    tables = {"main": main, "orders": pd.DataFrame({"id": [1], "at": period})}
    assert derived(all_candidates(tables, ORDERS), tables)["orders: count"].tolist() == [0, 1]


def test_one_time_of_day_among_midnights_leaves_them_dates():
    times = [*pd.date_range("2024-03-01", periods=15), pd.Timestamp("2024-01-01 09:30")]
    assert counts([1], 1, "2024-03-15 23:00", times) == [15]


def test_a_cell_whose_zone_differs_from_its_columns_gets_the_margin():
    zoned = ["2024-03-15T08:00:00Z", "2024-03-15T07:00:00Z"]
    assert counts([1], [1, 2, 2], "2024-03-15T10:00:00Z", ["2024-03-15 09:00", *zoned]) == [0]
    assert counts([1, 2, 2], [1], ["2024-03-15 10:00", *zoned], zoned[:1]) == [0, 0, 0]


def test_midnights_among_timestamps_are_dates_only_where_they_stand_out():
    hourly = pd.date_range("2024-03-01", periods=96, freq="h")
    assert counts([1], 1, "2024-03-01 00:30", hourly) == [1]
    some_dates = (hourly + pd.to_timedelta(range(1, 97), "s")).union(hourly[::24])
    assert counts([1], 1, "2024-03-01 00:00:01", some_dates) == [0]


def test_a_row_without_related_rows_has_counts_of_0_and_gaps(spec):
    tables = database(0)
    tables |= {name: tables[name][:0] for name in LINKS}
    columns = derived(spec, tables)
    are_counts = [x.statistic in ("count", "distinct") for x in spec.derived_for("main")]
    assert (columns.loc[:, are_counts] == 0).all(axis=None)
    assert columns.loc[:, np.logical_not(are_counts)].isna().all(axis=None)


def test_a_date_is_a_key_however_each_table_writes_it():
    main = pd.DataFrame({"date": pd.date_range("2024-01-12", periods=3)})
    tables = {
        "main": main,
        "weather": pd.DataFrame({"day": ["14/01/2024", "13/01/2024"], "rain": [5, 7]}),
    }
    spec = all_candidates(tables, {"weather": {"key": "day", "parent_key": "date"}})
    assert derived(spec, tables)["weather: rain"].fillna(0).tolist() == [0, 7, 5]


def test_lookbacks_follow_each_tables_pace():
    def lookbacks(frequency):
        times = pd.date_range("2000-01-01 08:00", periods=200, freq=frequency)
        tables = {"main": pd.DataFrame({"id": [1], "date": times[-1]})}
        tables["orders"] = pd.DataFrame({"id": 1, "at": times})
        return [x.name for x in all_candidates(tables, ORDERS).derived if x.lookback]

    assert lookbacks("min")[0] == "orders: count, last minute"
    assert lookbacks("min")[-1] == "orders: count, last hour"
    assert lookbacks("W")[0] == "orders: count, last 14 days"
    assert lookbacks("W")[-1] == "orders: count, last 730 days"
