"""Numbers with a unit after them, and times of day or durations as seconds."""

from input_pipeline.cells.missing import literal
from input_pipeline.cells.numbers import read_numbers
from input_pipeline.ops import CellOps
from utils.arrays import T

_SHORTEST_WORD = 3
CLOCK = ":"  # In place of a unit.

_LETTER = (
    r"[A-Za-z°\x{b5}-\x{24f}\x{370}-\x{52f}℃℉\x{3040}-\x{9fff}]"  # Quicker to compile than \pL.
)
_NAME = rf"{_LETTER}+[²³23]?(?:/(?:100)?{_LETTER}+[²³23]?)?\.?"
_GAP = r"[ \x{a0}\x{202f}]?"
WITH_UNIT = rf"[+\-−]?[.,]?\d[\d.,'’ ]*?{_GAP}(?P<unit>{_NAME}(?: {_NAME})?)"
CLOCK_TIME = (
    r"(?i)(-?)(?:(\d{1,6}) days?,? \+?)?(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:[.,]\d{1,9})?))?"
    rf"(?:{_GAP}([ap])\.?m\.?)?"
)


def read_amounts(ops: CellOps[T], text: T, decimal: str, unit: str | None) -> T:
    """Float64, NaN where unreadable. A plain number is taken to be in the unit already."""
    if unit != CLOCK:
        return read_numbers(ops, without_unit(ops, text, unit) if unit else text, decimal)
    numbers = read_numbers(ops, text, decimal)
    return ops.patch(numbers, ops.matches(text, CLOCK_TIME), text, lambda x: read_clock(ops, x))


def singular(unit: str) -> str:
    """So that 1 year and 2 years share theirs."""
    return unit.removesuffix("s") if len(unit) > _SHORTEST_WORD else unit


def without_unit(ops: CellOps[T], text: T, unit: str) -> T:
    return ops.replace(
        text, rf"(\d){_GAP}{literal(unit)}{'s?' * (len(unit) >= _SHORTEST_WORD)}$", r"\1"
    )


def read_clock(ops: CellOps[T], text: T) -> T:
    """The seconds in texts that all match `CLOCK_TIME`. Two fields are hours and minutes."""
    parts = ops.replace(text, f"^(?:{CLOCK_TIME})$", r"\11 0\2 \3 \4 0\5 0\6")
    for written, number in (("[aA]", "1"), ("[pP]", "2"), (",", ".")):
        parts = ops.replace(parts, written, number)
    sign, days, hours, minutes, seconds, half = ops.fields(parts, 6)
    hours = ops.where((half > 0) & (hours <= 12), hours % 12 + 12 * (half - 1), hours)
    rest = (hours * 60 + minutes) * 60 + seconds
    # As Python writes "-1 day, 23:00:00", the sign is then the days' alone.
    return sign * days * 86400 + ops.where(days > 0, rest, sign * rest)
