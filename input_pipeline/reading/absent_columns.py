"""Advice for a file that lacks a column: one that a flag names, or one that a model needs.

A flag's name may have been mistyped, so its advice is to choose among the file's columns. A model's
names are fixed, so its advice is to change the file.
"""

from collections.abc import Sequence

from input_pipeline.reading.expected import Expected
from input_pipeline.reading.wide_layout import period_columns
from utils.errors import listing, nearest_name, suggestion

# If a greater share of its names are numbers, a header looks like data.
_NUMERIC_NAMES_SHARE = 0.25
_MAX_RENAMES_SOUGHT = 8  # As many as the message names.


def advice_for_flag(name: str, present: Sequence[str]) -> str:
    """Return the likely fix for a flag's column that is not among those `present`."""
    return _advice_on_layout(name, present) or suggestion(name, present)


def advice_for_model(absent: Sequence[str], present: Sequence[str], expected: Expected) -> str:
    """Return the fixes for a file that has the `present` columns, and lacks some of a model's.

    Only a column that the model does not know can be an absent one under another name.
    """
    known = set(expected.names)
    candidates = [name for name in present if name not in known]
    # A file with mostly the model's names is laid out as training's was.
    if 2 * len(candidates) > len(present) and (advice := _advice_on_layout(absent[0], candidates)):
        return advice
    sentences = []
    for name in absent[:_MAX_RENAMES_SOUGHT]:
        if near := nearest_name(name, candidates):
            candidates.remove(near)
            sentences.append(f"If {near!r} is the same column as {name!r}, rename it.")
    required = [name for name in absent if name in expected.required]
    optional = [name for name in absent if name not in required]
    add = "Otherwise add" if sentences else "Add"
    if required:
        sentences.append(f"{add} {_named(required, absent)} with each row's value.")
        add = "Add"
    if optional:
        # Only the validation and test files of `train` have that flag.
        other_fix = "pass --union_columns True, " if expected.union is False else ""
        sentences.append(
            f"{add} {_named(optional, absent)} with blank cells where the values are unknown, "
            f"{other_fix}or train again without {_pronoun(optional)}, using --to_drop."
        )
    return " ".join(sentences)


def _named(names: Sequence[str], absent: Sequence[str]) -> str:
    """List some of the `absent` columns. A pronoun stands for all of them."""
    return _pronoun(names) if len(names) == len(absent) else listing(names)


def _pronoun(names: Sequence[str]) -> str:
    return "it" if len(names) == 1 else "them"


def _advice_on_layout(name: str, present: Sequence[str]) -> str | None:
    """Return a fix if the `present` names show that a table is wide, or that it has no header."""
    periods = period_columns([*present, name])
    if periods and name not in periods:  # Else the table is meant to be wide, and lacks one period.
        return (
            f"It has a column for each period, from {periods[0]!r} to {periods[-1]!r}. Reshape "
            "this wide layout into a row for each series and period, with one column of times and "
            "one of values, as pandas.melt does."
        )
    numbers = sum(cell.lstrip("-").replace(".", "").isdigit() for cell in present)
    if numbers > _NUMERIC_NAMES_SHARE * len(present):
        return "Its first row looks like data: if it has no header, pass --column_names."
    return None
