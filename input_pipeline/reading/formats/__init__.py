"""The readers of formats whose columns have types, which is all of them but CSV.

Each is a subclass of `base.TypedSource` that gives batches of Arrow columns:

- `arrow_files` (Parquet and Feather), `delta`, `bigquery` and `json_lines`
- `frames`, for pandas, Dask and Arrow data in Python
- `workbook`, which gets a sheet's values from `sheet_grid`, and their formats from `sheet_markup`

`nested` makes columns of structs and lists, `python_values` makes Arrow columns of Python objects,
and `serial_dates` reads the numbers that spreadsheets leave among dates.
"""
