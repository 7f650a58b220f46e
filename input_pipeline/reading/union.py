"""The union of files with different columns, in which one that a file lacks is blank in its rows.

This is what `--union_columns` asks for, and what `pandas.concat` does.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from input_pipeline.reading import bundles
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.partitions import with_partition
from input_pipeline.reading.sources import Source
from utils.errors import listing, nearest_name

_SMALLEST_BLOCK = 64  # In bytes.
_MAX_NOTICES = 5  # So that a folder of many different files does not flood the user.
_MAX_RENAMES_SOUGHT = 20  # For each notice, since comparing two wide tables' names is slow.
_RENAME_SIMILARITY = 0.8  # Stricter than difflib's default, since the files may well be right.


class ColumnUnion:
    """All the columns of some sources, and the blank ones that each source needs to have them all.

    Args:
        columns: Each source's column names, in the table's spelling.
        expected: Its `features` are in the union even if no source has them, as a validation file
            needs. Its `required` columns are never left blank.

    Attributes:
        names: The widest source's columns, and then the others. If one file has them all, its
            lines therefore fit the export's `csv` signatures.
        blanks: The columns that are left blank in each source.
    """

    def __init__(self, columns: Mapping[Source, Sequence[str]], expected: Expected) -> None:
        self._columns, self._expected_names = columns, set(expected.names)
        widest = max(columns.values(), key=len)
        self.names = list(dict.fromkeys(chain(widest, *columns.values(), expected.features)))
        self.blanks: dict[Source, list[str]] = {}
        for source, names in columns.items():
            not_blank = {*names, *expected.required}
            self.blanks[source] = [name for name in self.names if name not in not_blank]

    def block_size(self, source: Source, size: int) -> int:
        """Return the bytes of a source's text that make a block of `size` with its blank cells."""
        return max(_SMALLEST_BLOCK, int(size / self._growth(source)))

    def with_blanks(self, source: Source, task: bundles.Task) -> bundles.Task:
        """Return a source's task, extended to add the blank columns to its block."""
        if not self.blanks[source]:
            return task
        if isinstance(task, bundles.SmallFile):
            task = replace(task, size=int(task.size * self._growth(source)), width=len(self.names))
        return bundles.edited(task, partial(with_partition, dict.fromkeys(self.blanks[source], "")))

    def notices(self) -> Iterator[str]:
        """Yield a notice for each set of blank columns, with the files that lack them."""
        lacking = defaultdict[tuple[str, ...], list[Source]](list)
        for source, blanks in self.blanks.items():
            if blanks:
                lacking[tuple(blanks)].append(source)
        for absent, (first, *others) in islice(lacking.items(), _MAX_NOTICES):
            files = f"{first.name} and {len(others):,} more have" if others else f"{first.name} has"
            message = f"{files} no column {listing(absent)}, which counts as missing there."
            if rename := self._likely_rename(absent, self._columns[first]):
                message += " If {!r} is the same column as {!r}, rename it.".format(*rename)
            yield message

    def _growth(self, source: Source) -> float:
        """Return the factor by which the blank columns widen a source."""
        return 1 + len(self.blanks[source]) / len(self._columns[source])

    def _likely_rename(
        self, absent: Sequence[str], present: Collection[str]
    ) -> tuple[str, str] | None:
        """Return a `present` name and an `absent` one that look alike, and share no file."""
        for name in absent[:_MAX_RENAMES_SOUGHT]:
            beside = {x for names in self._columns.values() if name in names for x in names}
            distinct = beside | self._expected_names
            candidates = [other for other in present if other not in distinct]
            if near := nearest_name(name, candidates, _RENAME_SIMILARITY):
                return near, name
        return None
