"""Small databases with every kind of link, and short ways to derive their columns."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from input_pipeline.framings.related.candidates import with_candidates
from input_pipeline.framings.related.database import Database
from input_pipeline.framings.related.linking import Linker
from input_pipeline.framings.related.opening import rows_for_scoring
from input_pipeline.framings.related.options import MAIN_TABLE, RelatedOptions
from input_pipeline.framings.related.reading import TableDecoder
from input_pipeline.framings.related.sql import features_sql
from input_pipeline.framings.related.widening import with_dates
from input_pipeline.options import ColumnOptions, ReadOptions
from input_pipeline.profile.profiler import profile
from input_pipeline.reading.table import Table

START = pd.Timestamp("2024-01-01")
LINKS = {
    "orders": {"key": "customer_id", "time": "ordered_at"},
    "products": {"key": "product_id", "parent": "orders"},  # A lookup under events.
    "items": {"key": "order_id", "parent": "orders"},  # Aggregated twice.
    "refunds": {"key": "order_id", "parent": "orders", "time": "day"},  # Inherited.
    "reviews": {"key": "product_id", "parent": "orders", "time": "at"},  # Many to many.
    "homes": {"key": "owner", "parent_key": "customer_id"},
    "sales": {"key": "town", "parent": "homes", "time": "day"},  # Events under a lookup.
    "cards": {"key": "customer_id", "timeless": True},
}
HOSTILE = """it's "new"; DROP TABLE main; --\n"""


def database(seed, customers=12):
    """Return the tables of `LINKS`, with gaps, ties, and a few huge amounts."""
    random = np.random.default_rng(seed)

    def hours(count):  # On a coarse grid, so that many times are equal.
        return START + pd.to_timedelta(6 * random.integers(0, 160, count), "h")

    def days(count):
        return hours(count).strftime("%Y-%m-%d")

    def with_gaps(values):
        return pd.Series(values).mask(random.random(len(values)) < 0.15)

    def ids(count, most):
        return random.integers(1, most + 1, count)

    count = 8 * customers
    amounts = np.where(random.random(count) < 0.04, 1e15, random.normal(50, 20, count).round(2))
    ordered_at = hours(count)
    tables = {
        MAIN_TABLE: {
            "customer_id": ids(2 * customers, customers + 2),
            "date": hours(2 * customers),
        },
        "orders": {
            "order_id": np.arange(1, count + 1),
            "customer_id": ids(count, customers),
            "product_id": with_gaps(ids(count, 7)),
            "ordered_at": with_gaps(ordered_at),
            "sent_at": with_gaps(ordered_at + pd.to_timedelta(ids(count, 200), "h")),
            "amount": with_gaps(amounts),
            HOSTILE.strip(): with_gaps(random.choice(["web", "shop", HOSTILE.strip()], count)),
        },
        "products": {
            "product_id": np.arange(1, 7),
            "price": 1e9 + random.random(6).round(3),
            "group": random.permutation(["toys", "tools"] * 3),
        },
        "items": {"order_id": ids(2 * count, count), "pieces": ids(2 * count, 9)},
        "refunds": {"order_id": ids(30, count), "day": days(30), "paid": ids(30, 90)},
        "reviews": {"product_id": ids(40, 7), "at": hours(40), "stars": ids(40, 5)},
        "homes": {
            "owner": np.arange(2, customers + 1),
            "town": random.choice(["Oslo", "Bergen", "Bodø"], customers - 1),
            "built": days(customers - 1),
        },
        "sales": {"town": random.choice(["Oslo", "Bodø"], 30), "day": days(30), "m2": ids(30, 99)},
        "cards": {"customer_id": ids(20, customers), "expires": days(20), "limit": ids(20, 9)},
    }
    return {name: pd.DataFrame(columns) for name, columns in tables.items()}


def related(tables, links=LINKS):
    """Return the keyword `related` for training."""
    return {name: {"data": tables[name], **link} for name, link in links.items()}


def all_candidates(tables, links=LINKS, time_column="date", **reading):
    """Link the tables as training does, and return a spec with all the candidate columns."""
    options, given = (
        ReadOptions(**reading),
        RelatedOptions.parse({"related": related(tables, links)}),
    )
    main = Table(tables[MAIN_TABLE], options)
    schema = profile(main, options, ColumnOptions(time_column=time_column)).schema
    linker = Linker(given.related, main, schema, options, time_column)
    return with_candidates(linker.spec, linker.rows, options, main.names, np.inf, only_basic=False)


def derived(spec, tables, **reading):
    """Return the main table's derived columns, as a command that scores computes them."""
    options = ReadOptions(**reading)
    given = RelatedOptions.parse({"related": {x: tables[x] for x in spec.related_names}})
    database = Database(spec, rows_for_scoring(spec, given.related, options), options)
    main_rows = TableDecoder(spec, MAIN_TABLE).main_rows(Table(tables[MAIN_TABLE], options))
    return with_dates(pa.concat_tables(database.derived_columns(main_rows)), spec).to_pandas()


def derived_by_sql(spec, tables, sql=None):
    with duckdb.connect(config={"threads": 1}) as connection:
        for name, frame in tables.items():
            connection.register(name, pa.Table.from_pandas(frame, preserve_index=False))
        return connection.execute(sql or features_sql(spec)).df()


def assert_same(actual, expected):
    """Compare two frames of derived columns, whatever their types for numbers and gaps."""
    assert len(actual) == len(expected)
    for name, wanted in expected.items():
        for row, (got, value) in enumerate(zip(actual[name], wanted, strict=True)):
            if pd.isna(got) or pd.isna(value):
                is_same = pd.isna(got) and pd.isna(value)
            elif isinstance(value, str | pd.Timestamp):
                is_same = type(value)(got) == value
            else:
                is_same = np.isclose(got, value, rtol=1e-8, atol=2e-6)
            assert is_same, (name, row, got, value)


def churn(customers=400, seed=0):
    """Return a shop whose customers leave unless they have bought a toy in the last 30 days."""
    random = np.random.default_rng(seed)
    count = 8 * customers
    main = pd.DataFrame({"customer_id": np.arange(customers) + 1000 * seed})
    main["date"] = START + pd.to_timedelta(random.integers(60, 120, customers), "D")
    orders = pd.DataFrame(
        {
            "customer_id": random.choice(main.customer_id[5:], count),
            "ordered_at": START + pd.to_timedelta(random.integers(0, 150 * 24, count), "h"),
            "product_id": random.integers(1, 5, count),
            "amount": random.gamma(2, 20, count).round(2),
            "noise": random.normal(size=count).round(3),
        }
    )
    products = pd.DataFrame({"product_id": [1, 2, 3, 4], "group": ["toys", "tools"] * 2})
    homes = pd.DataFrame(
        {"customer_id": main.customer_id, "rooms": random.integers(1, 6, customers)}
    )
    pairs = main.merge(orders[orders.product_id % 2 == 1])
    age = (pairs.date - pairs.ordered_at).dt.total_seconds() / 86400
    stays = main.customer_id.isin(pairs.customer_id[(age > 0) & (age <= 30)])
    main["y"] = np.where(stays, "no", "yes")
    return {MAIN_TABLE: main, "orders": orders, "products": products, "homes": homes}


CHURN_LINKS = {
    "orders": LINKS["orders"],
    "products": LINKS["products"],
    "homes": {"key": "customer_id"},
}
