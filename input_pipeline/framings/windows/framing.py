"""The framing in which each example is a window: a fixed number of consecutive rows of a series.

A framing is a way to turn a table's rows into examples. A series is the rows of one group in the
order of time, and a window is *full* if it does not start before its series does. A `Request` is a
batch of inputs for an exported model, with `facts` such as each row's group, time and label. The
fact `usable` is there if labels were asked for. It marks rows with a label and a weight above 0.

The `WindowSpec` says that a window has `size` rows, and that its label lies `horizon` rows after
its last one. Its `span` is the sum of the two. If the job has no time column, `rising_column` may
name a date column by which the training rows were sorted. Other tables are then ordered by it too.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from input_pipeline.framings.base import Framing, Result
from input_pipeline.framings.series.order import SeriesOrder
from input_pipeline.framings.series.stray_times import refuse_stray_times
from input_pipeline.framings.windows.direction import times_in_order
from input_pipeline.framings.windows.fitting import read_windows
from input_pipeline.framings.windows.gathered import Windows
from input_pipeline.framings.windows.lags import Lags
from input_pipeline.framings.windows.positions import full_windows, window_rows
from input_pipeline.framings.windows.spacing import spacing_notices
from input_pipeline.framings.windows.spec import WindowSpec
from input_pipeline.labels.reader import has_label
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.quantities.sentinels import with_gaps
from input_pipeline.reading.table import Data
from input_pipeline.requests.reader import RequestReader
from input_pipeline.requests.request import Query, Request
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.values import Values, seconds_of
from utils.arrays import Array, Arrays, T, take_arrays
from utils.errors import InputError
from utils.log import notice

_CELLS_PER_BATCH = 1_000_000  # Bounds the input cells and output numbers of one request.


class WindowFraming(Framing):
    """Makes an example of each row together with the rows just before it in its series.

    It needs a table's rows all at once, since their order may differ from the file's.
    """

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        assert isinstance(schema.framing, WindowSpec)
        self._spec = schema.framing
        # `Lags` flattens a window into its newest row, earlier values and rolling statistics. The
        # visible schema has every column but the exposure, which learners must not see.
        self._lags = Lags(self.visible_schema, self._spec)
        self.example_schema = self._lags.schema

    fit = staticmethod(read_windows)

    def labelled_examples(self, rows: Rows, table_name: str) -> Rows:
        """Return each full window that has a label, in the order of time.

        A window's weight, group and time are those of its label's row. If the table has an
        exposure column, such as the time at risk, the labels become rates per unit of exposure.
        """
        usable = has_label(rows.labels)
        if rows.weights is not None:
            usable &= rows.weights > 0
        values = self._without_dropped_amounts(ARRAYS, rows.values.whole())
        if name := self._spec.rising_column:
            times = times_in_order(values.column(self.schema, name), rows.groups)
            rows = replace(rows, times=times)
        series = SeriesOrder(len(rows), rows.groups, rows.times)
        ends, label_rows = self._full_windows(series, usable, table_name)
        times = np.arange(len(rows)) if rows.times is None else rows.times
        by_time = np.lexsort([label_rows, times[label_rows]])
        for_learners = partial(self._for_learners, ARRAYS)
        windows = Windows(values.take(series.order), ends[by_time], self._spec.size, for_learners)
        examples = replace(replace(rows, times=times).take(label_rows[by_time]), values=windows)
        return self.exposure.rates(examples) if self.exposure else examples

    def features(self, ops: Ops[T], rows: Values[T]) -> tuple[Values[T], Values[T]]:
        """Return what learners see of each window, and each window's newest row.

        `rows` holds the windows end to end, `windows * size` rows in all. Sentinels such as -9999
        become missing, and only the newest row's texts are used.
        """
        rows = self._without_dropped_amounts(ops, with_gaps(ops, rows, self.schema))
        size = self._spec.size
        newest_rows = slice(size - 1, None, size)
        texts = [text[newest_rows] for text in rows.texts]

        def by_window(table: T, width: int) -> T:
            return ops.reshape(table, [ops.count(table) // size, size, width])

        numbers = by_window(rows.numbers, len(self.schema.features("numeric", "datetime")))
        categories = by_window(rows.categories, len(self.schema.features("categorical")))
        newest = Values(rows.numbers[newest_rows], rows.categories[newest_rows], texts)
        return self._for_learners(ops, Values(numbers, categories, texts)), newest

    def map_requests(
        self, data: Data, query: Query, function: Callable[[Request], Result]
    ) -> Iterator[Result]:
        """Read the whole table, and yield `function`'s result for each batch of its windows."""
        reader = RequestReader(self.schema, data, query)
        blocks = list(reader.map(_in_a_list))
        is_empty, notices = True, []
        if blocks:
            rows, table = Request.joined(blocks), reader.table
            groups, times = rows.facts.get("groups"), rows.facts.get("times")
            if name := self._spec.time_column:
                refuse_stray_times(table, reader.schema, name, rows.facts["times"])
            for request in self.requests_from_rows([rows], table.name, query.answer_width):
                is_empty = False
                yield function(_cut_to_other_model(request, query.other_schema))
            notices = spacing_notices(self.schema, table.name, groups, times, self._dates_of(rows))
        reader.finish(is_empty=is_empty)
        for message in notices:
            notice(message)

    def requests_from_rows(
        self, blocks: Sequence[Request], table_name: str, answer_width: int = 1
    ) -> Iterator[Request]:
        """Yield batches of windows: one for each row, or with labels a full one per usable label.

        Where a window starts before its series does, its first rows are missing.

        Args:
            blocks: The table's rows in consecutive parts, with one entry for each row.
            table_name: What messages call the table.
            answer_width: About how many numbers the model outputs for one window.
        """
        if not blocks:
            return
        rows = Request.joined(blocks)
        groups, times = rows.facts.get("groups"), rows.facts.get("times")
        if name := self._spec.rising_column:
            times = times_in_order(self._dates_of(rows)[name], groups)
        series = SeriesOrder(rows.instances, groups, times)
        if "usable" in rows.facts:
            ends, answered_rows = self._full_windows(series, rows.facts["usable"], table_name)
        else:  # Each row ends a window. Its place is its position in `series.order`.
            ends, answered_rows = series.places(), np.arange(rows.instances)
        inputs = _with_missing_row(rows.inputs)
        other_inputs = _with_missing_row(rows.other.inputs) if rows.other else {}
        cells = self._spec.size * (len(inputs) + len(other_inputs)) + answer_width
        batch_size = max(1, _CELLS_PER_BATCH // cells)
        for start in range(0, len(ends), batch_size):
            batch = slice(start, start + batch_size)
            request = rows.take(answered_rows[batch])
            windows = window_rows(series, ends[batch], self._spec.size)
            if other := request.other:
                other = replace(other, inputs=take_arrays(other_inputs, windows))
            yield replace(request, inputs=take_arrays(inputs, windows), other=other)

    def _for_learners(self, ops: Ops[T], windows: Values[T]) -> Values[T]:
        """Compute what learners see of `[windows, size, columns]` values, without any exposure."""
        return self._lags(ops, self.exposure.hidden(ops, windows) if self.exposure else windows)

    def _without_dropped_amounts(self, ops: Ops[T], rows: Values[T]) -> Values[T]:
        """Make the amounts that `--drop_labels` names missing in the target's past."""
        numbers = rows.numbers
        for amount in self._spec.dropped_amounts:
            columns = self.schema.features("numeric", "datetime")
            dropped = np.array([amount if x.role == "target" else np.nan for x in columns])
            numbers = ops.where(numbers == dropped, np.nan, numbers)
        return replace(rows, numbers=numbers)

    def _full_windows(self, series: SeriesOrder, usable: Array, name: str) -> tuple[Array, Array]:
        """Return where each full window with a usable label ends, and the row of that label.

        The ends are positions in `series.order`. `usable` is a mask of the table's rows, and `name`
        is what messages call the table.
        """
        ends, label_rows = full_windows(series, self._spec.size, self._spec.horizon, usable)
        if usable.any() and not len(ends):
            raise InputError(
                f"{name} has no labelled window: each needs {self._spec.span:,} rows in a row."
            )
        return ends, label_rows

    def _dates_of(self, rows: Request) -> Arrays:
        """Return the date columns by name, in seconds. Empty if a time column orders the rows.

        A request holds each column under its `alias`, the name of its input in the exported model.
        """
        if "times" in rows.facts:
            return {}
        columns = self.schema.features("datetime")
        return {column.name: seconds_of(rows.inputs[str(column.alias)]) for column in columns}


def _in_a_list(request: Request) -> list[Request]:
    """Wrap the request for one block of rows in a list, as `RequestReader.map` expects.

    Unlike a lambda, this function can be pickled for a worker process.
    """
    return [request]


def _with_missing_row(inputs: Arrays) -> Arrays:
    """Append a row of missing values, which row -1 of a window then takes."""
    return {
        name: np.append(array, np.array(["" if array.dtype == object else np.nan], array.dtype))
        for name, array in inputs.items()
    }


def _cut_to_other_model(request: Request, schema: Schema | None) -> Request:
    """Cut the windows for a second model to its own size, which may be a single row.

    `request.other` holds the same rows for a second model, whose schema is `schema`.
    """
    if not (request.other and schema):
        return request
    spec = schema.framing
    inputs = {
        name: windows[:, -spec.example_rows :].reshape(-1, *spec.example_shape)
        for name, windows in request.other.inputs.items()
    }
    return replace(request, other=replace(request.other, inputs=inputs))


FRAMING = WindowFraming  # `framing_class` looks a framing up under this name.
