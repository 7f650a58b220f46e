"""Columns' statistics from rows in memory, above all without the validation rows."""

from itertools import compress

import numpy as np

from input_pipeline.column import Column
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.values import category_keys
from utils.arrays import Array

_DERIVED_QUANTILES = 65  # For a computed column, which the table lacks. They bound 64 buckets.


def without_validation(schema: Schema, training: Rows, validation: Rows) -> Schema:
    """Return the schema as if the validation rows were unknown. Kinds, formats and classes stay."""
    values, held_out = training.values.newest(), validation.values.newest()
    rows = schema.rows - len(validation)
    numeric = list(zip(schema.features("numeric", "datetime"), values.numbers.T, strict=True))
    target = schema.with_role("target")
    labels_are_cells = training.labels.ndim == 1 and not schema.with_role("exposure")
    if target and target.kind == "numeric" and labels_are_cells:
        numeric.append((target, training.labels))
    changed = {column.name: with_statistics(column, numbers, rows) for column, numbers in numeric}
    for index, column in enumerate(schema.features("categorical")):
        keys = held_out.categories[:, index]
        new_keys = np.setdiff1d(keys, values.categories[:, index])
        changed[column.name] = _without_rows(column, keys, new_keys)
    columns = [changed.get(column.name, column) for column in schema.columns]
    return schema.model_copy(update={"rows": rows, "columns": columns})


def described_columns(prefix: str, matrix: Array) -> list[Column]:
    """Describe each column of a matrix of derived numbers. Their names are `prefix 0` and so on."""
    return [
        with_statistics(Column(name=f"{prefix} {place}", kind="numeric"), numbers)
        for place, numbers in enumerate(matrix.T)
    ]


def with_statistics(column: Column, numbers: Array, rows: int | None = None) -> Column:
    """Return the column with the statistics of these numbers.

    If they are a sample of a table's column that has `rows` rows, the count of missing cells is
    scaled up, and the column keeps its number of quantiles.
    """
    known = numbers[~np.isnan(numbers) & ~np.isin(numbers, column.sentinels)]
    sample = known if len(known) else np.zeros(1)
    # Negating twice makes the division round up.
    unknown = -((len(known) - len(numbers)) * (rows or len(numbers)) // len(numbers))
    levels = np.linspace(0, 1, _DERIVED_QUANTILES if rows is None else len(column.quantiles))
    statistics = {
        "missing": unknown - min(unknown, column.invalid),
        "invalid": min(unknown, column.invalid),
        "distinct": len(np.unique(known)),
        "mean": float(sample.mean()),
        "std": float(sample.std()),
        "quantiles": np.quantile(sample, levels, method="nearest").tolist(),
    }
    return column.model_copy(update=statistics)


def _without_rows(column: Column, keys: Array, new_keys: Array) -> Column:
    """Return a categorical column with some rows taken out of its statistics.

    A key is the integer that stands for a category, and `keys` has one for each of those rows.
    `new_keys` are the categories that no training row in memory has. They are removed whatever
    their counts, since rows that are not in memory may hold them too. The column's `singletons`
    is the number of categories of one row, which it counts but does not list.
    """
    counted_keys, keys = category_keys(column, [*column.vocabulary, ""]), np.sort(keys)
    held_out = np.searchsorted(keys, counted_keys, "right") - np.searchsorted(keys, counted_keys)
    remaining = np.maximum(0, [*column.counts, column.missing] - held_out)
    *counts, missing = np.where(np.isin(counted_keys, new_keys), 0, remaining).tolist()
    count_of = dict(zip(column.vocabulary, counts, strict=True))
    vocabulary = sorted(filter(count_of.get, count_of), key=lambda text: (-count_of[text], text))
    is_still_rare = ~np.isin(category_keys(column, column.rare or []), new_keys)
    rare = column.rare and list(compress(column.rare, is_still_rare))
    new_singletons = np.setdiff1d(new_keys, category_keys(column, column.spellings))
    singletons = max(0, column.singletons - len(new_singletons))
    listed = {*vocabulary, *(rare or [])}
    removed = len(column.spellings[:-1]) - len(listed) + column.singletons - singletons
    statistics = {
        "vocabulary": vocabulary,
        "counts": [count_of[text] for text in vocabulary],
        "rare": rare,
        "rare_counts": list(compress(column.rare_counts, is_still_rare)),
        "singletons": singletons,
        "variants": {text: known for text, known in column.variants.items() if known in listed},
        "missing": missing,
        "distinct": column.distinct - removed,
    }
    return column.model_copy(update=statistics)
