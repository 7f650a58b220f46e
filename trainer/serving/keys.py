"""The keys of a request against the model's columns: which are near, unknown or absent."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from input_pipeline.decoding.misnamed import JUDGED_VALUES, fitting_column
from input_pipeline.reading.block import Cells
from input_pipeline.schema import Schema
from utils.errors import InputError, listing

_MOST_NAMED = 100
_SEPARATORS = re.compile(r"(?<!\d)[\s_.\ufeff-]|[\s_.-](?!\d)")  # 1.5 is not 15.


class ColumnSpellings:
    """A key is near a column if the two differ only in case and separators."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.aliases = {str(column.alias): column.name for column in schema.inputs}
        self.exact = {*schema.names, *self.aliases}
        self.used = {column.name: column for column in schema.features()}
        self._near = defaultdict[str, set[str]](set)
        for column in schema.columns:
            for spelling in filter(None, (column.name, column.alias)):
                self._near[_folded(spelling)].add(column.name)

    def column(self, key: str) -> str | None:
        """The one column that the key names, or is near."""
        if key in self.exact:
            return self.aliases.get(key, key)
        near = self._near.get(_folded(key) or key, ())
        return next(iter(near)) if len(near) == 1 else None

    def occur_in(self, text: str) -> bool:
        folded = _folded(text)
        return any(spelling in folded for spelling in self._near)


@dataclass
class _Layout:
    """The keys that some rows of a request share.

    `unknown` gathers the values of their unknown keys, which may belong to an `absent` column.
    """

    renames: dict[str, str]
    absent: list[str]
    unknown: dict[str, list[Any]]


@dataclass
class KeyMatcher:
    """The keys of one request. The `doubted` near keys count as unknown. None doubts them all.

    `respelled` holds, by column, the values that were read as the known categories they look like.
    """

    spellings: ColumnSpellings
    doubted: Collection[str] | None = ()
    renamed: dict[str, str] = field(default_factory=dict)
    unknown: dict[str, None] = field(default_factory=dict)
    absent: set[str] = field(default_factory=set)
    respelled: dict[str, dict[str, str]] = field(default_factory=dict)
    _layouts: dict[tuple[str, ...], _Layout] = field(default_factory=dict)

    def matched(
        self, row: dict[str, Any], *, whole: bool = True, listed: bool = False
    ) -> dict[str, Any]:
        """The row with each near key spelled as its column. A `whole` one should have them all.

        If its values may be `listed`, it can stand for several rows.
        """
        if self.spellings.used.keys() <= row.keys() <= self.spellings.exact:
            return row
        if (layout := self._layouts.get(given := tuple(row))) is None:
            layout = self._layouts[given] = self._layout(given, whole)
        for key, values in layout.unknown.items():
            if len(values) < JUDGED_VALUES:
                values += _values_in(row[key]) if listed else [row[key]]
        renames = layout.renames
        return {renames.get(key, key): value for key, value in row.items()} if renames else row

    def by_name(self, row: dict[str, Any], *, whole: bool = True) -> dict[str, Any]:
        """The same, with the columns' names in place of aliases too."""
        row, aliases = self.matched(row, whole=whole, listed=True), self.spellings.aliases
        return {aliases[key]: value for key, value in row.items() if key in aliases} | row

    def note_respelled(self, column: str, matches: dict[str, str]) -> None:
        if matches:
            self.respelled.setdefault(column, {}).update(matches)

    def refuse_misnamed(self) -> None:
        """Refuse the request if an unknown key's values fit a column that its rows lack."""
        spellings = self.spellings
        layouts = (layout for layout in self._layouts.values() if layout.unknown)
        for layout in islice(layouts, _MOST_NAMED):
            absent = [spellings.used[name] for name in layout.absent]
            for key, values in islice(layout.unknown.items(), _MOST_NAMED):
                if column := fitting_column(key, values, absent, spellings.schema):
                    raise InputError(
                        f"the model has no column {key!r}, but its values fit {column.name!r}, "
                        f"which is absent. Rename it, or send {column.name!r} too, as null or an "
                        "empty cell if it is missing."
                    )

    def report(self) -> dict[str, Any]:
        """What a response says of them. It is empty if all is well."""
        found = {
            "renamed_keys": dict(islice(self.renamed.items(), _MOST_NAMED)),
            "unknown_keys": list(islice(self.unknown, _MOST_NAMED)),
            "absent_columns": [x for x in self.spellings.used if x in self.absent]
            if self.absent
            else [],
            "matched_values": {
                name: dict(islice(matches.items(), _MOST_NAMED))
                for name, matches in self.respelled.items()
            },
        }
        return {name: own for name, own in found.items() if own}

    def require_exact(self) -> None:
        report = self.report()
        faults = [f"{key!r} must be spelled {name!r}" for key, name in self.renamed.items()][:8]
        if unknown := report.get("unknown_keys"):
            faults.append(f"there is no column {listing(unknown)}")
        if absent := report.get("absent_columns"):
            faults.append(f"it lacks {listing(absent)} (send null for a missing value)")
        if faults:
            raise InputError(f"strict mode refuses the request: {'; '.join(faults)}.")

    def _layout(self, keys: Collection[str], whole: bool) -> _Layout:
        """A near key loses to the exact one, and two near keys of one column both lose."""
        spellings, claims = self.spellings, defaultdict[str | None, list[str]](list)
        present = {spellings.aliases.get(key, key) for key in keys}
        odd = [key for key in keys if key not in spellings.exact]
        for key in odd:
            if self.doubted is not None and key not in self.doubted:
                claims[spellings.column(key)].append(key)
        renames = {x[0]: y for y, x in claims.items() if y and len(x) == 1 and y not in present}
        self.renamed |= renames
        unknown = [key for key in odd if key not in renames]
        self.unknown |= dict.fromkeys(unknown)
        present.update(renames.values())
        absent = [name for name in spellings.used if name not in present] if whole else []
        self.absent.update(absent)
        return _Layout(renames, absent, {key: [] for key in unknown} if absent else {})


def _values_in(column: Any) -> list[Any]:
    """The first values of a CSV body's column, of a list, or of a list of windows."""
    if isinstance(column, Cells):
        return column.by_row()[:JUDGED_VALUES].to_pylist()
    if not isinstance(column, list):
        return [column]
    windows = (item if isinstance(item, list) else [item] for item in column)
    return list(islice(chain.from_iterable(windows), JUDGED_VALUES))


def _folded(name: str) -> str:
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name).casefold())
