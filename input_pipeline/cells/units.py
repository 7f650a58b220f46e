"""Numbers with a unit after them, and times of day or durations as seconds.

Each function that takes `ops`, a back end's array operations, works on a whole array of texts or
numbers. Patterns are in RE2's syntax.
"""

from input_pipeline.cells.missing import literal
from input_pipeline.ops import CellOps
from utils.arrays import T

_SHORTEST_WORD = 3  # A shorter unit is a symbol, such as `ms`, and has no plural.
CLOCK = ":"  # The unit of a column of times such as 14:30, which are read as seconds.

# Latin, Greek, Cyrillic, Japanese and Chinese letters, and degree signs. This is quicker to compile
# than \pL.
_LETTER = r"[A-Za-z°\x{b5}-\x{24f}\x{370}-\x{52f}℃℉\x{3040}-\x{9fff}]"
# A unit's name, such as `kg`, `m²`, `km/h`, `l/100km` or `ft.`.
_NAME = rf"{_LETTER}+[²³23]?(?:/(?:100)?{_LETTER}+[²³23]?)?\.?"
_SPACE = r"[ \x{a0}\x{202f}]?"
# A number, perhaps with a sign and separators, and then a unit of one or two names.
WITH_UNIT = rf"[+\-−]?[.,]?\d[\d.,'’ ]*?{_SPACE}(?P<unit>{_NAME}(?: {_NAME})?)"
# Minutes or seconds, from 00 to 59, perhaps with a fraction.
_SIXTIETHS = r"[0-5]\d(?:[.,]\d{1,9})?"
# A time such as `2:30 PM` or `1 day, 02:30:15`. Its groups are the sign, the days, the three fields
# between colons, and the A or P of AM or PM.
CLOCK_TIME = (
    rf"(?i)(-?)(?:(\d{{1,6}}) days?,? \+?)?(\d{{1,6}}):({_SIXTIETHS})(?::({_SIXTIETHS}))?"
    rf"(?:{_SPACE}([ap])\.?m\.?)?"
)
TWO_FIELDS = r"-?\d+:\d\d"  # Hours and minutes, or minutes and seconds.
THREE_FIELDS = r".*:.*:.*"
SMALL_HOURS = 3 * 3600  # Times that all lie below this are durations, not times of day.
_LAP_TIME = r"-?\d+:\d\d[.,]\d+"  # Only seconds have a fraction.


def singular(unit: str) -> str:
    """Drop a unit's plural s, so that `1 year` and `2 years` have the same unit."""
    return unit.removesuffix("s") if len(unit) > _SHORTEST_WORD else unit


def without_unit(ops: CellOps[T], text: T, unit: str) -> T:
    """Remove the unit from the end of each number, or a zone's name from the end of each time."""
    plural = "s?" if len(unit) >= _SHORTEST_WORD else ""
    return ops.replace(text, rf"(\d(?: [AP]M)?){_SPACE}{literal(unit)}{plural}$", r"\1")


def read_clock(ops: CellOps[T], text: T, *, minutes_first: bool = False) -> T:
    """Return the seconds in texts that all match `CLOCK_TIME`.

    Two fields are hours and minutes, unless they have a fraction or it is `minutes_first`.
    """
    # The groups become six numbers. `\11` is group 1 and then a 1, so the sign is 1 or -1. A 0 in
    # front makes an absent group 0.
    parts = ops.replace(text, f"^(?:{CLOCK_TIME})$", r"\11 0\2 \3 \4 0\5 0\6")
    sign, days, hours, minutes, seconds, am_pm = clock_fields(ops, parts, 6)
    hours = hours_of_day(ops, hours, am_pm)
    has_no_hours = ops.matches(text, f"{_LAP_TIME}|{TWO_FIELDS}" if minutes_first else _LAP_TIME)
    first_two = hours * 60 + minutes
    rest = ops.where(has_no_hours, first_two, first_two * 60 + seconds)
    # As Python writes "-1 day, 23:00:00", the sign is then the days' alone.
    return sign * days * 86400 + ops.where(days > 0, rest, sign * rest)


def clock_fields(ops: CellOps[T], text: T, count: int) -> list[T]:
    """Split each text into so many numbers, reading the A of AM as 1 and the P of PM as 2."""
    for written, number in (("[aA]", "1"), ("[pP]", "2"), (",", ".")):
        text = ops.replace(text, written, number)
    return list(ops.fields(text, count))


def hours_of_day(ops: CellOps[T], hours: T, am_pm: T) -> T:
    """Convert hours to the 24-hour clock. `am_pm` is 1 for AM, 2 for PM, and 0 for neither."""
    return ops.where((am_pm > 0) & (hours <= 12), hours % 12 + 12 * (am_pm - 1), hours)
