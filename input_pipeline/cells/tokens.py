"""Normalising free text, and splitting it into tokens.

`ops` are a back end's string operations, such as Arrow's or TensorFlow's. Patterns are RE2.
"""

from input_pipeline.ops import CellOps
from utils.arrays import T

MOST_CHARACTERS = 1000  # Bounds the work that one cell can cause.
# A character that is a token by itself: a symbol, or one of a script without spaces.
ONE_CHARACTER_TOKEN = r"([^\pL\pM\pN\s]|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])"


def normalised(ops: CellOps[T], text: T) -> T:
    """Return the first `MOST_CHARACTERS` of each text, in lower case and with single spaces."""
    text = ops.replace(text, rf"(?s)^(.{{{MOST_CHARACTERS}}}).+$", r"\1")
    # Arrow and TensorFlow lower these two letters differently.
    text = ops.replace(ops.replace(text, "[Σς]", "σ"), "İ", "i")
    # A run of spaces, Unicode separators and control or format characters becomes one space.
    return ops.replace(ops.lower(text), r"[\s\pZ\pC]+", " ")


def fingerprinted_tokens(ops: CellOps[T], text: T) -> tuple[T, T]:
    """Return the fingerprint and the row of each word or symbol in normalised text.

    A fingerprint is an integer hash, and the row is the index of the token's text. Both results are
    flat. This is how a text column is split if its `Column.fingerprints_tokens` is set.
    """
    words, rows = ops.words(ops.replace(text, ONE_CHARACTER_TOKEN, r" \1 "))
    return ops.fingerprint(words), rows
