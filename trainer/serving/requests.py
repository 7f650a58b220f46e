"""A JSON request, in any of the forms that clients send, as inputs of the `json` signature."""

import csv
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from input_pipeline.categories.matching import matcher_of
from input_pipeline.reading.csv.quotes import has_closed_quotes, with_doubled_quotes
from input_pipeline.reading.csv.records import parse_records
from input_pipeline.schema import Schema
from trainer.serving.keys import ColumnSpellings, KeyMatcher
from trainer.serving.values import UnreadableValue, column_input
from utils.arrays import Arrays
from utils.errors import InputError, listing, suggestion

SIGNATURES = ("serving_default", "json", "strings", "csv", "csv_labelled")
Result = TypeVar("Result")
Row = list[Any]  # A value for each input column.


class RequestTooLarge(InputError):
    """The request is sound, but over a limit."""


@dataclass(frozen=True)
class DecodedRequest:
    """A request's `inputs`, and what its `keys` were. It may ask to be `strict` about those."""

    inputs: Arrays
    keys: KeyMatcher
    by_column: bool = False
    strict: bool = False


def parameter(request: Any, name: str) -> Any:
    """One of a JSON request's `parameters`. Vertex AI passes nothing else beside the instances."""
    parameters = request.get("parameters") if isinstance(request, dict) else None
    return parameters.get(name) if isinstance(parameters, dict) else None


def is_true(value: Any) -> bool:
    return str(value).lower() in ("true", "1", "1.0", "yes")


def is_strict(request: Any) -> bool:
    return is_true(parameter(request, "strict"))


def require_signature(name: Any) -> str:
    if name not in (None, "", *SIGNATURES):
        raise InputError(f"there is no signature {name!r}. {suggestion(str(name), SIGNATURES)}")
    return name or SIGNATURES[0]


def require_few(instances: int, most: int) -> None:
    if instances > most:
        raise RequestTooLarge(f"the request has over {most:,} instances. Send fewer at a time.")


class RequestDecoder:
    def __init__(self, schema: Schema) -> None:
        self.schema, self._inputs = schema, schema.inputs
        self._size = schema.framing.example_rows
        self._time_column = schema.ordering_columns.time_column
        self._keys = [(column.name, column.alias) for column in self._inputs]
        self._known = {key for pair in self._keys for key in pair}
        self.spellings = ColumnSpellings(schema)
        self._matchers = [(column, matcher_of(column)) for column in schema.features("categorical")]
        self._lines = {
            name: [column.name for column in schema.line_columns(labelled=name == "csv_labelled")]
            for name in SIGNATURES
        }
        # An array's length tells whether it has the cells that are not inputs.
        orders = [*self._lines.values(), [column.name for column in self._inputs]]
        self._orders = {len(names): names for names in orders}

    def from_json(self, body: bytes, most: int) -> DecodedRequest:
        request = parsed(body)
        if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
            raise InputError('the body must be an object with either "instances" or "inputs".')
        named, passed = request.get("signature_name"), parameter(request, "signature_name")
        if not named and (passed in SIGNATURES or is_strict(request)):
            named = passed  # Another value may be meant for someone else.
        inputs, keys = self.with_near_keys(
            partial(self._read, request, require_signature(named), most)
        )
        return DecodedRequest(inputs, keys, "inputs" in request, is_strict(request))

    def with_near_keys(self, read: Callable[[KeyMatcher], Result]) -> tuple[Result, KeyMatcher]:
        """A near key may be an extra one after all, so a request never fails for its value.

        After a few such faults, no near key is read.
        """
        doubted: set[str] | None = set()
        errors = []
        while True:
            try:
                result = read(keys := KeyMatcher(self.spellings, doubted))
            except InputError as error:
                errors.append(error)
                if not keys.renamed:
                    raise errors[0] from None
                column = error.column if isinstance(error, UnreadableValue) else None
                blamed = {key for key, name in keys.renamed.items() if name == column}
                doubted = {*(doubted or ()), *blamed} if blamed and not errors[3:] else None
            else:
                keys.refuse_misnamed()
                return result, keys

    def _read(self, request: dict[str, Any], signature: str, most: int, keys: KeyMatcher) -> Arrays:
        instances = request.get("instances")
        if "inputs" in request:
            instances = _by_row(self._matched(request["inputs"], keys, listed=True), self._known)
        if not isinstance(instances, list):
            raise InputError('"instances" must be a list, with an entry for each row.')
        require_few(len(instances), most)
        read = self._sequence if self.schema.framing.example_shape else self._alone
        rows = [
            row
            for index, each in enumerate(instances)
            for row in read(self._matched(each, keys), signature, _instance(index))
        ]
        return self._respelled(self._arrays(rows), keys)

    def _respelled(self, inputs: Arrays, keys: KeyMatcher) -> Arrays:
        """The inputs with lookalikes of known categories spelled as those."""
        for column, matcher in self._matchers:
            array = inputs[str(column.alias)]
            texts = array.ravel().tolist()
            if matcher.known.issuperset(texts):
                continue
            if matches := matcher.matches(dict.fromkeys(texts), self.schema.na_values):
                array.flat[:] = [matches.get(text, text) for text in texts]
                keys.note_respelled(column.name, matches)
        return inputs

    def _matched(self, instance: Any, keys: KeyMatcher, *, listed: bool = False) -> Any:
        """With the near keys of its objects spelled as the columns are."""
        if isinstance(instance, list) and self.schema.framing.example_shape:
            return [self._matched(x, keys) if isinstance(x, dict) else x for x in instance]
        if not isinstance(instance, dict):
            return instance
        if self._is_line(instance):
            keys.unknown |= dict.fromkeys(instance.keys() - {"csv_row", *self.spellings.exact})
            return instance
        return keys.matched(instance, listed=listed or bool(self.schema.framing.example_shape))

    def _is_line(self, instance: dict[str, Any]) -> bool:
        return "csv_row" in instance and self._known.isdisjoint(instance)

    def blank(self, instances: int) -> Arrays:
        """With every value missing."""
        return self._arrays([self._picked({})] * self._size * instances)

    def _arrays(self, rows: list[Row]) -> Arrays:
        def place(row: int) -> str:
            return _instance(row // self._size)

        shape = (-1, *self.schema.framing.example_shape)
        columns = (
            column_input(self.schema, column, [row[i] for row in rows], place).reshape(shape)
            for i, column in enumerate(self._inputs)
        )
        arrays = {str(alias): array for (_, alias), array in zip(self._keys, columns, strict=True)}
        if name := self._time_column:
            _require_order(arrays[str(self.schema.named(name).alias)], name)
        return arrays

    def _alone(self, instance: Any, signature: str, place: str) -> list[Row]:
        return [self._row(instance, signature, place)]

    def _sequence(self, instance: Any, signature: str, place: str) -> list[Row]:
        """A list of rows, or an object with a list or one value for each column. Newest last."""
        if isinstance(instance, dict):
            named = {x: instance[x] for x in instance if x in self._known or x == "csv_row"}
            lengths = (len(own) for own in named.values() if isinstance(own, list))
            longest = min(self._size + 1, max(lengths, default=int(bool(named))))
            lists = {
                x: own if isinstance(own, list) else [own] * longest for x, own in named.items()
            }
            instance = [
                {name: own[-back] for name, own in lists.items() if back <= len(own)}
                for back in range(longest, 0, -1)
            ] or [instance]
        if not isinstance(instance, list) or not instance:
            raise InputError(f"{place} must be a list of rows, or an object of lists.")
        if self.schema.framing.steps_ahead and len(instance) != self._size:  # They would shift.
            raise InputError(f'{place} needs {self._size} rows. Send raw rows as its "history".')
        rows = [self._row(row, signature, place) for row in instance[-self._size :]]
        return [self._picked({})] * (self._size - len(rows)) + rows

    def unescaped(self, text: str) -> str:
        """CSV lines with doubled quotes in place of those that a backslash escapes."""
        if "\\" not in text:
            return text
        doubled = with_doubled_quotes(
            f"{text}\n".encode(errors="surrogatepass"), self.schema.delimiter
        )
        return doubled[:-1].decode(errors="surrogatepass")

    def line_names(self, cells: list[str], signature: str, place: str) -> list[str]:
        """The column of each cell of a line."""
        names = self._lines[signature]
        if len(cells) != len(names):
            labelled = len(cells) == len(self._lines["csv_labelled"])
            raise InputError(
                f"{place}: {len(cells)} cell(s), but a line has {len(names)}: {listing(names, 30)}."
                + " If it holds the target, pass the signature_name csv_labelled." * labelled
            )
        return names

    def _row(self, instance: Any, signature: str, place: str) -> Row:
        if isinstance(instance, dict) and self._is_line(instance):
            instance = instance["csv_row"]
        if isinstance(instance, dict):
            return self._of_object(instance, place)
        if isinstance(instance, list):
            return self._of_array(instance, place)
        if len(self._lines[signature]) == 1 and not isinstance(instance, str):
            return [instance]
        if isinstance(instance, str):
            cells = self._cells(instance, signature, place)
            return self._picked(
                dict(zip(self.line_names(cells, signature, place), cells, strict=True))
            )
        raise InputError(f"{place} must be an object, an array or a CSV line.")

    def _of_object(self, instance: dict[str, Any], place: str) -> Row:
        if self._known.isdisjoint(instance):
            raise InputError(
                f"{place} has none of the model's columns. "
                + suggestion(next(iter(instance), ""), [name for name, _ in self._keys])
            )
        return self._picked(instance)

    def _of_array(self, instance: list[Any], place: str) -> Row:
        if len(instance) not in self._orders:
            names = self._orders[len(self._inputs)]
            raise InputError(
                f"{place} has {len(instance)} value(s), but the model takes {len(names)}: "
                f"{listing(names, 30)}."
            )
        return self._picked(dict(zip(self._orders[len(instance)], instance, strict=True)))

    def _picked(self, named: dict[str, Any]) -> Row:
        return [
            named[name] if name in named else named.get(alias or name) for name, alias in self._keys
        ]

    def _cells(self, line: str, signature: str, place: str) -> list[str]:
        """TensorFlow Serving takes a lone input's value bare, so only `csv` splits that."""
        if len(self._lines[signature]) == 1 and not signature.startswith("csv"):
            return [line]
        line = self.unescaped(line)
        try:
            found = list(parse_records(line, self.schema.delimiter))
        except csv.Error:
            found = None
        if found is None or len(found) > 1 or not has_closed_quotes(line, self.schema.delimiter):
            raise InputError(f"{place} is not one CSV line. Check its quotes and line breaks.")
        return found[0].cells if found else [""]


def _instance(index: int) -> str:
    return f"instance {index}"


def _require_order(times: Any, name: str) -> None:
    """Times are numbers, or ISO 8601 texts that are empty where missing."""
    times = times.astype("datetime64[us]") if times.dtype == object else times
    falls = (times[:, 1:] < times[:, :-1]).any(axis=1)
    if falls.any():
        place = _instance(int(falls.argmax()))
        raise InputError(f"{place}, column {name!r}: the times fall. Send the oldest row first.")


def parsed(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (RecursionError, ValueError) as error:
        raise InputError(
            f"the body is not valid JSON ({error}). For CSV, send Content-Type: text/csv."
        ) from None


def _by_row(inputs: Any, known: set[str | None]) -> Any:
    if not isinstance(inputs, dict):
        return inputs
    columns = {name: inputs[name] for name in inputs if name in known or name == "csv_row"}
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
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
