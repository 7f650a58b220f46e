"""The framing for a main table with related ones, such as customers with their orders.

Each row of the main table is one example. It gains *derived columns*, such as the mean amount of a
customer's orders in the last 28 days, and is from then on a plain row. The export takes the derived
columns as inputs, so they are computed outside it, by the same code for every command.

Terms:
    parent: The table that a related table, its *child*, is linked to by a key.
    host: The table whose rows get a related table's derived columns. That is the parent, unless
        the parent is joined or the table is inherited. Then it is the parent's host.
    guest: A related table, as seen from its host.
    joined: A table with one row for each key, whose values are copied to the host.
    aggregated: A table of whose rows the host gets statistics.
    inherited: A table that is aggregated past its parent, as refunds are past their orders.
    lookback: A span of time before a host row's time, to which an aggregate is limited.
    candidate: A derived column that training computes on trial, and keeps only if it helps.
    spec: The stored description of the tables, their links and their derived columns.
    block: A run of rows that is read from a file at once.

framing.py is the entry point, which the rest of tabkiln calls.

What is stored:
    options.py: The flag `--related`.
    spec.py: The tables, their links, and the derived columns that training chose.

Computing the derived columns:
    opening.py: Opens the related tables' files.
    reading.py: Decodes a table's keys (by keys.py), times (by times.py) and values.
    keyed_rows.py: Holds rows on disk, and gives them back by ranges of keys.
    database.py: Joins and aggregates the tables into their hosts, a range of keys at a time.
    aggregates.py: The statistics of the rows before a time. segment_tree.py makes them quick.
    matching.py: Refuses a link whose keys match almost nothing.
    widening.py: Adds the derived columns to a main table.
    instances.py: Derives the columns from the related rows that a request to the server carries.
    sql.py: Writes a query for DuckDB that derives the columns in a warehouse. sql_cells.py writes
        its expressions for single cells.

Training, which fitting.py runs:
    linking.py: Profiles the tables, and decides how each is used.
    choosing.py: Chooses the derived columns, with the three files below.
    candidates.py: Lists the derived columns that might help. naming.py names them.
    selection.py: Finds those that do help.
    pruning.py: Removes the others from the spec, with the tables that only they needed.
"""
