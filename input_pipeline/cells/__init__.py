"""How one cell's text becomes a number, a date, a category or tokens.

Most rules here are written against `CellOps`, so the same code reads files with Arrow and builds
the exported TensorFlow graph. That is why they use whole-array patterns and arithmetic, where plain
Python would call a parser.

Every cell first passes `missing`. Then `numbers` reads amounts, helped by `currencies` and `units`.
`dates` reads times, helped by `date_layouts` and `zones`. `categories` and `tokens` normalise the
other two kinds.
"""
