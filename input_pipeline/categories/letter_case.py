"""Whether a column's letter case carries meaning, or only shows who typed the cell.

*Twins* are texts that differ only in case. A spelling is *in use* if it is no rare slip beside its
twins, and *irregular* if it has a capital after a small letter, as `mW` has.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import pairwise

from input_pipeline.categories.matching import folded

# A spelling with less than this share of its commonest twin's rows is a slip, and no evidence.
_LEAST_SHARE = 0.25
_LETTERS_OF_AN_ALPHABET = 6  # More than the initials of sexes, answers, sizes or grades.
_LONGEST_SYMBOL = 2  # In characters, as in mW or Aa.
_LEAST_IRREGULAR_TWINS = 2  # One may be a brand's name, as in iPhone and IPhone.


def case_matters(counts: Mapping[str, int]) -> bool:
    """Tell whether texts that differ only in case are different values, given each text's rows.

    They are in an alphabet (a, A, b, B), among symbols (mW and MW; AA, Aa and aa) and in codes of
    mixed case (aB3x and aB3X). They are not in `cat`, `Cat` and `CAT`, or in m, M, f and F.
    """
    groups = defaultdict[str, Counter[str]](Counter)
    for text, count in counts.items():
        groups[folded(text)][folded(text, keep_case=True)] += count
    twins = {key: group for key, group in groups.items() if len(group) > 1}
    if sum(len(key) == 1 for key in twins) >= _LETTERS_OF_AN_ALPHABET:
        return True

    in_use = {key: _in_use(group) for key, group in twins.items()}
    in_use = {key: used for key, used in in_use.items() if len(used) > 1}
    letters = sorted(ord(key) for key in in_use if len(key) == 1)
    if len(letters) > 1 and all(second - first == 1 for first, second in pairwise(letters)):
        return True

    symbols = [used for key, used in in_use.items() if len(key) <= _LONGEST_SYMBOL]
    if symbols and len(groups) == 1:  # Without case, nothing would be left to tell apart.
        return True
    if any(_is_irregular(text) for used in symbols for text in used):
        return True
    # One irregular spelling is just a name, such as iPhone. Only its irregular twins are evidence.
    irregular_counts = [sum(map(_is_irregular, used)) for used in in_use.values()]
    irregular_twins = sum(count - 1 for count in irregular_counts if count > 1)
    return irregular_twins >= _LEAST_IRREGULAR_TWINS


def _in_use(group: Counter[str]) -> list[str]:
    """Return those of some twins that are too common to be slips."""
    least = _LEAST_SHARE * max(group.values())
    return [text for text, count in group.items() if count >= least]


def _is_irregular(text: str) -> bool:
    """Tell whether a capital follows a small letter. No change of a word's case gives that."""
    return any(first.islower() and second.isupper() for first, second in pairwise(text))
