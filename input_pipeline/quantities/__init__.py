"""Rules for whole columns of quantities, that is, of numbers or times.

`parsing` reads a column's cells by the formats that training stored. The other modules weigh the
cells together: `sentinels` finds numbers such as -9999 that mean "missing", `scales` tells
fractions from percentages, `ambiguity` says when a flag must settle how a cell is read, and
`outliers` finds likely slips. The rules for a single cell are in `input_pipeline.cells`.
"""
