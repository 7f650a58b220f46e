"""Numbers as people write them: either decimal mark, thousands marks, currency and percent.

A *plain* number, such as `-12.5e3`, is parsed directly. Any other is *formatted*, and is first
stripped down to a plain one.

The functions take `ops`, the array operations of a back end such as NumPy or TensorFlow, so that
training and the exported model read numbers alike. `T` is that back end's array type.
"""

from collections.abc import Sequence

import numpy as np

from input_pipeline.cells.currencies import CURRENCY, is_other_currency
from input_pipeline.ops import CellOps, Ops
from utils.arrays import T

LARGEST = 1e100  # Anything beyond counts as infinite, which keeps squares finite.

_EXPONENT = r"(?:[eE][+-]?\d{1,3})?"
_SPACE = "[ \u00a0\u202f\u2009]"
_SYMBOL = rf"{_SPACE}*(?:{CURRENCY}|%){_SPACE}*"
_ACCOUNTING_ZERO = rf"^(?:{_SYMBOL}-|-{_SYMBOL})$"  # Such as `$ -`.
# A quick test that every number passes and most words fail, so that those skip the full patterns.
POSSIBLE = rf"(?:[^A-Za-z:/]|[eE][+-]?\d|{CURRENCY})+"

# Older TensorFlow releases parse at most 31 characters, so longer numbers are shortened first.
_PLAIN = rf"[+-]?(?:\d{{1,24}}|\d{{1,6}}\.\d{{0,18}}|\d{{1,16}}\.\d{{0,8}}|\.\d{{1,20}}){_EXPONENT}"
_GROUPED_BY_SPACE = rf"\d{{1,3}}(?:(?:{_SPACE}|['’])\d{{3}})+"
# By decimal mark, the digits of a number with any thousands marks: 1,234.5 or India's 1,23,456 for
# the point, 1.234,5 for the comma, and 1 234 or 1'234 for both.
_FORMS = {
    ".": rf"(?:\d+|[1-9]\d{{0,2}}(?:,\d\d)*(?:,\d{{3}})+|{_GROUPED_BY_SPACE})(?:\.\d*)?|\.\d+",
    ",": rf"(?:\d+|[1-9]\d{{0,2}}(?:\.\d{{3}})+|{_GROUPED_BY_SPACE})(?:,\d+)?|,\d+",
}

# As East Asian keyboards type them, each 0xFEE0 above its usual character.
_FULL_WIDTH = {chr(ord(narrow) + 0xFEE0): narrow for narrow in "0123456789.,-"}

INFINITE = r"(?i)[+-]?(?:inf|infinity|∞)"
# A whole number of 16 digits or more, which is too long for the 15 that a float holds. One that
# ends in 000, as a time in nanoseconds does, is not matched.
LONG_CODE = r"\d{13,}(?:[1-9]\d\d|\d[1-9]\d|\d\d[1-9])"
PERCENTAGE = ".*%.*"  # Tells a percentage, among texts that are known to be numbers.


def _formatted(digits: str) -> str:
    """Return a pattern for these digits with any sign, symbol or accountant's parentheses."""
    amount = rf"[+\-−]?(?:{_SYMBOL})?[\-−]?(?:{digits}){_EXPONENT}(?:{_SYMBOL})?"
    return rf"{amount}|(?:{_SYMBOL})?\({amount}\)|(?:{digits})-"


WRITTEN_WITH = {mark: _formatted(form) for mark, form in _FORMS.items()}  # By decimal mark.
TWO_WAYS = _formatted(r"[1-9]\d{0,2}[.,]\d{3}")  # Its mark may be a decimal or a thousands mark.


def read_numbers(
    ops: CellOps[T], text: T, decimal: str, currency: str | None = None, *, fractions: bool = False
) -> T:
    """Read texts as float64, with NaN for non-numbers and for currencies other than `currency`.

    The `decimal` mark decides only cells that read two ways, such as `1,234`. `5%` is read as 5, or
    as 0.05 if `fractions` is set.
    """

    def read_formatted(rest: T) -> T:
        for wide, narrow in _FULL_WIDTH.items():
            rest = ops.replace(rest, wide, narrow)
        amounts = _read_formatted(ops, rest, decimal)
        if fractions:
            amounts = ops.where(ops.matches(rest, PERCENTAGE), amounts / 100, amounts)
        if currency:
            amounts = ops.where(is_other_currency(ops, rest, currency), np.nan, amounts)
        return amounts

    plain = ops.matches(text, _PLAIN if decimal == "." else r"[+-]?\d{1,24}")
    numbers = ops.to_number(ops.text_or(plain, text, "nan"))
    is_formatted = ~plain & ops.matches(text, POSSIBLE)
    return ops.patch(numbers, is_formatted, text, read_formatted)


def _read_formatted(ops: CellOps[T], text: T, decimal: str) -> T:
    """Read formatted numbers by the `decimal` mark, or by the other one if only that fits."""
    text = ops.replace(text, _ACCOUNTING_ZERO, "0")
    other = "," if decimal == "." else "."
    fits_preferred = ops.matches(text, WRITTEN_WITH[decimal])
    fits_other = ~fits_preferred & ops.matches(text, WRITTEN_WITH[other])
    # Strip symbols, spaces, apostrophes, parentheses and signs, which leaves digits and marks.
    digits = ops.replace(text, rf"{_SYMBOL}|{_SPACE}|['’()]|-$", "")
    digits = ops.replace(digits, r"^[+\-−]+", "")
    magnitudes = ops.where(
        fits_preferred,
        _read_digits(ops, ops.text_or(fits_preferred, digits, "nan"), decimal),
        _read_digits(ops, ops.text_or(fits_other, digits, "nan"), other),
    )
    # A number is negative with a minus or a parenthesis before its digits, or a minus at its end.
    return ops.where(ops.matches(text, r"[^\d]*[\-−(].*|.*-"), -magnitudes, magnitudes)


def _read_digits(ops: CellOps[T], text: T, decimal: str) -> T:
    """Read unsigned digits that may have thousands marks and this decimal mark."""
    text = ops.replace(text, "," if decimal == "." else r"\.", "")
    text = ops.replace(text, ",", ".")
    shortened = ops.replace(text, r"^([\d.]{26})\d+", r"\1")
    # Cutting to 26 characters is harmless after the decimal mark. A whole part of 26 digits or
    # more is an identifier rather than an amount, and gives NaN.
    return ops.to_number(ops.text_or(~ops.matches(text, r"\d{26}.*"), shortened, "nan"))


def usable(ops: Ops[T], numbers: T, markers: Sequence[float]) -> T:
    """Replace infinities, and the numbers that are `markers` of a missing value, with NaN."""
    kept = ops.abs(numbers) < LARGEST
    for marker in markers:
        kept = kept & (numbers != marker)
    return ops.where(kept, numbers, np.nan)
