"""Column names that are stacked over several rows of a header.

A *label* is a cell of an upper row that stands over a group of the names below it:

    town,Sales,
    ,units,value

Here `Sales` is a label, and the columns are named `town`, `Sales units` and `Sales value`.

A `Row` is the texts of one row, and a `Record` holds those as its `cells`. If a spreadsheet merged
some of the cells sideways, the record's `merged` has the row's texts with each merged text repeated
in all its columns.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import groupby, zip_longest

from input_pipeline.reading.layout.rows import (
    Record,
    Row,
    amount_columns,
    could_be_names,
    looks_like_data,
)
from input_pipeline.reading.names import folded


def joined_names(records: Sequence[Record], known: Collection[str] = ()) -> list[str]:
    """Return the column names that the rows of a header make together, such as `Sales units`.

    `known` holds the names that the caller expects, `folded` so that case and spacing do not count.
    If it holds a column's name in the bottom row but not its joined name, the label is left off.
    """
    *uppers, bottom = records
    if not uppers:
        return bottom.cells
    joined = bottom.merged or bottom.cells
    for upper in reversed(uppers):
        pairs = zip_longest(_label_of_each_column(upper, joined), joined, fillvalue="")
        joined = [name if label == name else f"{label} {name}".strip() for label, name in pairs]
    counts = Counter(bottom.cells)
    # Without merged cells or a blank name, nothing shows where the last label ends. In that case,
    # if some bottom names repeat, only the repeated ones get a label.
    is_open_ended = not uppers[-1].merged and not counts[""] and len(counts) < len(bottom.cells)

    def choose(full_name: str, bottom_name: str) -> str:
        if not bottom_name or counts[bottom_name] > 1 or folded(full_name) in known:
            return full_name
        return bottom_name if is_open_ended or folded(bottom_name) in known else full_name

    return [choose(*pair) for pair in zip_longest(joined, bottom.cells, fillvalue="")]


def is_row_of_labels(upper: Record, names: Row, below: Sequence[Row]) -> bool:
    """Tell whether `upper` labels groups of the `names` just under it, and neither row is data.

    `below` are the rows under both.
    """
    pairs = zip_longest(_label_of_each_column(upper, names), names, fillvalue="")
    # Each run of columns under one label, as that label and the names of those columns.
    runs = [
        (label, [name for _, name in run]) for label, run in groupby(pairs, lambda pair: pair[0])
    ]
    # A group is a run with a label and at least two different names.
    groups = [run for label, run in runs if label and len(set(run) - {""}) > 1]
    if not groups or looks_like_data(upper.cells) or not could_be_names(names, below):
        return False
    # The name under each upper cell that stands over no group. It may be blank.
    ungrouped = [run[0] for label, run in runs if label and len(set(run)) == 1]
    if ungrouped and not any(ungrouped):
        return True  # The other columns have their names in the upper row alone.
    grouped = [name for group in groups for name in group]
    if len(groups) > 1 and len(set(grouped)) < len(grouped):
        return True  # Only the labels tell the names apart.
    # Otherwise the upper row must have merged cells, and some column below must hold numbers or
    # times. The label of a lone group that starts in the first column counts as the table's title.
    _, first_run = runs[0]
    is_title = len(groups) == 1 and groups[0] is first_run
    return bool(upper.merged) and not is_title and bool(amount_columns(below))


def _label_of_each_column(upper: Record, names: Row) -> list[str]:
    """Return the label over each name, or an empty text where there is none.

    A CSV file has a merged label only in the first column that it spans. So the label is carried on
    to the right, until the next label or a blank name.
    """
    if upper.merged:
        return upper.merged
    labels = upper.cells + [""] * (len(names) - len(upper.cells))
    for column in range(1, len(names)):
        if not labels[column] and names[column] and names[column - 1]:
            labels[column] = labels[column - 1]
    return labels
