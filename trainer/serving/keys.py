"""The keys of a request against the model's columns: which are near, unknown or absent."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from input_pipeline.schema import Schema
from utils.errors import InputError, listing

_MOST_NAMED = 100
_SEPARATORS = re.compile(r"(?<!\d)[\s_.\ufeff-]|[\s_.-](?!\d)")  # 1.5 is not 15.


class Spellings:
    """A key is near a column if the two differ only in case and separators."""

    def __init__(self, schema: Schema) -> None:
        self.aliases = {str(column.alias): column.name for column in schema.inputs}
        self.exact = {*schema.names, *self.aliases}
        self.used = {column.name: None for column in schema.features()}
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
class Keys:
    """Those of one request. The `doubted` near keys count as unknown. None doubts them all."""

    spellings: Spellings
    doubted: Collection[str] | None = ()
    renamed: dict[str, str] = field(default_factory=dict)
    unknown: dict[str, None] = field(default_factory=dict)
    absent: set[str] = field(default_factory=set)
    _seen: dict[tuple[str, ...], dict[str, str]] = field(default_factory=dict)

    def matched(self, row: dict[str, Any], *, whole: bool = True) -> dict[str, Any]:
        """The row with each near key spelled as its column. A `whole` one should have them all."""
        if self.spellings.used.keys() <= row.keys() <= self.spellings.exact:
            return row
        if (renames := self._seen.get(given := tuple(row))) is None:
            renames = self._seen[given] = self._renames(given, whole)
        return {renames.get(key, key): value for key, value in row.items()} if renames else row

    def by_name(self, row: dict[str, Any], *, whole: bool = True) -> dict[str, Any]:
        """The same, with the columns' names in place of aliases too."""
        row, aliases = self.matched(row, whole=whole), self.spellings.aliases
        return {aliases[key]: value for key, value in row.items() if key in aliases} | row

    def report(self) -> dict[str, Any]:
        """What a response says of them. It is empty if all is well."""
        found = {
            "renamed_keys": dict(islice(self.renamed.items(), _MOST_NAMED)),
            "unknown_keys": list(islice(self.unknown, _MOST_NAMED)),
            "absent_columns": [x for x in self.spellings.used if x in self.absent]
            if self.absent
            else [],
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

    def _renames(self, keys: Collection[str], whole: bool) -> dict[str, str]:
        """A near key loses to the exact one, and two near keys of one column both lose."""
        spellings, claims = self.spellings, defaultdict[str | None, list[str]](list)
        present = {spellings.aliases.get(key, key) for key in keys}
        odd = [key for key in keys if key not in spellings.exact]
        for key in odd:
            if self.doubted is not None and key not in self.doubted:
                claims[spellings.column(key)].append(key)
        renames = {x[0]: y for y, x in claims.items() if y and len(x) == 1 and y not in present}
        self.renamed |= renames
        self.unknown |= dict.fromkeys(key for key in odd if key not in renames)
        if whole:
            self.absent |= spellings.used.keys() - present - set(renames.values())
        return renames


def _folded(name: str) -> str:
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name).casefold())
