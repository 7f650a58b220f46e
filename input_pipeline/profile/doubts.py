"""Signs that a column's cells mean something other than what they were read as."""

import re

import numpy as np

from input_pipeline.cells.units import CLOCK
from input_pipeline.profile.sketches import Spread
from input_pipeline.profile.summary import Summary
from input_pipeline.schema import Column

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
    """A repeated run of nines, further from the other values than those reach."""
    for end in (spread.points[0], spread.points[-1]) if spread.count else ():
        others, text = spread.points[spread.points != end], f"{end:.15g}"
        is_nines = re.fullmatch(r"-?99+(\.9+)?", text) and len(others) > 1
        repeats = spread.weights[spread.points == end].sum()
        if is_nines and repeats > 1 and np.abs(others - end).min() > 2 * np.ptp(others):
            return text
    return None
