"""A schema's statistics, taken again without the validation rows."""

from itertools import compress

import numpy as np

from input_pipeline.column import Column
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.values import category_keys
from utils.arrays import Array


def without_validation(schema: Schema, training: Rows, validation: Rows) -> Schema:
    """The schema as if the validation rows were unknown. Kinds, formats and classes stay."""
    values, held_out = training.values.newest(), validation.values.newest()
    rows = schema.rows - len(validation)
    numbers = list(zip(schema.features("numeric", "datetime"), values.numbers.T, strict=True))
    target = schema.with_role("target")
    as_given = training.labels.ndim == 1 and not schema.with_role("exposure")
    if target and target.kind == "numeric" and as_given:
        numbers.append((target, training.labels))
    columns = {x.name: measured(x, own, len(x.quantiles), rows) for x, own in numbers}
    for index, column in enumerate(schema.features("categorical")):
        keys = held_out.categories[:, index]
        new = np.setdiff1d(keys, values.categories[:, index])
        columns[column.name] = _uncounted(column, keys, new)
    changed = [columns.get(column.name, column) for column in schema.columns]
    return schema.model_copy(update={"rows": rows, "columns": changed})


def measured(column: Column, numbers: Array, quantiles: int, rows: int | None = None) -> Column:
    """The column with the statistics of these numbers, which stand for `rows` rows."""
    known = numbers[~np.isnan(numbers) & ~np.isin(numbers, column.sentinels)]
    some = known if len(known) else np.zeros(1)
    gaps = -((len(known) - len(numbers)) * (rows or len(numbers)) // len(numbers))
    statistics = {
        "missing": gaps - min(gaps, column.invalid),
        "invalid": min(gaps, column.invalid),
        "distinct": len(np.unique(known)),
        "mean": float(some.mean()),
        "std": float(some.std()),
        "quantiles": np.quantile(some, np.linspace(0, 1, quantiles), method="nearest").tolist(),
    }
    return column.model_copy(update=statistics)


def _uncounted(column: Column, keys: Array, new: Array) -> Column:
    """The column without the rows that hold these categories.

    The `new` ones go altogether, since rows that are not in memory may hold them too.
    """
    known, keys = category_keys(column, [*column.vocabulary, ""]), np.sort(keys)
    held_out = np.searchsorted(keys, known, "right") - np.searchsorted(keys, known)
    left = np.maximum(0, [*column.counts, column.missing] - held_out)
    *counts, missing = np.where(np.isin(known, new), 0, left).tolist()
    pairs = zip(column.vocabulary, counts, strict=True)
    ranked = sorted((pair for pair in pairs if pair[1]), key=lambda pair: (-pair[1], pair[0]))
    stays = ~np.isin(category_keys(column, column.rare or []), new)
    rare = column.rare and list(compress(column.rare, stays))
    unlisted = np.setdiff1d(new, category_keys(column, column.spellings))
    singletons = max(0, column.singletons - len(unlisted))
    listed = {*(text for text, _ in ranked), *(rare or [])}
    gone = len(column.spellings[:-1]) - len(listed) + column.singletons - singletons
    statistics = {
        "vocabulary": [text for text, _ in ranked],
        "counts": [count for _, count in ranked],
        "rare": rare,
        "rare_counts": list(compress(column.rare_counts, stays)),
        "singletons": singletons,
        "variants": {text: known for text, known in column.variants.items() if known in listed},
        "missing": missing,
        "distinct": column.distinct - gone,
    }
    return column.model_copy(update=statistics)
