"""Names for derived columns that a person can read, such as `orders: mean amount, last 28 days`."""

from collections.abc import Iterable, Sequence

from input_pipeline.cells.dates import DAY
from input_pipeline.framings.related.spec import Category, DerivedColumn, RelatedSpec
from input_pipeline.framings.related.times import time_unit

_UNITS = {"day": DAY, "hour": 3600, "minute": 60, "second": 1}
_LONGEST_CATEGORY = 40  # In characters.


def named(
    derived: Sequence[DerivedColumn], spec: RelatedSpec, taken: Iterable[str]
) -> list[DerivedColumn]:
    """Name the columns. A name that is `taken`, in any case, gets a number after it."""
    taken = {name.casefold() for name in taken}
    columns = []
    for column in derived:
        name = plain = f"{column.table}: {_description(column, spec)}"
        copy = 1
        while name.casefold() in taken:
            copy += 1
            name = f"{plain} ({copy})"
        taken.add(name.casefold())
        columns.append(column.model_copy(update={"name": name}))
    return columns


def _description(column: DerivedColumn, spec: RelatedSpec) -> str:
    """Return the part of a derived column's name that follows the table's name."""
    has_dates = time_unit(spec.time_rule) == DAY
    span = "days" if has_dates else "time"
    table = spec.table(column.table)

    def spelled(name: str | None) -> str:
        """Put a name in brackets if it is that of another derived column."""
        if not name:
            return ""
        return name if name in table.columns.names else f"({name})"

    source, category = spelled(column.column), column.category
    condition = f"{spelled(category.column)} = {_value_text(category)}" if category else ""
    match column.statistic:
        case "value":
            text = source
        case "age":
            text = f"{span} since {source}"
        case "since_first" | "since_last":
            text = f"{span} {column.statistic.replace('_', ' ')} {source}".rstrip()
        case "delay":
            text = f"mean {span} from {table.time} to {source}"
        case "mean" | "max" if column.latest:
            text = f"last {source}"
        case "sum" if column.latest:
            text = f"sum {source} at the last {table.time}"
        case _:
            text = f"{column.statistic} {source}".rstrip()
    if category:
        preposition = "of" if column.statistic in ("count", "share") else "for"
        text += f" {preposition} {condition}"
    if column.lookback:
        length = _duration(column.lookback) if has_dates else f"{column.lookback:g} in {table.time}"
        text += f", last {length}"
    return text


def _value_text(category: Category) -> str:
    """Return a category's value as a short text on one line."""
    if isinstance(category.value, str):
        return " ".join(category.value.split())[:_LONGEST_CATEGORY].rstrip()
    return f"{category.value:.15g}"


def _duration(seconds: float) -> str:
    """Spell a span of time in the largest unit that it fills, such as `28 days` or `hour`."""
    unit = next((unit for unit, length in _UNITS.items() if seconds >= length), "second")
    count = seconds / _UNITS[unit]
    return unit if count == 1 else f"{count:g} {unit}s"
