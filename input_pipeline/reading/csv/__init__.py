"""Reading CSV files.

`file` ties the steps together. `header` finds the delimiter and the column names, and `footer` cuts
off what stands below the table. `records` cuts the text between them into pieces of whole rows, by
the rules in `quotes`, and `parser` makes a block of each piece. On a Dask cluster, `byte_ranges`
lets each worker read its own pieces.
"""
