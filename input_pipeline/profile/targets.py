"""Whether a target holds amounts or classes, where the job does not say."""

import re

from input_pipeline.options import Kind
from input_pipeline.profile.gap_words import BOUND
from input_pipeline.profile.kinds import KindInference
from utils.errors import InputError

_FEW_WORDS = 3


def target_kind(inference: KindInference, most_classes: int) -> Kind:
    name, summary = inference.name, inference.summary
    spread = summary.numbers[0]
    values = len(spread.points)
    is_classes = values <= 2 or (spread.whole and values <= min(most_classes, spread.count / 5))
    if inference.is_mostly("numeric") and not is_classes:
        return "numeric"
    if inference.is_mostly("datetime"):
        raise InputError(
            f"the target {name!r} holds dates, such as {summary.examples['not numeric']}. Predict "
            "the days since another date instead, or pass --task_type classification."
        )
    words = inference.unread_texts()
    is_bounded = values > 2 and any(re.fullmatch(BOUND, word) for word in words)
    if words and (is_bounded or (not is_classes and len(words) <= _FEW_WORDS and values > 10)):
        raise InputError(
            f"the target {name!r} holds numbers, but also {summary.examples['not numeric']}. Write "
            "a number there, leave such rows out with --na_values, or pass --task_type "
            "classification."
        )
    return "categorical"
