"""Whether a target holds amounts or classes, where the job does not say."""

import re

from input_pipeline.options import Kind
from input_pipeline.profile.notation import BOUND
from input_pipeline.profile.summary import FEW_CODES, ColumnSummary
from utils.errors import InputError

# Whole numbers are classes if there are at most so many, with so many rows each on average.
_MAX_CLASSES, _MIN_ROWS_PER_CLASS = 20, 5
_FEW_WORDS = 3  # So few words beside many numbers likely mark missing amounts, not classes.


def infer_target_kind(name: str, summary: ColumnSummary, *, prefers_amounts: bool) -> Kind:
    """Return `numeric` or `categorical` for a target. Refuse dates, and amounts mixed with words.

    Amounts are the labels of a regression. If the job `prefers_amounts`, as it does when it has an
    `--objective`, any three or more distinct numbers are amounts. The `summary` counts the column's
    cells by trait, such as `not numeric`, and keeps examples for messages.
    """
    if summary.tallies["declared categorical"] and not prefers_amounts:
        return "categorical"
    # The summary reads numbers twice: first with "." as the decimal mark, and then with ",".
    numbers = summary.numbers[0]
    # The points of the quantile sketch are exactly the distinct numbers, as long as those are few.
    distinct = len(numbers.points)
    are_few = numbers.whole and distinct <= min(_MAX_CLASSES, numbers.count / _MIN_ROWS_PER_CLASS)
    are_classes = distinct <= 2 or (are_few and not prefers_amounts)
    if summary.is_mostly("numeric") and not are_classes:
        return "numeric"
    if summary.is_mostly("datetime"):
        raise InputError(
            f"the target {name!r} holds dates, such as {summary.examples['not numeric']}. Predict "
            "the days since another date instead, or pass --task_type classification."
        )
    words = summary.non_numbers()
    # A bound is a cell such as "<5", and a gap word is one such as "unknown". Up to `FEW_CODES`
    # distinct numbers may be the codes of classes, and then a word among them is one more class.
    has_bounds = distinct > 2 and any(re.fullmatch(BOUND, word) for word in words)
    has_gap_words = 0 < len(words) <= _FEW_WORDS and distinct > FEW_CODES and not are_classes
    if has_bounds or has_gap_words:
        raise InputError(
            f"the target {name!r} holds numbers, but also {summary.examples['not numeric']}. Write "
            "a number there, leave such rows out with --na_values, or pass --task_type "
            "classification."
        )
    return "categorical"
