"""The framing for a main table with related ones, such as customers with their orders.

Each row of the main table is one example. It gains *derived columns*, such as the mean amount of a
customer's orders in the last 28 days, and is from then on a plain row. The export takes the derived
columns as inputs, so they are computed outside it, by the same code for every command.

A table's *parent* is the table that it is linked to by a key. Its *host* is the table whose rows
get its derived columns. That is the parent, unless the parent itself only passes the link on.

What is stored:
    options.py: The flag `--related`.
    spec.py: The tables, their links, and the derived columns that training chose.

Computing the derived columns:
    reading.py: Decodes a table's keys (by keys.py), times and values.
    keyed_rows.py: Holds rows on disk, and gives them back by ranges of keys.
    database.py: Joins and aggregates the tables into their hosts, a range of keys at a time.
    aggregates.py: The statistics of the rows before a time. segment_tree.py makes them quick.
    instances.py: The same for the related rows that a request to the server carries.
    sql.py: The same as a query for DuckDB, which the export carries for use in a warehouse.

Training, which framing.py runs in this order:
    linking.py: Profiles the tables, and decides how each is used.
    candidates.py: Lists the derived columns that might help. naming.py names them.
    selection.py: Keeps those that do.
"""
