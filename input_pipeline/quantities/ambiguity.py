"""When a cell that reads two ways, such as `1.234` or `01/02/2021`, needs a flag to settle it."""

FLAGS = {"numeric": "--decimal '.' or ','", "datetime": "--date_format, such as '%d/%m/%Y'"}
SLIPS = 1 / 20  # Up to this share of cells in the other convention are slips.


def is_torn(first: float, second: float) -> bool:
    """Whether a column with so many cells that need each of two readings settles on neither."""
    return min(first, second) > SLIPS * max(first, second)


def needs_decimal_flag(cell: str, delimiter: str) -> bool:
    """Whether a two-way number stays in doubt, where its file's delimiter is all the evidence.

    Semicolons go with either mark. Elsewhere a point is a decimal point, but only a file with
    commas between its cells shows that a comma is none.
    """
    return delimiter == ";" or ("," in cell and delimiter != ",")
