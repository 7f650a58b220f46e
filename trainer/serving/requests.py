"""Decoding a JSON request, in any form that clients send, into inputs of the `json` signature.

A request has "instances", a list, or "inputs", an object with a list for each column. An
*instance* is what gets one answer. It is one row, or a sequence of rows for a model that looks back
in time. A row is an object by column, an array in the columns' order, or a CSV line, which may be
wrapped as `{"csv_row": line}`. An argument named `place` is how errors name it, as "instance 3".

A *signature* is one of the exported model's named entry points. All requests run on `json`, and the
signature that a request names only says how its CSV lines are read. A column's *alias* is its name
among the model's inputs. A key is *near* a column if the two differ only in case and separators, as
`NetWorth` and `net_worth` do.
"""

import csv
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from input_pipeline.categories.matching import matcher_of
from input_pipeline.decoding.unreadable import UnreadableValue
from input_pipeline.framings.base import framing_of
from input_pipeline.reading.csv.quotes import has_closed_quotes, with_doubled_quotes
from input_pipeline.reading.csv.records import parse_records
from input_pipeline.schema import Schema
from trainer.serving.keys import ColumnSpellings, KeyMatcher
from trainer.serving.messages import RequestTooLarge
from trainer.serving.outputs import as_rows
from trainer.serving.values import column_input
from utils.arrays import Array, Arrays
from utils.errors import InputError, listing, suggestion

SIGNATURES = ("serving_default", "json", "strings", "csv", "csv_labelled")
_MAX_NEAR_KEY_RETRIES = 3  # Bounds how often one request is read again.
_MAX_NAMES_IN_ERROR = 30

Result = TypeVar("Result")
_RowValues = list[Any]  # A JSON value for each input column, in the schema's order.


@dataclass(frozen=True)
class DecodedRequest:
    """A request that is ready for the model.

    Attributes:
        inputs: The inputs of the export's `json` signature.
        keys: How the request's keys matched the model's columns.
        by_column: Whether it came as "inputs", and so is answered by column.
        strict: Whether its body asks for strict mode, which refuses a near key, an unknown key and
            an absent column.
    """

    inputs: Arrays
    keys: KeyMatcher
    by_column: bool = False
    strict: bool = False


def parse_json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (RecursionError, ValueError) as error:
        raise InputError(
            f"the body is not valid JSON ({error}). For CSV, send Content-Type: text/csv."
        ) from None


def is_true(value: Any) -> bool:
    """Tell whether the value of a URL's or a body's parameter means yes."""
    return str(value).lower() in ("true", "1", "1.0", "yes")


def asks_for_strict(request: dict[str, Any]) -> bool:
    """Tell whether a JSON request's "parameters" turn strict mode on."""
    return is_true(_parameter(request, "strict"))


def require_signature(name: Any) -> str:
    """Return the signature that a request names, or the default. Refuse an unknown one."""
    if name not in (None, "", *SIGNATURES):
        raise InputError(f"there is no signature {name!r}. {suggestion(str(name), SIGNATURES)}")
    return name or "serving_default"


def check_instance_count(count: int, limit: int) -> None:
    if count > limit:
        raise RequestTooLarge(f"the request has over {limit:,} instances. Send fewer at a time.")


class RequestDecoder:
    """Decodes the requests to a model with this schema."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self._inputs = schema, schema.inputs
        self.spellings = ColumnSpellings(schema)
        self._framing = framing_of(schema)
        self._takes_sequences = bool(schema.framing.example_shape)
        self._rows_per_instance = schema.framing.example_rows
        self._time_column = schema.ordering_columns.time_column
        self._names_and_aliases = [(column.name, column.alias) for column in self._inputs]
        self._input_keys = {key for pair in self._names_and_aliases for key in pair}
        self._matchers = [(column, matcher_of(column)) for column in schema.features("categorical")]
        self._line_columns = {  # By signature.
            name: [column.name for column in schema.line_columns(labelled=name == "csv_labelled")]
            for name in SIGNATURES
        }
        # An array holds only the inputs, or all cells of a CSV line. Its length tells which.
        orders = [*self._line_columns.values(), [column.name for column in self._inputs]]
        self._array_columns = {len(names): names for names in orders}

    def from_json(self, body: bytes, max_instances: int) -> DecodedRequest:
        """Decode a JSON body."""
        request = parse_json(body)
        if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
            raise InputError('the body must be an object with either "instances" or "inputs".')
        strict, signature = asks_for_strict(request), request.get("signature_name")
        # An unknown signature among the parameters may be meant for some other server.
        in_parameters = _parameter(request, "signature_name")
        if not signature and (in_parameters in SIGNATURES or strict):
            signature = in_parameters
        read = partial(self._read, request, require_signature(signature), max_instances)
        inputs, keys = self.read_with_near_keys(read)
        return DecodedRequest(inputs, keys, "inputs" in request, strict)

    def read_with_near_keys(
        self, read: Callable[[KeyMatcher], Result]
    ) -> tuple[Result, KeyMatcher]:
        """Call `read` with a new `KeyMatcher`, and return its result and that matcher.

        A key that is nearly a column's name may be an unrelated extra after all, so a request
        never fails for such a key's value. It is read again with that key ignored. After a few
        such faults, or one that no key can be blamed for, all near keys are ignored. If it still
        fails, the first error is raised.
        """
        # The near keys to ignore. None stands for all of them.
        never_renamed: set[str] | None = set()
        errors = []
        while True:
            keys = KeyMatcher(self.spellings, never_renamed)
            try:
                result = read(keys)
            except InputError as error:
                errors.append(error)
                if not keys.renamed:
                    raise errors[0] from None
                column = error.column if isinstance(error, UnreadableValue) else None
                blamed = {key for key, name in keys.renamed.items() if name == column}
                if blamed and len(errors) <= _MAX_NEAR_KEY_RETRIES:
                    never_renamed = blamed.union(never_renamed or ())
                else:
                    never_renamed = None
            else:
                keys.require_derived_columns()
                keys.refuse_misnamed()
                return result, keys

    def blank_inputs(self, instances: int) -> Arrays:
        """Return the inputs of so many instances, with every value missing."""
        return self._arrays([self._in_order({})] * self._rows_per_instance * instances)

    def unescape_quotes(self, text: str) -> str:
        """Return CSV lines with doubled quotes in place of those that a backslash escapes."""
        if "\\" not in text:
            return text
        encoded = f"{text}\n".encode(errors="surrogatepass")
        doubled = with_doubled_quotes(encoded, self.schema.delimiter)
        return doubled[:-1].decode(errors="surrogatepass")

    def line_columns(self, cells: list[str], signature: str, place: str) -> list[str]:
        """Return the column of each cell of a CSV line. Refuse a line of the wrong length."""
        names = self._line_columns[signature]
        if len(cells) == len(names):
            return names
        listed = listing(names, _MAX_NAMES_IN_ERROR)
        message = f"{place}: {len(cells)} cell(s), but a line has {len(names)}: {listed}."
        if len(cells) == len(self._line_columns["csv_labelled"]):
            message += " If it holds the target, pass the signature_name csv_labelled."
        raise InputError(message)

    def _read(
        self, request: dict[str, Any], signature: str, max_instances: int, keys: KeyMatcher
    ) -> Arrays:
        """Read a parsed request as the model's inputs, and record its inexact keys in `keys`."""
        instances = request.get("instances")
        if "inputs" in request:
            columns = self._match_keys(request["inputs"], keys, holds_lists=True)
            instances = self._columns_as_instances(columns)
        if not isinstance(instances, list):
            raise InputError('"instances" must be a list, with an entry for each row.')
        check_instance_count(len(instances), max_instances)
        completed = self._framing.complete_instances(instances)
        keys.note_related(completed)
        rows: list[_RowValues] = []
        for index, instance in enumerate(completed.instances):
            instance = self._match_keys(instance, keys)
            if self._takes_sequences:
                rows += self._sequence(instance, signature, f"instance {index}")
            else:
                rows.append(self._row(instance, signature, f"instance {index}"))
        inputs = self._arrays(rows)
        self._respell_categories(inputs, keys)
        return inputs

    def _match_keys(self, instance: Any, keys: KeyMatcher, *, holds_lists: bool = False) -> Any:
        """Return an instance in whose objects each near key is replaced by its column's name.

        `holds_lists` says that an object's values may be lists, with an entry for each row.
        """
        if isinstance(instance, list) and self._takes_sequences:
            return [self._match_keys(x, keys) if isinstance(x, dict) else x for x in instance]
        if not isinstance(instance, dict):
            return instance
        if self._wraps_line(instance):
            keys.unknown |= dict.fromkeys(instance.keys() - {"csv_row", *self.spellings.exact})
            return instance
        return keys.match(instance, holds_lists=holds_lists or self._takes_sequences)

    def _wraps_line(self, row: dict[str, Any]) -> bool:
        """Tell whether an object is `{"csv_row": line}`, and not a row by column."""
        return "csv_row" in row and self._input_keys.isdisjoint(row)

    def _without_extras(self, values: dict[str, Any]) -> dict[str, Any]:
        """Keep only the entries of an object that are inputs, or CSV lines."""
        return {key: values[key] for key in values if key in self._input_keys or key == "csv_row"}

    def _columns_as_instances(self, inputs: Any) -> Any:
        """Turn "inputs" into a list of instances. What is not valid is left for later checks."""
        if not isinstance(inputs, dict):
            return inputs
        columns = self._without_extras(inputs)
        if not columns:
            return [inputs]
        first = next(iter(columns))
        for name, values in columns.items():
            if not isinstance(values, list):
                raise InputError(f"column {name!r} must be a list, with a value for each instance.")
            if len(values) != len(columns[first]):
                raise InputError(
                    f"column {name!r} has {len(values)} value(s), and {first!r} has "
                    f"{len(columns[first])}. Make them alike."
                )
        return as_rows(columns)

    def _sequence(self, instance: Any, signature: str, place: str) -> list[_RowValues]:
        """Read an instance of several rows, the newest last.

        It keeps the newest rows that the model takes, and pads too few with missing ones in front.
        """
        length = self._rows_per_instance
        if isinstance(instance, dict):
            instance = self._object_as_sequence(instance) or [instance]
        if not isinstance(instance, list) or not instance:
            raise InputError(f"{place} must be a list of rows, or an object of lists.")
        # If an instance's last rows are the future steps to predict, its length must be exact.
        if self.schema.framing.steps_ahead and len(instance) != length:
            raise InputError(f'{place} needs {length} rows. Send raw rows as its "history".')
        rows = [self._row(row, signature, place) for row in instance[-length:]]
        return [self._in_order({})] * (length - len(rows)) + rows

    def _object_as_sequence(self, instance: dict[str, Any]) -> list[dict[str, Any]]:
        """Turn an object of lists into a list of rows. The lists are aligned at their ends.

        A single value stands for all rows. One row more than the model takes is kept, so that an
        instance that is too long can still be recognised.
        """
        columns = self._without_extras(instance)
        lengths = (len(values) for values in columns.values() if isinstance(values, list))
        count = min(self._rows_per_instance + 1, max(lengths, default=1 if columns else 0))
        lists = {
            name: values if isinstance(values, list) else [values] * count
            for name, values in columns.items()
        }
        return [
            {name: values[-back] for name, values in lists.items() if back <= len(values)}
            for back in range(count, 0, -1)
        ]

    def _row(self, row: Any, signature: str, place: str) -> _RowValues:
        """Read one row: an object, an array, a CSV line, or the bare value of the only column."""
        if isinstance(row, dict) and self._wraps_line(row):
            row = row["csv_row"]
        if isinstance(row, dict):
            if self._input_keys.isdisjoint(row):
                hint = suggestion(next(iter(row), ""), [column.name for column in self._inputs])
                raise InputError(f"{place} has none of the model's columns. {hint}")
            return self._in_order(row)
        if isinstance(row, list):
            if len(row) not in self._array_columns:
                names = self._array_columns[len(self._inputs)]
                raise InputError(
                    f"{place} has {len(row)} value(s), but the model takes {len(names)}: "
                    f"{listing(names, _MAX_NAMES_IN_ERROR)}."
                )
            return self._in_order(dict(zip(self._array_columns[len(row)], row, strict=True)))
        if isinstance(row, str):
            cells = self._split_line(row, signature, place)
            names = self.line_columns(cells, signature, place)
            return self._in_order(dict(zip(names, cells, strict=True)))
        if len(self._line_columns[signature]) == 1:
            return [row]
        raise InputError(f"{place} must be an object, an array or a CSV line.")

    def _in_order(self, row: dict[str, Any]) -> _RowValues:
        """List each input's value, found by its name or its alias. An absent one is None."""
        return [
            row[name] if name in row else row.get(alias or name)
            for name, alias in self._names_and_aliases
        ]

    def _split_line(self, line: str, signature: str, place: str) -> list[str]:
        """Split one CSV line into its cells.

        If the model has one column, the text is that column's value, as in TensorFlow Serving.
        Only the signatures `csv` and `csv_labelled` split it even then.
        """
        if len(self._line_columns[signature]) == 1 and not signature.startswith("csv"):
            return [line]
        line = self.unescape_quotes(line)
        try:
            parsed = list(parse_records(line, self.schema.delimiter))
        except csv.Error:
            parsed = None
        if parsed is None or len(parsed) > 1 or not has_closed_quotes(line, self.schema.delimiter):
            raise InputError(f"{place} is not one CSV line. Check its quotes and line breaks.")
        return parsed[0].cells if parsed else [""]

    def _arrays(self, rows: list[_RowValues]) -> Arrays:
        """Read the rows of all instances, which lie end to end, as an array for each input."""

        def place(row: int) -> str:
            return f"instance {row // self._rows_per_instance}"

        shape = (-1, *self.schema.framing.example_shape)
        arrays = {}
        for index, column in enumerate(self._inputs):
            array = column_input(self.schema, column, [row[index] for row in rows], place)
            arrays[str(column.alias)] = array.reshape(shape)
        if name := self._time_column:
            _require_time_order(arrays[str(self.schema.named(name).alias)], name)
        return arrays

    def _respell_categories(self, inputs: Arrays, keys: KeyMatcher) -> None:
        """Replace, in place, each value that only looks like a known category by that category."""
        for column, matcher in self._matchers:
            array = inputs[str(column.alias)]
            texts = array.ravel().tolist()
            if matcher.known.issuperset(texts):
                continue
            if matches := matcher.matches(dict.fromkeys(texts), self.schema.na_values):
                array.flat[:] = [matches.get(text, text) for text in texts]
                keys.note_respelled(column.name, matches)


def _parameter(request: dict[str, Any], name: str) -> Any:
    """Return one of a request's "parameters". Vertex AI passes nothing else beside instances."""
    parameters = request.get("parameters")
    return parameters.get(name) if isinstance(parameters, dict) else None


def _require_time_order(times: Array, column: str) -> None:
    """Refuse an instance in which a row's time is earlier than that of the row before it.

    `times` is `[instances, rows]`: numbers, or ISO 8601 texts that are empty where missing.
    """
    if times.dtype == object:
        times = times.astype("datetime64[us]")
    falls = (times[:, 1:] < times[:, :-1]).any(axis=1)
    if falls.any():
        place = f"instance {falls.argmax()}"
        raise InputError(f"{place}, column {column!r}: the times fall. Send the oldest row first.")
