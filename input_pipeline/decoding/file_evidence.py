"""Refusals that no single block can decide, and the evidence that a file's blocks collect for them.

A file is refused if nearly all of a column is unreadable, if much of it is in another unit, or if a
cell such as `1.234` can be read two ways and nothing settles which. The two *readings* of such a
cell are told apart by a boolean: day first or not, a decimal comma or not, a fraction or a
percentage.

A block is a run of a file's rows that is decoded on its own.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from input_pipeline.decoding.cell_example import CellExample
from input_pipeline.reading.conventions import MIN_PARSED_SHARE
from utils.errors import InputError

# Unreadable cells are unusual if as many of them in a row are less likely than this, at the
# rate at which training had such cells.
_LEAST_CHANCE = 0.01
# So many cells in another unit or currency, at this share of the filled ones, are no slips.
_LEAST_IN_OTHER_UNITS, _LEAST_SHARE_IN_OTHER_UNITS = 3, 0.25


class FileColumn(NamedTuple):
    """One column of one file."""

    file: str
    name: str


class Guess(NamedTuple):
    """A cell that reads two ways, in a block that did not show which.

    Attributes:
        cell: The first such cell.
        fix: Advice on how the user can settle it.
        training_showed: Whether training's cells support the guess. If so, it stands unless the
            file shows only the other reading. If not, it stands only if the file shows it too.
    """

    cell: CellExample
    fix: str
    training_showed: bool = False


class Unreadable(NamedTuple):
    """A column's unreadable cells in one file.

    Attributes:
        cell: The first of them.
        expected: Advice that says what training's cells were like.
        usual_share: The share of training's filled cells that were unreadable.
    """

    cell: CellExample
    expected: str
    usual_share: float


@dataclass
class FileEvidence:
    """What some blocks showed about their files. `+` joins that of consecutive blocks.

    Attributes:
        rows: The number of rows in each file.
        shown: The readings that some block's cells proved, for each column of each file.
        guesses: The readings that some block had to guess, by the column and the reading.
        unreadable: The columns that have unreadable cells.
        unreadable_cells: How many such cells each of those columns has.
        other_unit_cells: How many of those are numbers in another unit or currency.
        blank_cells: How many missing cells each has, in the blocks that have unreadable ones.
    """

    rows: Counter[str] = field(default_factory=Counter)
    shown: set[tuple[FileColumn, bool]] = field(default_factory=set)
    guesses: dict[tuple[FileColumn, bool], Guess] = field(default_factory=dict)
    unreadable: dict[FileColumn, Unreadable] = field(default_factory=dict)
    unreadable_cells: Counter[FileColumn] = field(default_factory=Counter)
    other_unit_cells: Counter[FileColumn] = field(default_factory=Counter)
    blank_cells: Counter[FileColumn] = field(default_factory=Counter)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.rows + other.rows,
            self.shown | other.shown,
            other.guesses | self.guesses,
            other.unreadable | self.unreadable,
            self.unreadable_cells + other.unreadable_cells,
            self.other_unit_cells + other.other_unit_cells,
            self.blank_cells + other.blank_cells,
        )

    def include(self, other: Self) -> None:
        """Take in another schema's evidence about the same block, without counting a row twice."""
        self.shown |= other.shown
        self.guesses = other.guesses | self.guesses
        self.unreadable = other.unreadable | self.unreadable
        self.unreadable_cells |= other.unreadable_cells
        self.other_unit_cells |= other.other_unit_cells
        self.blank_cells |= other.blank_cells

    def refuse_faulty_files(self) -> None:
        """Refuse an unsettled guess or an unreadable column. Call this after the last block."""
        self.refuse_guesses()
        for column, (cell, expected, usual_share) in self.unreadable.items():
            rows, count = self.rows[column.file], self.unreadable_cells[column]
            filled = rows - self.blank_cells[column]
            is_lone_slip = count == 1 and rows > 2
            is_unusual = usual_share**count < _LEAST_CHANCE
            is_unreadable = count >= MIN_PARSED_SHARE * filled and is_unusual and not is_lone_slip
            least_mixed = max(_LEAST_IN_OTHER_UNITS, _LEAST_SHARE_IN_OTHER_UNITS * filled)
            if is_unreadable or self.other_unit_cells[column] >= least_mixed:
                raise InputError(
                    f"the model needs the column {column.name!r}, but {count:,} of its {filled:,} "
                    f"filled cell(s) in {column.file} cannot be read, such as {cell}. {expected} "
                    "If such cells are missing values, list them in --na_values."
                )

    def refuse_guesses(self) -> None:
        """Refuse a cell that reads two ways, if neither its file nor training shows which."""
        for (column, reading), guess in self.guesses.items():
            follows_training = guess.training_showed and (column, not reading) not in self.shown
            if (column, reading) not in self.shown and not follows_training:
                raise InputError(
                    f"in the column {column.name!r}, {guess.cell} can be read two ways, and "
                    f"neither the other cells nor training settle which. {guess.fix}"
                )
