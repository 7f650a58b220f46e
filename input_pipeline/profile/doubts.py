"""Signs that a column's cells mean something other than what they were read as."""

import re

import numpy as np

from input_pipeline.cells.units import CLOCK
from input_pipeline.profile.summary import Summary
from input_pipeline.schema import Column
from input_pipeline.sketches import Spread

_FEW = 10  # With no more distinct cells, numbers in several units may well be names.


def doubts_of(column: Column, summary: Summary) -> list[str]:
    name, tallies, examples, found = column.name, summary.tallies, summary.examples, []
    if column.kind == "numeric" and (marker := _sentinel(summary.numbers[column.decimal == ","])):
        found.append(
            f"the column {name!r} holds {marker} again and again, far from its other values. If "
            f"that marks a missing value, pass --na_values {marker}."
        )
    if column.kind == "datetime" and tallies["far ahead"]:
        found.append(
            f"{tallies['far ahead']:,} two-digit year(s) of {name!r} are read as up to 2068, and "
            f"so lie far ahead, as in {examples['far ahead']}. If they are of the 1900s, write "
            "four digits."
        )
    if column.kind == "datetime" and tallies["month and day"] == summary.dates[0].count:
        found.append(
            f"in the column {name!r}, {examples['month and day']} is read as a month and a year. "
            "If it is a month and a day, write the year too."
        )
    if column.kind != "datetime" and 2 * tallies["unknown zone"] > tallies["not datetime"]:
        found.append(
            f"the column {name!r} is not read as times, since the zone of "
            f"{examples['unknown zone']} is unknown or ambiguous. Write an offset, such as +05:30."
        )
    if column.unit == CLOCK and 0 < tallies["without seconds"] < tallies[f"unit {CLOCK}"]:
        found.append(
            f"in the column {name!r}, {examples['without seconds']} is read as hours and minutes. "
            "If it is minutes and seconds, write 0: in front."
        )
    units = summary.units
    is_measured = 2 * sum(units.values()) > tallies["not numeric"] and len(units) > 1
    if column.kind not in ("numeric", "datetime") and is_measured and column.distinct > _FEW:
        first, second = (examples[f"unit {unit}"] for unit, _ in units.most_common(2))
        found.append(
            f"the column {name!r} is not read as numbers, since its units differ, as in {first} "
            f"and {second}. If they are amounts, write all in one unit."
        )
    return found


def _sentinel(spread: Spread) -> str | None:
    """A repeated run of nines, further from the other values than those reach, or alone below 0."""
    ends = {end: f"{end:.15g}" for end in spread.points[[0, -1]]} if spread.count else {}
    nines = [end for end, text in ends.items() if re.fullmatch(r"-?99+(\.9+)?", text)]
    others = spread.points[~np.isin(spread.points, nines)]
    for end in nines if len(others) > 1 else ():
        is_far = np.abs(others - end).min() > 2 * np.ptp(others) or end < 0 <= others[0]
        if is_far and spread.weights[spread.points == end].sum() > 1:
            return ends[end]
    return None
