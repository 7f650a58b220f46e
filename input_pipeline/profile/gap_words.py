"""Words such as `unknown` that stand for a gap among a column's numbers or dates."""

from collections import Counter

from input_pipeline.cells.missing import GAP_MARKERS, PLAINLY_UNKNOWN
from input_pipeline.cells.numbers import INFINITE
from input_pipeline.ops import ARRAYS
from input_pipeline.sketches import Commonest

BOUND = r"[<>≤≥]=? ?-?[\d.,]+"  # Such as a laboratory's <5.
_WORD = rf"\D{{1,40}}|{BOUND}"
_MOST_OTHER_WORDS = 3  # More of them are a vocabulary, and the numbers may be codes in it.


def gap_words(commonest: Commonest, *, only_plain: bool) -> Counter[str]:
    """Return the recurring words that would be gaps if the column held amounts, with their cells.

    They are in lower case. `only_plain` keeps to those that plainly say that a value is unknown.
    """
    texts = commonest.texts
    is_word = ARRAYS.matches(texts, _WORD) & ~ARRAYS.matches(texts, f"{GAP_MARKERS}|{INFINITE}")
    words, counts = ARRAYS.lower(texts.filter(is_word)), commonest.counts[is_word]
    is_plain = ARRAYS.matches(words, PLAINLY_UNKNOWN)
    plain, others = Counter[str](), Counter[str]()
    for place, word in enumerate(words.tolist()):
        (plain if is_plain[place] else others)[word] += int(counts[place])
    if not only_plain and sum(x > 1 for x in others.values()) <= _MOST_OTHER_WORDS:
        plain += others
    return Counter({word: count for word, count in plain.items() if count > 1})
