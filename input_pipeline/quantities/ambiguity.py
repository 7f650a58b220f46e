"""When a cell that reads two ways, such as `1.234` or `01/02/2021`, needs a flag to settle it.

The two readings are a decimal point or comma, or the month or the day first.
"""

# The flag that settles the reading, for each kind of column.
FLAGS = {"numeric": "--decimal '.' or ','", "datetime": "--date_format, such as '%d/%m/%Y'"}
# Cells in the rarer convention count as mere mistakes, up to this share of those in the commoner.
SLIPS = 1 / 20


def is_torn(only_first: float, only_second: float) -> bool:
    """Tell whether both readings are needed too often for either to be a column's convention.

    The arguments count the cells that only the first reading, or only the second, can parse.
    """
    return min(only_first, only_second) > SLIPS * max(only_first, only_second)


def needs_decimal_flag(cell: str, delimiter: str) -> bool:
    """Tell whether a number such as `1,234` is unclear, given only its file's delimiter.

    Semicolons go with either mark. Elsewhere a point is a decimal point, but only a file with
    commas between its cells shows that a comma is a thousands mark.
    """
    return delimiter == ";" or ("," in cell and delimiter != ",")
