"""From files to the arrays that models learn from.

| Step | Packages |
|---|---|
| Cut files into blocks of cells | `reading`, and `preparing` to rewrite them |
| Settle a `schema` of `column`s | `profile`, with `sketches` |
| Turn cells into `values` and labelled `rows` | `decoding`, `labels` |
| Make examples of rows, and split them | `framings`, `dataset`, `splits`, `requests` |
| Encode examples for learners | `features`, which are `nodes` |

The rules that these steps share are in `cells` for one cell, and in `quantities` and `categories`
for a whole column. Those that also run inside an export are written against `ops`. `drift`,
`segments` and `learned_rows` serve the reports on new data.
"""
