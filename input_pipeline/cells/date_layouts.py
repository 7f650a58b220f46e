"""The ways to write a date that are recognised.

A *layout* is a pattern for lower-case text, and a replacement that puts its groups in the order
year-month-day, followed by any time. `dates.py` applies them.
"""

import re

import pyarrow as pa

from input_pipeline.ops import ARRAYS
from utils.arrays import Array

Layout = tuple[str, str]

MONTHS = (
    "jan(?:uary)?", "feb(?:ruary)?", "mar(?:ch)?", "apr(?:il)?", "may", "june?", "july?",
    "aug(?:ust)?", "sep(?:t|tember)?", "oct(?:ober)?", "nov(?:ember)?", "dec(?:ember)?",
)  # fmt: skip

_YEAR = r"(\d{4}|\d\d)"
_DAY = r"(\d\d?)(?:st|nd|rd|th)?"
_MONTH_NAME = rf"({'|'.join(MONTHS)})\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_REST = r"([ t,].*)?"  # Any time of day.

# Dates such as 01/02/2021, which two layouts fit.
NUMERIC = rf"(\d\d?)[-/.](\d\d?)[-/.]{_YEAR}{_REST}"
DAY_FIRST: Layout = (NUMERIC, r"\3-\2-\1\4")
MONTH_FIRST: Layout = (NUMERIC, r"\3-\1-\2\4")
# Dates that have only one reading, such as 2021/6/25, 25 June 2021 and 2021-06.
ONE_WAY: tuple[Layout, ...] = (
    (rf"(\d{{4}})[/.](\d\d?)[/.](\d\d?){_REST}", r"\1-\2-\3\4"),
    (rf"{_WEEKDAY}{_DAY}\.?[-/ ]?{_MONTH_NAME},?[-/ ]?{_YEAR}{_REST}", r"\3-\2-\1\4"),
    (rf"{_WEEKDAY}{_MONTH_NAME}[-/ ]{_DAY},?[-/ ]{_YEAR}{_REST}", r"\3-\1-\2\4"),
    (rf"{_DAY}{_MONTH_NAME}{_YEAR}:(.*)", r"\3-\2-\1 \4"),  # 25JUN2021:14:30:00
    # Fri Jun 25 14:30:00 UTC 2021
    (rf"{_WEEKDAY}{_MONTH_NAME} +{_DAY} ([\d:]+(?: utc| gmt)?) (\d{{4}})", r"\4-\1-\2 \3"),
    (rf"{_MONTH_NAME}[- ](\d{{4}})", r"\2-\1-1"),
    (r"(\d{4})[-/](0[1-9]|1[0-2])", r"\1-\2-1"),
    (r"(\d\d?)/(\d{4})", r"\2-\1-1"),
)

# The names of zones by their hours ahead of UTC. CST and PST are North America's, as in e-mail, and
# BST is Britain's. IST is left out, since it could be any of three.
ZONES = {
    "-10": "hst", "-09": "akst", "-08": "pst|akdt", "-07": "mst|pdt", "-06": "cst|mdt",
    "-05": "est|cdt", "-04": "edt", "+00": "wet", "+01": "cet|bst|west|mez", "+02": "cest|eet|mesz",
    "+03": "eest|msk", "+08": "sgt|hkt|awst", "+09": "jst|kst", "+10": "aest", "+11": "aedt",
    "+12": "nzst", "+13": "nzdt",
}  # fmt: skip
ZONE_NAME = f"(?:{'|'.join(ZONES.values())})"
SHORT_OFFSET = r"(?:gmt|utc)([+-])(\d(?::\d\d)?)"  # A one-digit hour, as in GMT+2 or UTC+5:30.
# The month in which each quarter or half-year starts. A period is read as its first day.
QUARTERS = {"q1|[hs]1": 1, "q2": 4, "q3|[hs]2": 7, "q4": 10}
_PLAUSIBLE_YEAR = r"((?:1[89]|2[01])\d\d)"  # Other digits before a letter are a code.
# An ISO 8601 week date, such as 2021-W27 or 2021-W27-3. The groups are year, week and weekday.
WEEK = rf"(?i){_PLAUSIBLE_YEAR}-?w(0[1-9]|[1-4]\d|5[0-3]|[1-9])(?:-?([1-7]))?"
# For each last digit of a year, the spans such as 1990/91 or 1990-1991 that start in such a year.
_YEAR_SPANS = [rf"((?:1[89]|2[01])\d{x})[-/](?:\d\d)?\d{(x + 1) % 10}" for x in range(10)]
# Periods such as 2021Q3, 2021M07, Jul-21 and 1990/91, and times that end in a zone's name.
PERIODS_AND_ZONES: tuple[Layout, ...] = (
    (rf"{_PLAUSIBLE_YEAR}[-/ ]?(q[1-4]|[hs][12])", r"\1-\2-1"),
    (rf"(q[1-4]|h[12])[-/ ]?{_PLAUSIBLE_YEAR}", r"\2-\1-1"),
    (rf"([1-4])q ?{_PLAUSIBLE_YEAR}", r"\2-q\1-1"),
    # A span is read as its first year. A replacement can name only nine groups, so there are two.
    (rf"(?:fy ?)?(?:{'|'.join(_YEAR_SPANS[:5])})", r"\1\2\3\4\5-1-1"),
    (rf"(?:fy ?)?(?:{'|'.join(_YEAR_SPANS[5:])})", r"\1\2\3\4\5-1-1"),
    (rf"fy ?{_PLAUSIBLE_YEAR}", r"\1-1-1"),
    (rf"{_PLAUSIBLE_YEAR}-?m(\d\d?)", r"\1-\2-1"),
    (r"(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d", r"\1"),  # A range of days, read as its first.
    (rf"{_MONTH_NAME}(?:-| ['’])(\d\d)", r"\2-\1-1"),
    (rf"(\d{{4}})[- ]{_MONTH_NAME}", r"\1-\2-1"),
    (rf"(\d{{4}}-\d\d-\d\d[ t].*\b(?:{ZONE_NAME}|{SHORT_OFFSET}))", r"\1"),
    (r"(\d{4}-\d\d-\d\dt.*(?:z|[+-][\d:]+))\[[\w/+-]+\]", r"\1"),  # Drops a final [Europe/Paris].
    (rf"{_WEEKDAY}{_MONTH_NAME} +{_DAY} ([\d:]+ {ZONE_NAME}) (\d{{4}})", r"\4-\1-\2 \3"),
)
# True of every date in these layouts, and much quicker to test.
POSSIBLE = (
    r"(?i).*(?:\d[-/.]\d|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*"
    r"|\d{4}[-/ ]?[qhsmw]\d.*|(?:[qh]\d|\dq|fy)[-/ ]?\d{4}"
)

# The part of a time that each `strptime` directive gives, and its pattern.
_DIRECTIVES = {
    "%Y": ("year", r"(\d{4})"),
    "%y": ("year", r"(\d\d)"),
    "%m": ("month", r"(\d\d?)"),
    "%b": ("month", _MONTH_NAME),
    "%B": ("month", _MONTH_NAME),
    "%d": ("day", r"(\d\d?)"),
    "%H": ("hour", r"(\d\d?)"),
    "%I": ("hour", r"(\d\d?)"),
    "%M": ("minute", r"(\d\d)"),
    "%S": ("second", r"(\d\d)"),
    "%p": ("am_pm", "([ap]m)"),
    "%z": ("zone", r"(z|[+-]\d\d:?\d\d)"),
}
# The patterns of directives that are matched but give no part.
_UNUSED = {"%f": r"\d+", "%a": "[a-z]+", "%A": "[a-z]+", "%%": "%"}


def layout_of_format(date_format: str) -> Layout:
    """Turn a `strptime` format into a layout. One without a time of day still accepts one."""
    pattern = ""
    groups: dict[str, str] = {}  # For each part of the time, the back-reference to its group.
    for piece in re.findall("%.|.", date_format):
        if piece in _DIRECTIVES and _DIRECTIVES[piece][0] not in groups:
            part, part_pattern = _DIRECTIVES[piece]
            groups[part] = f"\\{len(groups) + 1}"
            pattern += part_pattern
        elif piece.startswith("%") and piece not in _UNUSED:
            raise ValueError(f"Use each of {' '.join(_DIRECTIVES)} at most once, and %f or %a.")
        else:
            pattern += _UNUSED.get(piece) or re.escape(piece.lower())
    if "year" not in groups or "month" not in groups:
        raise ValueError("It needs a year and a month, as in %d/%m/%Y.")
    date = "-".join(groups.get(part, "1") for part in ("year", "month", "day"))
    if "hour" not in groups:
        return pattern + _REST, f"{date}\\{len(groups) + 1}"
    clock = ":".join(groups.get(part, "00") for part in ("hour", "minute", "second"))
    return pattern, f"{date} {clock}{groups.get('am_pm', '')}{groups.get('zone', '')}"


def puts_day_first(date_format: str | None) -> bool | None:
    """Tell whether a format's date starts with `%d` (True), `%m` (False) or neither (None)."""
    first = re.search("%[dmbBYy]", date_format or "")
    return {"%d": True, "%m": False}.get(first.group()) if first else None


def fits_format(texts: pa.StringArray, date_format: str) -> Array:
    """Tell which texts are laid out as the `strptime` format says."""
    return ARRAYS.matches(texts, f"(?i:{layout_of_format(date_format)[0]})")
