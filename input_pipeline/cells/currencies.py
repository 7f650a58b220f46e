"""The signs and codes of currencies, and which of them mean the same one."""

from input_pipeline.cells.missing import literal
from input_pipeline.ops import CellOps
from utils.arrays import T

# An RE2 pattern for a currency: a sign (`\p{Sc}`) after up to two capitals, as in US$, or a code.
CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|kr\.?|zł|Kč)"

# Each row lists one currency's spellings. A sign that several currencies share, such as $, stands
# for the first when nothing else is known.
_SPELLINGS = (
    ("USD", "US$", "$"),
    ("CAD", "CA$", "C$", "$"),
    ("AUD", "AU$", "A$", "$"),
    ("EUR", "€"),
    ("GBP", "£"),
    ("JPY", "JP¥", "¥", "￥"),
    ("INR", "₹"),
    ("PLN", "zł"),
    ("SEK", "kr", "kr."),
    ("NOK", "kr", "kr."),
    ("DKK", "kr", "kr."),
)


def spellings_of(currency: str) -> tuple[str, ...]:
    """Return every way to write a currency, such as `EUR` and `€` for either of them."""
    return next((spellings for spellings in _SPELLINGS if currency in spellings), (currency,))


def is_other_currency(ops: CellOps[T], text: T, currency: str) -> T:
    """Mark the texts that name a currency other than this one.

    `ops` holds the string operations of a back end, such as NumPy or TensorFlow.
    """
    spellings = "|".join(literal(spelling) for spelling in spellings_of(currency))
    # No capital may stand before the spelling, so that C$ does not count as $.
    is_same = ops.matches(text, f"(?:.*[^A-Z])?(?:{spellings}).*")
    return ops.matches(text, f".*{CURRENCY}.*") & ~is_same
