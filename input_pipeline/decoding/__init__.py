"""From blocks of cells to values and labelled rows, by a schema.

`input_pipeline.reading` cuts files into blocks, and this package gives their cells a meaning.
`block_reader` applies the schema as it is stored. `new_file_reader` extends that to files that
training did not profile, which may be written in other ways. `row_reader` adds each row's label,
weight, group, time and `split_column`.

Both readers count odd cells in `faults`, each with a `cell_example` to quote. `file_evidence` and
`misnamed` hold the checks that need a whole file.
"""
