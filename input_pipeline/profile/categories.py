"""From a column's summary to its vocabulary of categories.

Lookalikes, such as `cat` and `Cat`, become one category under their commonest spelling. The other
spellings are its *variants*.

A column's *style* says which texts share one *canonical form*: `plain` compares them as text,
`boolean` as true or false, and `code` as numbers. A *gap* is a cell that is empty or holds a marker
such as `NA`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

import pyarrow as pa

from input_pipeline.categories.letter_case import case_matters
from input_pipeline.categories.matching import folded
from input_pipeline.cells.categories import FALSE, TRUE, Style, canonical
from input_pipeline.cells.missing import USUAL_MARKERS
from input_pipeline.column import LARGEST_VOCABULARY, Column
from input_pipeline.ops import ARRAYS
from input_pipeline.profile.summary import ColumnSummary


def categorical_column(name: str, summary: ColumnSummary, notices: list[str]) -> Column:
    """Return the column as categories, and add to `notices` which spellings were merged."""
    commonest = summary.commonest
    texts = dict(zip(commonest.texts.to_pylist(), commonest.counts.tolist(), strict=True))
    style: Style = "plain"
    if _is_boolean(commonest.texts):
        style = "boolean"
    elif summary.is_mostly("numeric"):
        style = _style_of_codes(name, texts, notices)
    counts = Counter[str]()
    for spellings in _by_form(texts, style).values():
        counts[spellings[0]] = sum(texts[text] for text in spellings)

    keep_case = case_matters(counts)
    variants = variants_among(counts, keep_case=keep_case)
    totals = Counter[str]()
    for text, count in counts.items():
        totals[variants.get(text, text)] += count
    if variants:
        variant, category = next(iter(variants.items()))
        notices.append(
            f"in the column {name!r}, {len(variants):,} spelling(s) are read as a commoner one "
            f"that they look like, such as {variant!a} as {category!a}."
        )

    ranked = sorted(totals.items(), key=lambda pair: (-pair[1], pair[0]))
    ranked, rare = ranked[:LARGEST_VOCABULARY], ranked[LARGEST_VOCABULARY:]
    return Column(
        name=name,
        kind="categorical",
        missing=summary.tallies["empty" if style == "plain" else "gap"],
        distinct=len(totals) if commonest.complete else max(len(totals), summary.distinct_count),
        style=style,
        vocabulary=[text for text, _ in ranked],
        counts=[count for _, count in ranked],
        rare=[text for text, _ in rare] if rare or not commonest.complete else None,
        rare_counts=[count for _, count in rare],
        variants={text: category for text, category in variants.items() if counts[text] > 1},
        case_matters=keep_case,
    )


def _by_form(texts: Mapping[str, int], style: Style) -> dict[str, list[str]]:
    """Group the texts by their canonical form in this style, keeping their order.

    `texts` has each text's number of rows. Those that the style reads as missing are left out.
    """
    forms = canonical(ARRAYS, pa.array(list(texts), pa.string()), style).tolist()
    spellings = defaultdict[str, list[str]](list)
    for form, text in zip(forms, texts, strict=True):
        if form:
            spellings[form].append(text)
    return spellings


def variants_among(counts: Counter[str], *, keep_case: bool) -> dict[str, str]:
    """Map each text that has a commoner lookalike to the commonest of those."""
    commonest: dict[str, str] = {}
    variants = {}
    for text, _ in counts.most_common():
        key = folded(text, keep_case=keep_case)
        if commonest.setdefault(key, text) != text:
            variants[text] = commonest[key]
    return variants


def _style_of_codes(name: str, texts: Mapping[str, int], notices: list[str]) -> Style:
    """Choose whether numeric codes are compared by value (`code`) or as written (`plain`).

    250.1 and 250.10 are two diagnoses, and 3.1 and 3.10 two versions. Where most values are
    written in two such ways, though, the column only mixes two number formats. `texts` has each
    text's number of rows, the commonest first.
    """
    by_form = _by_form(texts, "code")
    twins = {}  # For each value, its commonest spelling and the commonest of another length.
    for form, (commonest, *others) in by_form.items():
        if others := [other for other in others if len(other) != len(commonest)]:
            twins[form] = commonest, others[0]
    fractions = [pair for form, pair in twins.items() if "." in form]
    mixes_formats = len(twins) > max(1, len(by_form) / 2)
    recurring = [pair for pair in fractions if texts[pair[1]] > 1]
    if recurring and not mixes_formats:
        first, second = recurring[0]
        notices.append(
            f"the column {name!r} holds both {first!r} and {second!r}, so its codes are told apart "
            "as they are written."
        )
        return "plain"
    if fractions:
        first, second = fractions[0]
        notices.append(f"in the column {name!r}, {first!r} and {second!r} count as one category.")
    return "code"


def _is_boolean(texts: pa.StringArray) -> bool:
    """Tell whether the texts are spellings of true and false, and gaps."""
    true, false = ARRAYS.matches(texts, TRUE), ARRAYS.matches(texts, FALSE)
    if not (true.any() and false.any()):
        return False
    if not (true | false | ARRAYS.matches(texts, USUAL_MARKERS)).all():
        return False
    # Single letters count only if there is one for each side, so t, y and n are three categories.
    # Case is ignored, and so is the `.0` of `1.0`.
    words = {
        re.sub(r"[.,]0+$", "", text.lower()) for text in texts.filter(true | false).to_pylist()
    }
    return len(words) == 2 or all(len(word) > 1 or word.isdigit() for word in words)
