"""From a column's summary to its vocabulary of categories."""

import re
import unicodedata
from collections import Counter

import pyarrow as pa

from input_pipeline.cells.categories import FALSE, TRUE, Style, canonical
from input_pipeline.cells.missing import USUAL_MARKERS
from input_pipeline.ops import ARRAYS
from input_pipeline.profile.summary import Summary
from input_pipeline.schema import LARGEST_VOCABULARY, Column


def categorical_column(
    name: str, summary: Summary, distinct: int, *, mostly_numbers: bool
) -> tuple[Column, list[str]]:
    """Return the column as categories, and notices. `distinct` estimates how many texts it has."""
    commonest, texts = summary.commonest, summary.commonest.texts.to_pylist()
    style: Style = "code" if mostly_numbers else "plain"
    if _is_boolean(commonest.texts):
        style = "boolean"
    forms = canonical(ARRAYS, commonest.texts, style).tolist()
    spellings: dict[str, str] = {}
    totals = Counter[str]()
    for form, text, count in zip(forms, texts, commonest.counts.tolist(), strict=True):
        if form:
            totals[spellings.setdefault(form, text)] += count
    ranked = sorted(totals.items(), key=lambda pair: (-pair[1], pair[0]))
    ranked, rare = ranked[:LARGEST_VOCABULARY], ranked[LARGEST_VOCABULARY:]
    column = Column(
        name=name,
        kind="categorical",
        missing=summary.tallies["empty" if style == "plain" else "marked"],
        distinct=len(totals) if commonest.complete else max(len(totals), distinct),
        style=style,
        vocabulary=[text for text, _ in ranked],
        counts=[count for _, count in ranked],
        rare=[text for text, _ in rare] if rare or not commonest.complete else None,
    )
    return column, _merged(name, spellings, forms, texts) + _lookalikes(name, column.vocabulary)


def _merged(name: str, spellings: dict[str, str], forms: list[str], texts: list[str]) -> list[str]:
    """As numbers 250.1 and 250.10 are one, but as codes they may not be."""
    for form, text in zip(forms, texts, strict=True):
        if re.fullmatch(r"\d+\.\d+", form) and len(text) != len(spellings[form]):
            return [
                f"in the column {name!r}, {spellings[form]!r} and {text!r} count as one "
                "category. If they differ, put a letter before each code."
            ]
    return []


def _lookalikes(name: str, vocabulary: list[str]) -> list[str]:
    firsts: dict[str, str] = {}
    for text in vocabulary:
        folded = unicodedata.normalize("NFKC", text).casefold().removesuffix(".")
        if len(folded) > 1 and firsts.setdefault(folded, text) != text:
            return [
                f"the column {name!r} holds both {firsts[folded]!a} and {text!a}, "
                "which count as different categories."
            ]
    return []


def _is_boolean(texts: pa.StringArray) -> bool:
    """Tell whether the texts are spellings of true and false, and gaps."""
    true, false = ARRAYS.matches(texts, TRUE), ARRAYS.matches(texts, FALSE)
    if not (true.any() and false.any()):
        return False
    if not (true | false | ARRAYS.matches(texts, USUAL_MARKERS)).all():
        return False
    # One spelling for each side, case aside: a column of t, y and n is three categories.
    words = {
        re.sub(r"[.,]0+$", "", text.lower()) for text in texts.filter(true | false).to_pylist()
    }
    return len(words) == 2 or all(len(word) > 1 or word.isdigit() for word in words)
