"""Reading files and frames into blocks of rows.

Callers open a `table.Table`, with an `expected.Expected` for what they know of it, and get blocks.

1. `paths` lists the files, and `sources` picks a reader for each: `csv/`, or one of `formats/`.
   `decoding` turns a text file into UTF-8, and `layout/` tells its data from titles and notes.
2. `names` matches the column names to the expected ones, and `partitions` adds the columns that
   folder names hold. `union` adds blank ones for `--union_columns`. Where a needed column is still
   absent, `absent_columns` words the advice.
3. Each reader gives tasks that produce one block each. `bundles` joins those of small files, and
   `workers` runs them on threads or on Dask.
4. A block's columns are `block.Cells`, or `typed_cells.TypedCells` where the source has types.
   `conventions` detects how a file writes numbers and dates, and `pool` lets one rule run on many
   columns at once.
"""
