"""Requests that come from no file: from the stored statistics of each column, or from values."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.schema import Column, Schema
from input_pipeline.values import Examples, Values, category_keys, iso_dates
from utils.arrays import Array, Arrays

_UNSEEN = "an unseen category"


def reference_rows(schema: Schema, count: int) -> Arrays:
    """Inputs of the `json` signature. Each column is shuffled on its own, and is constant within an
    example.
    """
    random, rows = np.random.default_rng(0), {}
    for column in schema.inputs:
        values = random.permutation(_values(column, count, schema.rows))
        rows[str(column.alias)] = values.repeat(schema.example_rows).reshape(
            -1, *schema.example_shape
        )
    return rows


def request_for(schema: Schema, examples: Examples) -> Arrays:
    """Inputs of the `json` signature that read as these examples."""
    return inputs_of(schema, examples.source_rows())


def inputs_of(schema: Schema, values: Values) -> Arrays:
    """The same for the examples whose rows lie end to end in `values`."""
    found = [
        _numbers(*each)
        for each in zip(schema.features("numeric", "datetime"), values.numbers.T, strict=True)
    ]
    for column, keys in zip(schema.features("categorical"), values.categories.T, strict=True):
        places = pc.index_in(keys, pa.array(category_keys(column, column.spellings))).fill_null(-1)
        found.append(_texts([*column.spellings, _UNSEEN])[places.to_numpy()])
    found += [_texts(text.to_pylist()) for text in values.texts]
    columns = [
        x
        for kinds in (("numeric", "datetime"), ["categorical"], ["text"])
        for x in schema.features(*kinds)
    ]
    given = dict(zip((column.name for column in columns), found, strict=True))
    blank, shape = np.full(len(values), "", object), (-1, *schema.example_shape)
    return {str(x.alias): given.get(x.name, blank).reshape(shape) for x in schema.inputs}


def _texts(texts: Sequence[str]) -> Array:
    return np.array(texts, object)


def _numbers(column: Column, numbers: Array) -> Array:
    if column.kind == "numeric":
        return numbers
    times = pa.array(numbers).dictionary_encode()
    return _texts(iso_dates(times.dictionary.to_numpy(), "us").tolist())[times.indices.to_numpy()]


def _values(column: Column, count: int, rows: int) -> Array:
    """Spread as in training, missing values included. A text is compared with no text."""
    if column.kind == "categorical":
        totals = np.cumsum([*column.counts, column.singletons, column.missing])
        places = np.searchsorted(totals, _middles(count) * totals[-1])
        return _texts([*column.vocabulary, _UNSEEN, ""])[places]
    if column.kind not in ("numeric", "datetime"):
        return np.full(count, "", object)
    numbers = np.full(count, np.nan)
    present = count - round(count * (column.missing + column.invalid) / rows)
    if present and column.quantiles:
        numbers[:present] = _with_mean(column, present)
    return _numbers(column, numbers)


def _with_mean(column: Column, count: int) -> Array:
    """Quantiles. The outermost stands in for the tail, so that their mean is the column's."""
    numbers = np.quantile(column.quantiles, _middles(count), method="nearest")
    short = count * column.mean - numbers.sum()
    numbers[-1 if short > 0 else 0] += short
    return numbers


def _middles(count: int) -> Array:
    return (np.arange(count) + 0.5) / count
