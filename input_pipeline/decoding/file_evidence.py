"""What the blocks of a file add up to, for the refusals that no single block can decide."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from input_pipeline.profile.summary import CellExample
from input_pipeline.reading.conventions import MIN_PARSED_SHARE
from utils.errors import InputError

# Below this chance, a file's unreadable cells are not the kind of slips that training had too.
_LEAST_CHANCE = 0.01


class FileColumn(NamedTuple):
    """One column of one file."""

    file: str
    name: str


class Guess(NamedTuple):
    """A cell that reads two ways, in a block that did not show which.

    A reading that `training_showed` stands unless the file shows only the other. Any other guess
    stands only if the file shows it. `fix` says how the user can settle it.
    """

    cell: CellExample
    fix: str
    training_showed: bool = False


class Unreadable(NamedTuple):
    """The first unreadable cell, what training had instead, and its share of such cells."""

    cell: CellExample
    expected: str
    usual_share: float


@dataclass
class FileEvidence:
    """The counts and findings of some blocks. `+` merges them, and `refuse_faulty_files` judges them.

    A reading is one of two, and so a boolean: day first or not, a decimal comma or not.
    """

    rows: Counter[str] = field(default_factory=Counter)
    shown: set[tuple[FileColumn, bool]] = field(default_factory=set)
    guesses: dict[tuple[FileColumn, bool], Guess] = field(default_factory=dict)
    unreadable: dict[FileColumn, Unreadable] = field(default_factory=dict)
    unreadable_cells: Counter[FileColumn] = field(default_factory=Counter)
    blank_cells: Counter[FileColumn] = field(default_factory=Counter)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.rows + other.rows,
            self.shown | other.shown,
            other.guesses | self.guesses,
            other.unreadable | self.unreadable,
            self.unreadable_cells + other.unreadable_cells,
            self.blank_cells + other.blank_cells,
        )

    def include(self, other: Self) -> None:
        """Take in another schema's evidence about the same block, without counting a row twice."""
        self.shown |= other.shown
        self.guesses = other.guesses | self.guesses
        self.unreadable = other.unreadable | self.unreadable
        self.unreadable_cells |= other.unreadable_cells
        self.blank_cells |= other.blank_cells

    def refuse_faulty_files(self) -> None:
        """Refuse a file, once it is read whole, that has an open guess or an unreadable column."""
        self.refuse_guesses()
        for column, (cell, expected, usual_share) in self.unreadable.items():
            rows, count = self.rows[column.file], self.unreadable_cells[column]
            filled = rows - self.blank_cells[column]
            is_lone_slip = count == 1 and rows > 2
            if (
                count >= MIN_PARSED_SHARE * filled
                and not is_lone_slip
                and usual_share**count < _LEAST_CHANCE
            ):
                raise InputError(
                    f"the model needs the column {column.name!r}, but {count:,} of its {filled:,} "
                    f"filled cell(s) in {column.file} cannot be read, such as {cell}. {expected} "
                    "If such cells are missing values, list them in --na_values."
                )

    def refuse_guesses(self) -> None:
        """Refuse a cell that reads two ways, if neither its file nor training shows which."""
        for (column, reading), guess in self.guesses.items():
            is_contradicted = (column, not reading) in self.shown
            if (column, reading) not in self.shown and (
                is_contradicted or not guess.training_showed
            ):
                raise InputError(
                    f"in the column {column.name!r}, {guess.cell} can be read two ways, and "
                    f"neither the other cells nor training settle which. {guess.fix}"
                )
