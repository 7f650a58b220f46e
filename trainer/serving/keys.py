"""Matching the keys of a request's objects, or a CSV header's names, to the model's columns.

A key is *exact* if it is a column's name or its alias, which is that column's name among the
export's inputs. It is *near* a column if the two differ only in case and separators, as `NetWorth`
and `net_worth` do. Any other key is *unknown*. A column that the model uses is *absent* if no key
names it.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from input_pipeline.decoding.misnamed import JUDGED_VALUES, fitting_column
from input_pipeline.framings.base import CompletedInstances
from input_pipeline.reading.block import Cells
from input_pipeline.schema import Schema
from utils.errors import InputError, listing

_MAX_KEYS = 100  # Bounds the keys that a reply lists, and those whose values are examined.
_MAX_RENAMES_IN_ERROR = 8
# White space, `_`, `.`, `-` or a byte order mark, but not between two digits: 1.5 is not 15.
_SEPARATORS = re.compile(r"(?<!\d)[\s_.\ufeff-]|[\s_.-](?!\d)")


class ColumnSpellings:
    """The ways in which a model's columns may be spelled.

    Attributes:
        aliases: Each input column's name, by its alias.
        exact: All names and aliases.
        used: The columns that the model uses, by name.
    """

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.aliases = {str(column.alias): column.name for column in schema.inputs}
        self.exact = {*schema.names, *self.aliases}
        self.used = {column.name: column for column in schema.features()}
        self._by_folded = defaultdict[str, set[str]](set)
        for column in schema.columns:
            for spelling in filter(None, (column.name, column.alias)):
                self._by_folded[_fold(spelling)].add(column.name)

    def column(self, key: str) -> str | None:
        """Return the name of the one column that a key names or is near, or else None."""
        if key in self.exact:
            return self.aliases.get(key, key)
        near = self._by_folded.get(_fold(key) or key, ())
        return next(iter(near)) if len(near) == 1 else None

    def occur_in(self, text: str) -> bool:
        """Tell whether a text holds any column's name, whatever its case and separators."""
        folded = _fold(text)
        return any(spelling in folded for spelling in self._by_folded)


@dataclass
class _KeySetMatch:
    """How one set of keys, which many rows of a request may share, matches the columns.

    Attributes:
        renames: The column of each near key.
        absent: The columns that these rows lack.
        unknown_values: The first values of each unknown key, which may belong to an absent column.
    """

    renames: dict[str, str]
    absent: list[str]
    unknown_values: dict[str, list[Any]]


class KeyMatcher:
    """Matches the keys of one request to the columns, and records whatever was not exact.

    Args:
        spellings: The model's columns.
        never_renamed: Near keys that count as unknown. None stands for all near keys.

    Attributes:
        renamed: The column of each near key that was read.
        unknown: The unknown keys in their order, as the keys of a dict.
    """

    def __init__(
        self, spellings: ColumnSpellings, never_renamed: Collection[str] | None = ()
    ) -> None:
        self._spellings, self._never_renamed = spellings, never_renamed
        self.renamed: dict[str, str] = {}
        self.unknown: dict[str, None] = {}
        self._absent: set[str] = set()
        self._respelled: dict[str, dict[str, str]] = {}
        self._related = CompletedInstances([])
        self._key_sets: dict[tuple[str, ...], _KeySetMatch] = {}

    def match(
        self, row: dict[str, Any], *, needs_all_columns: bool = True, holds_lists: bool = False
    ) -> dict[str, Any]:
        """Return the row with each near key replaced by its column's name.

        Args:
            row: Values by key.
            needs_all_columns: Whether the columns that it lacks are recorded as absent.
            holds_lists: Whether a value may be a list, with an entry for each of several rows.
        """
        if self._spellings.used.keys() <= row.keys() <= self._spellings.exact:
            return row
        keys = tuple(row)
        key_set = self._key_sets.get(keys)
        if key_set is None:
            key_set = self._key_sets[keys] = self._match_key_set(keys, needs_all_columns)
        for key, values in key_set.unknown_values.items():
            if len(values) < JUDGED_VALUES:
                values += _first_values(row[key]) if holds_lists else [row[key]]
        renames = key_set.renames
        return {renames.get(key, key): value for key, value in row.items()} if renames else row

    def match_to_names(
        self, row: dict[str, Any], *, needs_all_columns: bool = True
    ) -> dict[str, Any]:
        """Return the row with values under their columns' names, for near keys and aliases too."""
        row = self.match(row, needs_all_columns=needs_all_columns, holds_lists=True)
        aliases = self._spellings.aliases
        return {aliases[key]: value for key, value in row.items() if key in aliases} | row

    def note_respelled(self, column: str, matches: dict[str, str]) -> None:
        """Record values of a column that were read as the known categories that they look like.

        `matches` gives the category for each such value.
        """
        if matches:
            self._respelled.setdefault(column, {}).update(matches)

    def note_related(self, completed: CompletedInstances) -> None:
        """Record what the related rows in the request's instances lacked."""
        self._related = completed

    def excuse(self, names: Collection[str]) -> None:
        """Do not count these columns as absent, since the server computes them."""
        self._absent.difference_update(names)

    def require_derived_columns(self) -> None:
        """Refuse a row that has neither related rows nor the columns that are derived from them.

        Taking those as missing would give an answer that looks right and is not.
        """
        framing = self._spellings.schema.framing
        if not self._absent.isdisjoint(framing.added_columns):
            raise InputError(
                f"the model needs the related table(s) {listing(framing.related_names)}. Send JSON "
                '"instances", each with its related rows under those names.'
            )

    def refuse_misnamed(self) -> None:
        """Refuse the request if an unknown key's values fit a column that its rows lack."""
        key_sets = (key_set for key_set in self._key_sets.values() if key_set.unknown_values)
        for key_set in islice(key_sets, _MAX_KEYS):
            absent = [self._spellings.used[name] for name in key_set.absent]
            for key, values in islice(key_set.unknown_values.items(), _MAX_KEYS):
                if column := fitting_column(key, values, absent, self._spellings.schema):
                    raise InputError(
                        f"the model has no column {key!r}, but its values fit {column.name!r}, "
                        f"which is absent. Rename it, or send {column.name!r} too, as null or an "
                        "empty cell if it is missing."
                    )

    def report(self) -> dict[str, Any]:
        """Return what a reply says of the request's keys and values. Empty if all were exact."""
        report: dict[str, Any] = {}
        if self.renamed:
            report["renamed_keys"] = dict(islice(self.renamed.items(), _MAX_KEYS))
        if self.unknown:
            report["unknown_keys"] = list(islice(self.unknown, _MAX_KEYS))
        if self._absent or self._related.absent_columns:
            in_order = [name for name in self._spellings.used if name in self._absent]
            report["absent_columns"] = in_order + self._related.absent_columns
        if self._related.left_out_rows:
            report["left_out_rows"] = self._related.left_out_rows
        if self._respelled:
            report["matched_values"] = {
                name: dict(islice(matches.items(), _MAX_KEYS))
                for name, matches in self._respelled.items()
            }
        return report

    def require_exact(self) -> None:
        """Refuse the request, as strict mode does, for any near or unknown key or absent column."""
        report = self.report()
        renames = islice(self.renamed.items(), _MAX_RENAMES_IN_ERROR)
        faults = [f"{key!r} must be spelled {name!r}" for key, name in renames]
        if unknown := report.get("unknown_keys"):
            faults.append(f"there is no column {listing(unknown)}")
        if absent := report.get("absent_columns"):
            faults.append(f"it lacks {listing(absent)} (send null for a missing value)")
        if faults:
            raise InputError(f"strict mode refuses the request: {'; '.join(faults)}.")

    def _match_key_set(self, keys: Collection[str], needs_all_columns: bool) -> _KeySetMatch:
        """Match a new set of keys, and record its near and unknown keys and its absent columns.

        A near key counts as unknown if its column also has an exact key, or another near one.
        """
        spellings = self._spellings
        present = {spellings.aliases.get(key, key) for key in keys}
        inexact = [key for key in keys if key not in spellings.exact]
        near_keys_by_column = defaultdict[str | None, list[str]](list)
        for key in inexact:
            if self._never_renamed is not None and key not in self._never_renamed:
                near_keys_by_column[spellings.column(key)].append(key)
        renames = {
            near_keys[0]: name
            for name, near_keys in near_keys_by_column.items()
            if name and len(near_keys) == 1 and name not in present
        }
        unknown = [key for key in inexact if key not in renames]
        self.renamed |= renames
        self.unknown |= dict.fromkeys(unknown)
        present.update(renames.values())
        absent = [name for name in spellings.used if needs_all_columns and name not in present]
        self._absent.update(absent)
        return _KeySetMatch(renames, absent, {key: [] for key in unknown} if absent else {})


def _first_values(column: Any) -> list[Any]:
    """Return the first values of a CSV body's column, a list, a list of lists, or a lone value."""
    if isinstance(column, Cells):
        return column.by_row()[:JUDGED_VALUES].to_pylist()
    if not isinstance(column, list):
        return [column]
    lists = (item if isinstance(item, list) else [item] for item in column)
    return list(islice(chain.from_iterable(lists), JUDGED_VALUES))


def _fold(name: str) -> str:
    """Remove a name's case and separators, so that near spellings become equal."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name).casefold())
