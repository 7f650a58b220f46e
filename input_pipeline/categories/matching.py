"""Matching a lookalike: a cell that spells a known category in another way.

`new york` means `New York`, and `1234` means the code `01234`, provided that exactly one known
category fits. An exact match always wins, and a cell that fits two categories stays unseen.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.cells.categories import Style, canonical
from input_pipeline.cells.missing import PADDING
from input_pipeline.column import Column
from input_pipeline.ops import ARRAYS

# The soft hyphen, the zero-width space, the marks of direction, the word joiner and the BOM.
INVISIBLE = "\u00ad\u200b\u200e\u200f\u2060\ufeff"

_WITHOUT_INVISIBLE = str.maketrans("", "", INVISIBLE)
_NUMBER = re.compile(r"([+-]?)([0-9]+)(?:[.,]([0-9]*))?")  # The sign, whole part and fraction.
# The shortest text, such as `St.`, whose final full stop is ignored. A shorter one may be a code.
_SHORTEST_ABBREVIATION = 3
_CACHED_MATCHERS = 256  # Enough for the columns of a few models, and small beside one model.


def folded(text: str, *, keep_case: bool = False) -> str:
    """Remove what lookalikes differ in: case, spacing, Unicode form and a final full stop."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_WITHOUT_INVISIBLE))
    text = " ".join(text.split())
    if text.endswith(".") and len(text) >= _SHORTEST_ABBREVIATION and text[-2].isalnum():
        text = text[:-1]
    return text if keep_case else text.casefold()


def bare_number(text: str) -> str:
    """Strip a number's leading and trailing zeros, as a spreadsheet does. Other text stays."""
    if text.startswith(("0E-", "0e-")) and text[3:].isdecimal():  # As Arrow spells a decimal zero.
        return "0"
    match = _NUMBER.fullmatch(text)
    if not match:
        return text
    sign, whole, fraction = match.groups("")
    return f"{sign}{whole.lstrip('0') or '0'}.{fraction.rstrip('0')}".removesuffix(".")


class Matcher:
    """Finds the one known category that a text spells in another way.

    >>> Matcher(["New York", "01234"]).matches(["new  york", "1234", "New York", "Paris"])
    {'new  york': 'New York', '1234': '01234'}

    `style` says which spellings the column already reads as equal, such as `7.0` and `7` in the
    style "code". Where `case_matters`, as in an alphabet, `c` does not match `C`.
    """

    def __init__(
        self, known: Iterable[str], style: Style = "plain", *, case_matters: bool = False
    ) -> None:
        self.known = frozenset(known)
        self._style, self._case_matters = style, case_matters
        self._lookalikes: dict[str, list[str]] = {}
        for spelling in self.known - {""}:
            self._lookalikes.setdefault(self._key(spelling), []).append(spelling)

    def matches(self, texts: Iterable[str], markers: Collection[str] = ()) -> dict[str, str]:
        """Map each trimmed text that needs respelling to its known category.

        The `markers` of missing values are never respelled.
        """
        matches = {
            text: match
            for text in texts
            if text not in self.known and (match := self.sole_lookalike(text))
        }
        for marker in markers:
            matches.pop(marker.strip(PADDING), None)
        if not matches:
            return matches
        # The column's style may already read a text as its category, as it reads 7.0 as 7.
        forms = canonical(ARRAYS, pa.array([*matches, *matches.values()]), self._style).tolist()
        pairs = zip(matches.items(), forms, forms[len(matches) :], strict=False)
        return dict(match for match, form, known_form in pairs if form not in (known_form, ""))

    def sole_lookalike(self, text: str) -> str | None:
        """Return the known category that the text looks like, unless there are none or several."""
        lookalikes = self._lookalikes.get(self._key(text), ())
        return lookalikes[0] if len(lookalikes) == 1 else None

    def _key(self, text: str) -> str:
        """Return the form that a text shares with all its lookalikes."""
        return bare_number(folded(text, keep_case=self._case_matters))


def matcher_of(column: Column) -> Matcher:
    """Return the matcher for a categorical column's known categories."""
    return _matcher(tuple(column.spellings), column.style, column.case_matters)


@lru_cache(maxsize=_CACHED_MATCHERS)
def _matcher(known: tuple[str, ...], style: Style, case_matters: bool) -> Matcher:
    return Matcher(known, style, case_matters=case_matters)


def respelled(
    texts: pa.Array, column: Column, markers: Sequence[str]
) -> tuple[pa.Array, dict[str, str]]:
    """Return the texts with lookalikes respelled, and the category that each lookalike became.

    `markers` are the user's texts for a missing value, which are never respelled.
    """
    if not column.vocabulary:
        return texts, {}
    is_known = pc.is_in(texts, pa.array(column.spellings, pa.string()))
    unknown = texts.filter(pc.invert(is_known))
    matches = matcher_of(column).matches(unknown.to_pylist(), markers) if len(unknown) else {}
    if not matches:
        return texts, matches
    places = pc.index_in(texts, pa.array(list(matches), pa.string()))
    known = pa.array(list(matches.values()), pa.string()).take(places)
    return pc.coalesce(known, texts), matches
