"""Numbers as people write them: either decimal mark, thousands marks, currency and percent.

A *plain* number, such as `-12.5e3`, is parsed directly. Any other is *formatted*, and is first
stripped down to a plain one.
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
POSSIBLE = rf"(?:[^A-Za-z:/]|[eE][+-]?\d|{CURRENCY})+"  # Spares most words the full patterns.

# Older TensorFlow releases parse at most 31 characters, so longer numbers are shortened first.
_PLAIN = rf"[+-]?(?:\d{{1,24}}|\d{{1,6}}\.\d{{0,18}}|\d{{1,16}}\.\d{{0,8}}|\.\d{{1,20}}){_EXPONENT}"
_GROUPED_BY_SPACE = rf"\d{{1,3}}(?:(?:{_SPACE}|['’])\d{{3}})+"
# The digits of a number with each decimal mark, with any thousands marks.
_FORMS = {
    ".": rf"(?:\d+|[1-9]\d{{0,2}}(?:,\d\d)*(?:,\d{{3}})+|{_GROUPED_BY_SPACE})(?:\.\d*)?|\.\d+",
    ",": rf"(?:\d+|[1-9]\d{{0,2}}(?:\.\d{{3}})+|{_GROUPED_BY_SPACE})(?:,\d+)?|,\d+",
}

# As East Asian keyboards type them, each 0xFEE0 above its usual character.
_FULL_WIDTH = {chr(ord(narrow) + 0xFEE0): narrow for narrow in "0123456789.,-"}

INFINITE = r"(?i)[+-]?(?:inf|infinity|∞)"
# A float holds 15 digits. A number that ends in zeros, as a time in nanoseconds does, loses none.
LONG_CODE = r"\d{13,}(?:[1-9]\d\d|\d[1-9]\d|\d\d[1-9])"
PERCENTAGE = ".*%.*"  # Of a text that is known to be a number.


def _formatted(digits: str) -> str:
    """Return a pattern for these digits with any sign, symbol or accountant's parentheses."""
    amount = rf"[+\-−]?(?:{_SYMBOL})?[\-−]?(?:{digits}){_EXPONENT}(?:{_SYMBOL})?"
    return rf"{amount}|(?:{_SYMBOL})?\({amount}\)|(?:{digits})-"


WRITTEN_WITH = {mark: _formatted(form) for mark, form in _FORMS.items()}  # By decimal mark.
TWO_WAYS = _formatted(r"[1-9]\d{0,2}[.,]\d{3}")  # Its mark may be a decimal or a thousands mark.


def read_numbers(
    ops: CellOps[T], text: T, decimal: str, currency: str | None = None, *, fractions: bool = False
) -> T:
    """Read texts as float64, with NaN for what is no number or is in another `currency`.

    `decimal` decides only cells that read two ways. `5%` is 5, or 0.05 among `fractions`.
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
    digits = ops.replace(text, rf"{_SYMBOL}|{_SPACE}|['’()]|-$", "")
    digits = ops.replace(digits, r"^[+\-−]+", "")
    magnitudes = ops.where(
        fits_preferred,
        _read_digits(ops, ops.text_or(fits_preferred, digits, "nan"), decimal),
        _read_digits(ops, ops.text_or(fits_other, digits, "nan"), other),
    )
    return ops.where(ops.matches(text, r"[^\d]*[\-−(].*|.*-"), -magnitudes, magnitudes)


def _read_digits(ops: CellOps[T], text: T, decimal: str) -> T:
    """Read unsigned digits that may have thousands marks and this decimal mark."""
    text = ops.replace(text, "," if decimal == "." else r"\.", "")
    text = ops.replace(text, ",", ".")
    shortened = ops.replace(text, r"^([\d.]{26})\d+", r"\1")
    # Cutting digits is harmless after the mark. Longer whole parts are codes, not amounts.
    return ops.to_number(ops.text_or(~ops.matches(text, r"\d{26}.*"), shortened, "nan"))


def usable(ops: Ops[T], numbers: T, markers: Sequence[float]) -> T:
    """Replace infinities, and the numbers that are `markers` of a missing value, with NaN."""
    kept = ops.abs(numbers) < LARGEST
    for marker in markers:
        kept = kept & (numbers != marker)
    return ops.where(kept, numbers, np.nan)
