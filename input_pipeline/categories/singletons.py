"""Singletons: categories that only one training row has, and that a job therefore forgets.

Such a value, say an e-mail address, identifies its row and teaches a model nothing. The schema
keeps only their number, so that no export holds them, and a model reads them as unseen both in
training and in serving.
"""

from collections.abc import Collection

from input_pipeline.column import Column
from input_pipeline.labels.target import Target
from input_pipeline.schema import Schema

# Good and Turing's estimate overshoots where every category has two rows by design, as in a paired
# study. So the estimate is capped at this many new rows for each singleton, which a random sample
# seldom exceeds.
_MOST_RETURNS = 3


def without_singletons(schema: Schema, target: Target, series: Collection[str] = ()) -> Schema:
    """Return the schema without singletons, except among the target's classes.

    `series` names columns that keep all their categories, such as one that tells time series apart.
    """
    columns = []
    for column in schema.columns:
        classes = target.targets.get(column.name, target).classes if column.role == "target" else ()
        columns.append(column if column.name in series else forget_singletons(column, classes))
    return schema.with_columns(columns)


def forget_singletons(column: Column, kept: Collection[str] = ()) -> Column:
    """Return the column without the categories of one row, except those to be `kept`.

    They go from the `vocabulary`, which has the commonest categories, and from `rare`, which has
    the next ones.
    """
    kept = set(kept)

    def recurring(texts: list[str], counts: list[int]) -> dict[str, int]:
        pairs = zip(texts, counts, strict=True)
        return {text: count for text, count in pairs if count > 1 or text in kept}

    common = recurring(column.vocabulary, column.counts)
    rare = recurring(column.rare or [], column.rare_counts)
    forgotten = len(column.counts) + len(column.rare_counts) - len(common) - len(rare)
    if not forgotten:
        return column
    changes = {
        "vocabulary": list(common),
        "counts": list(common.values()),
        "rare": None if column.rare is None else list(rare),
        "rare_counts": list(rare.values()),
        "singletons": column.singletons + forgotten,
    }
    return column.model_copy(update=changes)


def returning_singletons(column: Column) -> int:
    """Estimate how many rows of a new sample of training's size repeat a forgotten singleton.

    By the Good-Turing estimate, that is twice the number of categories with exactly two rows.
    """
    return min(2 * column.counts.count(2), _MOST_RETURNS * column.singletons)
