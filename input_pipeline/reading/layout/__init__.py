"""Telling a table's rows of data from the rows that people put above and below them.

From top to bottom, a CSV file or a sheet may have these parts, each with its module:

    Office,Leeds,GBP      titles             `titles`
    town,Sales,           a header           `header_rows`; `stacked_names` joins its rows
    ,units,value
    ,[pieces],[GBP]       description rows   `description_rows`
    York,12,340.5         data
    Total,12,340.5        totals             `totals`, which also serves the other formats
    Source: our shops     notes              `notes`

All of them look only at rows of trimmed text, so they do not depend on the format. `rows` has the
tests that they share.
"""
