"""Rules for a column's vocabulary of categories.

A lookalike is another spelling of a known category, such as `PARIS.` for `Paris`. `matching` finds
lookalikes in Python, and `graph_matching` does so inside an exported graph. `letter_case` decides
whether case tells a column's categories apart. `singletons` removes the categories that only one
training row has.
"""
