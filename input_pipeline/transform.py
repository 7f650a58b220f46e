"""Transforms from a table of rows to a table of examples. Learners know only the examples."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from input_pipeline.exposure import ChangedRows, Exposure, changed
from input_pipeline.forecasts.features import FRAME, StepFeatures, category_columns
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.rows import Rows
from input_pipeline.schema import Forecasting, Schema, Window
from input_pipeline.sentinels import Sentinels
from input_pipeline.values import Values, seconds_of
from input_pipeline.windows.direction import times_in_order
from input_pipeline.windows.gathered import Windows
from input_pipeline.windows.history import History
from input_pipeline.windows.lags import Lags
from utils.arrays import Array, Arrays, T
from utils.errors import InputError

Arrangement = Iterator[tuple[Array, Array]]


class Transform:
    """Each row is an example. `schema` has the examples' columns.

    A transform that is `rowwise` can take a table block by block. Others need all of it.
    """

    rowwise = True
    examples_a_request = 1

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def __call__(self, ops: Ops[T], rows: Values[T]) -> Values[T]:
        """The examples whose rows lie end to end in `rows`."""
        return rows

    def views(self, ops: Ops[T], rows: Values[T]) -> tuple[Values[T], Values[T]]:
        """The examples, and what a head sees of each: as a rule, the last of its rows."""
        return self(ops, rows), rows

    def by_request(self, ops: Ops[T], answers: dict[str, T]) -> dict[str, T]:
        """The examples' answers, with one entry for each of an export's requests."""
        return answers

    def labelled(self, rows: Rows, source: str) -> Rows:
        """The examples to train on or to score, from the rows of the table named `source`."""
        return rows

    def with_order(self, about: Arrays, inputs: Arrays) -> Arrays:
        """Add to the facts `about` a table's rows any order that their `json` inputs imply."""
        return about

    def arranged(self, count: int, about: Arrays, source: str, most: int) -> Arrangement:
        """Batches of `most` examples among `count` rows: their rows, and the row that each answers.

        There is one for each row, or with `about["usable"]` for each such row that can be scored.
        Absent history is row -1.
        """
        rows = np.flatnonzero(about["usable"]) if "usable" in about else np.arange(count)
        return ((rows[batch], rows[batch]) for batch in _batches(len(rows), most))


class ExposureTransform(Transform):
    """Each row is an example of a rate, and its exposure is no column to learn from."""

    def __init__(self, schema: Schema, exposure: Exposure) -> None:
        columns = [column for column in schema.columns if column.role != "exposure"]
        self.schema, self._exposure = schema.model_copy(update={"columns": columns}), exposure

    def __call__(self, ops: Ops[T], rows: Values[T]) -> Values[T]:
        return self._exposure.hidden(ops, rows)

    def labelled(self, rows: Rows, source: str) -> Rows:
        """The rows as rates.

        Rows that were never at risk tell nothing."""
        at_risk = np.flatnonzero(self._exposure(ARRAYS, rows.values.whole()))
        return self._exposure.rates(rows.take(at_risk))


class SentinelTransform(Transform):
    """The examples of a rowwise transform, with a gap and a mark in place of each sentinel."""

    def __init__(self, inner: Transform) -> None:
        self._inner, self._sentinels = inner, Sentinels(inner.schema)
        self.schema = self._sentinels.schema

    def __call__(self, ops: Ops[T], rows: Values[T]) -> Values[T]:
        return self._sentinels(ops, self._inner(ops, rows))

    def labelled(self, rows: Rows, source: str) -> Rows:
        rows = self._inner.labelled(rows, source)
        examples = ChangedRows(rows.values, ()) if isinstance(rows.values, Values) else rows.values
        return replace(rows, values=changed(examples, partial(self._sentinels, ARRAYS)))


class WindowTransform(Transform):
    """Each example is the last rows of a series, and its label may lie ahead of them."""

    rowwise = False

    def __init__(self, schema: Schema, window: Window) -> None:
        self._source, self._window, self._lags = schema, window, Lags(schema, window)
        self.schema = self._lags.schema
        self._widths = (
            len(schema.features("numeric", "datetime")),
            len(schema.features("categorical")),
        )

    def __call__(self, ops: Ops[T], rows: Values[T]) -> Values[T]:
        rows = self._without_dropped(ops, rows)
        size, tables = self._window.size, (rows.numbers, rows.categories)
        numbers, categories = (
            ops.reshape(table, [ops.count(table) // size, size, width])
            for table, width in zip(tables, self._widths, strict=True)
        )
        texts = [text[size - 1 :: size] for text in rows.texts]
        return self._lags(ops, Values(numbers, categories, texts))

    def views(self, ops: Ops[T], rows: Values[T]) -> tuple[Values[T], Values[T]]:
        last = slice(self._window.size - 1, None, self._window.size)
        newest = Values(rows.numbers[last], rows.categories[last], [x[last] for x in rows.texts])
        return self(ops, rows), self._without_dropped(ops, newest)

    def labelled(self, rows: Rows, source: str) -> Rows:
        """Each full window with a label, in the order of time. All else is its label's row's."""
        usable = rows.labels >= 0 if rows.discrete else ~np.isnan(rows.labels)
        if rows.weights is not None:
            usable &= rows.weights > 0
        values = self._without_dropped(ARRAYS, rows.values.whole())
        if name := self._window.rising_column:
            rows = replace(
                rows, times=times_in_order(values.column(self._source, name), rows.groups)
            )
        history = History(len(rows), rows.groups, rows.times)
        ends, own = self._full(history, usable, source)
        times = np.arange(len(rows)) if rows.times is None else rows.times
        order = np.lexsort([own, times[own]])
        ordered, view = values.take(history.order), partial(self._lags, ARRAYS)
        every = Windows(ordered, history.places(), self._window.size, view)
        examples = replace(rows, values=every, times=times).take(own[order])
        return replace(examples, values=replace(every, ends=ends[order]))

    def with_order(self, about: Arrays, inputs: Arrays) -> Arrays:
        if not (name := self._window.rising_column):
            return about
        dates = seconds_of(inputs[str(self._source.named(name).alias)])
        times = times_in_order(dates, about.get("groups"))
        return about if times is None else about | {"times": times}

    def arranged(self, count: int, about: Arrays, source: str, most: int) -> Arrangement:
        history = History(count, about.get("groups"), about.get("times"))
        ends, own = history.places(), np.arange(count)
        if "usable" in about:
            ends, own = self._full(history, about["usable"], source)
        for batch in _batches(len(ends), most):
            yield history.rows(ends[batch], self._window.size), own[batch]

    def _without_dropped(self, ops: Ops[T], rows: Values[T]) -> Values[T]:
        """Make the amounts that `--drop_labels` names missing in the target's past."""
        numbers = rows.numbers
        for amount in self._window.dropped_amounts:
            is_target = np.arange(self._widths[0]) == self._source.past_target[1]
            numbers = ops.where(numbers == np.where(is_target, amount, np.nan), np.nan, numbers)
        return replace(rows, numbers=numbers)

    def _full(self, history: History, usable: Array, source: str) -> tuple[Array, Array]:
        ends, own = history.examples(self._window.size, self._window.horizon, usable)
        if usable.any() and not len(ends):
            rows = self._window.size + self._window.horizon
            raise InputError(f"{source} has no labelled window: each needs {rows:,} rows in a row.")
        return ends, own


class ForecastTransform(Transform):
    """Each window of history and steps ahead makes an example for each of those steps."""

    rowwise = False

    def __init__(self, schema: Schema, plan: Forecasting) -> None:
        self._source, self.examples_a_request = schema, plan.horizon
        columns = [*plan.examples, *category_columns(schema)]
        self.schema = schema.model_copy(update={"columns": columns, "forecasting": None})

    def __call__(self, ops: Ops[T], rows: Values[T]) -> Values[T]:
        return self.views(ops, rows)[0]

    def views(self, ops: Ops[T], rows: Values[T]) -> tuple[Values[T], Values[T]]:
        framed = StepFeatures(ops, self._source, rows).values()
        return replace(framed, numbers=framed.numbers[:, :-FRAME]), framed

    def by_request(self, ops: Ops[T], answers: dict[str, T]) -> dict[str, T]:
        steps = self.examples_a_request
        return {
            name: ops.reshape(own, [ops.count(own) // steps, steps, -1][: own.ndim + 1])
            for name, own in answers.items()
        }


def _batches(count: int, most: int) -> list[slice]:
    return [slice(start, start + most) for start in range(0, count, most)]


def transform_of(schema: Schema) -> Transform:
    if schema.forecasting:
        return ForecastTransform(schema, schema.forecasting)
    exposure = Exposure.of(schema)
    if schema.window and not exposure:
        return WindowTransform(schema, schema.window)
    transform = ExposureTransform(schema, exposure) if exposure else Transform(schema)
    if any(column.sentinels for column in schema.features("numeric")):
        return SentinelTransform(transform)
    return transform
