"""The derived columns of `shop.database`, worked out one row at a time with exact fractions."""

import statistics
from fractions import Fraction
from functools import cache

import pandas as pd

from input_pipeline.framings.related.options import MAIN_TABLE

DAY = 86400


def seconds(cell):
    return Fraction(pd.Timestamp(cell).value, 10**9)


def expected_columns(spec, tables):
    """Return the main table's derived columns."""
    records = {
        name: [{x: y for x, y in row.items() if not pd.isna(y)} for row in frame.to_dict("records")]
        for name, frame in tables.items()
    }

    def time_of(table, row):
        """When a row became known. One with only a date did so at that day's end."""
        cell = row.get(table.time)
        return cell and seconds(cell) + (DAY - Fraction(1, 10**6)) * isinstance(cell, str)

    def linked(table, host_row):
        """Return the table's rows for a row of its host, each with the time it became known."""
        parents = [(host_row, None)]
        if table.parent != spec.host(table):
            parents = linked(spec.table(table.parent), host_row)
        pairs = []
        for parent, parent_time in parents:
            for row in rows_by_key(table.name).get(parent.get(table.parent_key), []):
                if not table.time:
                    pairs.append((row, None))
                elif time := time_of(table, row):
                    pairs.append((row, max(time, parent_time or time)))
        return pairs

    @cache
    def rows_by_key(name):
        table, by_key = spec.table(name), {}
        for row in records[name]:
            time = time_of(table, row) if table.time else None
            if time or not table.time:
                by_key.setdefault(row[table.key], []).append(row | derive(name, row, time))
        return by_key

    def derive(host, row, time):
        values = {}
        for table in spec.guests(host):
            pairs = linked(table, row)
            values |= {x.name: value_of(x, pairs, time) for x in spec.derived_from(table)}
        return {name: value for name, value in values.items() if value is not None}

    main = [derive(MAIN_TABLE, row, seconds(row["date"])) for row in records[MAIN_TABLE]]
    return pd.DataFrame(main, columns=spec.added_columns)


def value_of(column, pairs, now):
    """Compute one derived column from a host row's related rows, and the time `now`."""
    name, statistic, category = column.column, column.statistic, column.category
    if statistic in ("value", "age"):
        value = pairs[0][0].get(name) if pairs else None
        if value is None or statistic == "value":
            return value and pd.Timestamp(value) if column.kind == "datetime" else value
        return float(now - seconds(value)) / DAY
    pairs = [(row, time) for row, time in pairs if time is None or time < now]
    if column.lookback:
        pairs = [(row, time) for row, time in pairs if time >= now - int(column.lookback)]
    if column.latest:
        latest = max((time for _, time in pairs), default=None)
        pairs = [(row, time) for row, time in pairs if time == latest]
    if category:
        having = [(row, time) for row, time in pairs if row.get(category.column) == category.value]
        if statistic == "share":
            return len(having) / len(pairs) if pairs else None
        pairs = having
    pairs = [(row[name] if name else time, time) for row, time in pairs if not name or name in row]
    if statistic in ("since_first", "since_last", "delay") and name:
        # A second date may have been filled in later, so it counts 38 hours after it has passed.
        dates = [(seconds(cell), time) for cell, time in pairs]
        pairs = [(date, time) for date, time in dates if time is None or date + 38 * 3600 < now]
    values = [value for value, _ in pairs]
    if statistic in ("count", "distinct"):
        return len(set(values) if statistic == "distinct" else values)
    if not values:
        return None
    if statistic in ("min", "max"):
        return min(values) if statistic == "min" else max(values)
    if statistic in ("since_first", "since_last"):
        return float(now - (min(values) if statistic == "since_first" else max(values))) / DAY
    if statistic == "delay":
        return float(statistics.mean(date - time for date, time in pairs)) / DAY
    values = list(map(Fraction, values))
    if statistic != "trend":
        functions = {"sum": sum, "mean": statistics.mean, "std": statistics.pstdev}
        return float(functions[statistic](values))
    middle = statistics.mean(time for _, time in pairs)
    steps = [time - middle for _, time in pairs]
    spread = sum(step * step for step in steps)
    products = (value * step for value, step in zip(values, steps, strict=True))
    return float(DAY * sum(products) / spread) if spread else None
