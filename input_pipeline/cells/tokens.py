"""Free text as tokens."""

from typing import Any

from input_pipeline.ops import Ops

_FIRST_CHARACTERS = r"(?s)^(.{1000}).+$"  # Bounds the work that one cell can cause.
_OWN_TOKEN = r"([^\pL\pM\pN\s]|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])"


def normalised(ops: Ops, text: Any) -> Any:
    """The start of the text in lower case, with single spaces."""
    text = ops.replace(text, _FIRST_CHARACTERS, r"\1")
    # Arrow and TensorFlow lower these two letters differently.
    text = ops.replace(ops.replace(text, "[Σς]", "σ"), "İ", "i")
    return ops.replace(ops.lower(text), r"[\s\pZ\pC]+", " ")


def tokens(ops: Ops, text: Any) -> tuple[Any, Any]:
    """The fingerprint and the row of each word or symbol in normalised text."""
    words, rows = ops.words(ops.replace(text, _OWN_TOKEN, r" \1 "))
    return ops.fingerprint(words), rows
