"""Removing from a spec the derived columns that were not chosen, and what only they needed.

Scoring then does not ask for a table or a column from which nothing is derived.

The *spec* is the stored description of the tables, their links and their derived columns. A *host*
is the table whose rows get the columns derived from a related table, and that related table is one
of its *guests*. A table's *parent* is the table that its key links it to, and it is that one's
*child*. The *main table* has the rows to predict.
"""

from input_pipeline.framings.related.linking import unused
from input_pipeline.framings.related.options import MAIN_TABLE
from input_pipeline.framings.related.spec import RelatedSpec, RelatedTable

_ColumnOfTable = tuple[str, str]  # The name of a table, and the name of one of its columns.


def pruned_spec(spec: RelatedSpec, names: set[str]) -> RelatedSpec:
    """Return the spec with only the named derived columns of the main table, and what they need."""
    needed = {(MAIN_TABLE, name) for name in names}
    derived = []
    # A host comes before its guests, so it is known by then which of their columns it needs.
    for table in spec.tables:
        for column in spec.derived_from(table):
            if (spec.host(table), column.name) in needed:
                derived.append(column)
                needed.update((table.name, name) for name in column.source_columns)

    used_tables = {column.table for column in derived}
    tables = []
    # In reverse, a child comes before its parent. A used child keeps its parent, which links it.
    for table in reversed(spec.tables):
        if table.name not in used_tables:
            continue
        used_tables.add(table.parent)
        if spec.has_date_keys(table):  # The parent's key cannot be read without its date format.
            needed.add((table.parent, table.parent_key))
        tables.append(_with_needed_columns(table, needed))
    tables.reverse()

    unused_tables = [name for name in spec.related_names if name not in used_tables]
    changes = {"tables": tables, "unused_tables": unused_tables, "derived": derived}
    return spec.model_copy(update=changes)


def _with_needed_columns(table: RelatedTable, needed: set[_ColumnOfTable]) -> RelatedTable:
    """Mark all of a table's columns as unused, except its key, its time and the `needed` ones."""
    columns = []
    for column in table.columns.columns:
        if column.name in (table.time, table.key) or (table.name, column.name) in needed:
            columns.append(column)
        else:
            columns.append(unused(column))
    return table.model_copy(update={"columns": table.columns.with_columns(columns)})
