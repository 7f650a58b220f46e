"""Spellings of a date, each as a pattern and a rewrite into year-month-day order."""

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
_NAME = rf"({'|'.join(MONTHS)})\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_REST = r"([ t,].*)?"

NUMERIC = rf"(\d\d?)[-/.](\d\d?)[-/.]{_YEAR}{_REST}"
DAY_FIRST: Layout = (NUMERIC, r"\3-\2-\1\4")
MONTH_FIRST: Layout = (NUMERIC, r"\3-\1-\2\4")
ONE_WAY: tuple[Layout, ...] = (
    (rf"(\d{{4}})[/.](\d\d?)[/.](\d\d?){_REST}", r"\1-\2-\3\4"),
    (rf"{_WEEKDAY}{_DAY}\.?[-/ ]?{_NAME},?[-/ ]?{_YEAR}{_REST}", r"\3-\2-\1\4"),
    (rf"{_WEEKDAY}{_NAME}[-/ ]{_DAY},?[-/ ]{_YEAR}{_REST}", r"\3-\1-\2\4"),
    (rf"{_DAY}{_NAME}{_YEAR}:(.*)", r"\3-\2-\1 \4"),
    (rf"{_WEEKDAY}{_NAME} +{_DAY} ([\d:]+(?: utc| gmt)?) (\d{{4}})", r"\4-\1-\2 \3"),
    (rf"{_NAME}[- ](\d{{4}})", r"\2-\1-1"),
    (r"(\d{4})-(\d\d)", r"\1-\2-1"),
    (r"(\d\d?)/(\d{4})", r"\2-\1-1"),
)
# CST and PST are North America's, as in e-mail, and BST is Britain's. IST could be any of three.
ZONES = {
    "-10": "hst", "-09": "akst", "-08": "pst|akdt", "-07": "mst|pdt", "-06": "cst|mdt",
    "-05": "est|cdt", "-04": "edt", "+00": "wet", "+01": "cet|bst|west|mez", "+02": "cest|eet|mesz",
    "+03": "eest|msk", "+08": "sgt|hkt|awst", "+09": "jst|kst", "+10": "aest", "+11": "aedt",
    "+12": "nzst", "+13": "nzdt",
}  # fmt: skip
ZONE_NAME = f"(?:{'|'.join(ZONES.values())})"
SHORT_OFFSET = r"(?:gmt|utc)([+-])(\d(?::\d\d)?)"
# A period is read as the day on which it starts.
QUARTERS = {"q1|[hs]1": 1, "q2": 4, "q3|[hs]2": 7, "q4": 10}
_ERA = r"((?:1[89]|2[01])\d\d)"  # Other digits before a letter are a code.
WEEK = rf"(?i){_ERA}-?w(0[1-9]|[1-4]\d|5[0-3]|[1-9])(?:-?([1-7]))?"
PERIODS_AND_ZONES: tuple[Layout, ...] = (
    (rf"{_ERA}[-/ ]?(q[1-4]|[hs][12])", r"\1-\2-1"),
    (rf"(q[1-4]|h[12])[-/ ]?{_ERA}", r"\2-\1-1"),
    (rf"([1-4])q ?{_ERA}", r"\2-q\1-1"),
    (rf"{_ERA}-?m(\d\d?)", r"\1-\2-1"),
    (r"(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d", r"\1"),
    (rf"{_NAME}(?:-| ['’])(\d\d)", r"\2-\1-1"),
    (rf"(\d{{4}})[- ]{_NAME}", r"\1-\2-1"),
    (rf"(\d{{4}}-\d\d-\d\d[ t].*\b(?:{ZONE_NAME}|{SHORT_OFFSET}))", r"\1"),
    (r"(\d{4}-\d\d-\d\dt.*(?:z|[+-][\d:]+))\[[\w/+-]+\]", r"\1"),
    (rf"{_WEEKDAY}{_NAME} +{_DAY} ([\d:]+ {ZONE_NAME}) (\d{{4}})", r"\4-\1-\2 \3"),
)
# True of every date in these layouts, and much quicker to test.
POSSIBLE = (
    r"(?i).*(?:\d[-/.]\d|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*"
    r"|\d{4}[-/ ]?[qhsmw]\d.*|(?:[qh]\d|\dq)[-/ ]?\d{4}"
)

# Each directive's place among year, month, day, hour, minute, second, half-day and zone.
_DIRECTIVES = {
    "%Y": (0, r"(\d{4})"),
    "%y": (0, r"(\d\d)"),
    "%m": (1, r"(\d\d?)"),
    "%b": (1, _NAME),
    "%B": (1, _NAME),
    "%d": (2, r"(\d\d?)"),
    "%H": (3, r"(\d\d?)"),
    "%I": (3, r"(\d\d?)"),
    "%M": (4, r"(\d\d)"),
    "%S": (5, r"(\d\d)"),
    "%p": (6, "([ap]m)"),
    "%z": (7, r"(z|[+-]\d\d:?\d\d)"),
}
_UNUSED = {"%f": r"\d+", "%a": "[a-z]+", "%A": "[a-z]+", "%%": "%"}


def layout_of_format(date_format: str) -> Layout:
    """The layout of a `strptime` format. One without a time of day still takes one."""
    pattern, groups = "", dict[int, str]()
    for piece in re.findall("%.|.", date_format):
        if piece in _DIRECTIVES and _DIRECTIVES[piece][0] not in groups:
            groups[_DIRECTIVES[piece][0]] = f"\\{len(groups) + 1}"
            pattern += _DIRECTIVES[piece][1]
        elif piece.startswith("%") and piece not in _UNUSED:
            raise ValueError(f"Use each of {' '.join(_DIRECTIVES)} at most once, and %f or %a.")
        else:
            pattern += _UNUSED.get(piece) or re.escape(piece.lower())
    if not {0, 1} <= groups.keys():
        raise ValueError("It needs a year and a month, as in %d/%m/%Y.")
    date = "-".join(groups.get(place, "1") for place in range(3))
    if 3 not in groups:
        return pattern + _REST, f"{date}\\{len(groups) + 1}"
    clock = ":".join(groups.get(place, "00") for place in range(3, 6))
    return pattern, f"{date} {clock}{groups.get(6, '')}{groups.get(7, '')}"


def puts_day_first(date_format: str | None) -> bool | None:
    """Whether a format such as `%d/%m/%Y` starts with the day. None if it starts with neither."""
    first = re.search("%[dmbBYy]", date_format or "")
    return {"%d": True, "%m": False}.get(first.group()) if first else None


def fits_format(texts: pa.StringArray, date_format: str) -> Array:
    """Whether each text is laid out as the `strptime` format says."""
    return ARRAYS.matches(texts, f"(?i:{layout_of_format(date_format)[0]})")
