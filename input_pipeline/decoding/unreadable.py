"""Refusing a value in a request to the server that cannot be read.

In a file, such a cell counts as missing, with a notice. A client would not see a notice.
"""

from typing import Self

from input_pipeline.decoding.block_reader import BlockReader
from utils.errors import InputError

_MAX_CHARACTERS_IN_ERROR = 80


class UnreadableValue(InputError):
    """A value of the request cannot be read. `column` is the name of its column."""

    column = ""

    @classmethod
    def at(cls, place: str, column: str, reason: str) -> Self:
        """Make the error for a value at this place, such as "instance 3"."""
        error = cls(f"{place}, column {column!r}: {reason}.")
        error.column = column
        return error


def refuse_unreadable(reader: BlockReader) -> None:
    """Raise if the reader met a cell that cannot be read, or that can be read in two ways."""
    reader.faults.evidence.refuse_guesses()
    for (fault, name), example in reader.faults.examples.items():
        if fault == "unreadable":
            text = example.text[:_MAX_CHARACTERS_IN_ERROR]
            kind = "a number" if reader.schema.named(name).kind == "numeric" else "a date"
            reason = f"{text!r} is not {kind}. For a missing value, send null or an empty cell"
            raise UnreadableValue.at(example.place(), name, reason)
