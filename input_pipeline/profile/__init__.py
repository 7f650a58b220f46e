"""Profiling: the passes over the training rows that settle the schema.

`profiler.profile` is the entry. It takes each column's role from `roles`, and has `table_survey`
pass over the table. There `block_survey` and `typed_summary` make a `summary` of each column, under
every reading that may later be chosen, so that one pass usually suffices.

The rest decide from a column's summary, in this order:

1. `notation`: whether its values are hidden behind a unit or words such as `unknown`. If so, the
   column is summarised again without them.
2. `targets` and `kinds`: whether it holds numbers, dates, categories or text, and its statistics.
   `two_readings` chooses the decimal mark or the order of dates, and `categories` the vocabulary.
3. `formats`: its currency, percentages, sentinels and, with `centuries`, its two-digit years. If
   those change its values, the column is measured again.
"""
