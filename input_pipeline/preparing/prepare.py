"""Filtering shards by label: workers parse and choose, and the rows are copied as they stand."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from input_pipeline.categories.letter_case import case_matters
from input_pipeline.cells.categories import plain_numbers
from input_pipeline.cells.missing import without_markers
from input_pipeline.column import LARGEST_VOCABULARY
from input_pipeline.labels.filter import LabelFilter
from input_pipeline.ops import ARRAYS
from input_pipeline.preparing.copies import Choice, copy_csv, copy_parquet
from input_pipeline.preparing.long_tail import Draw, quotas
from input_pipeline.preparing.options import PrepareOptions
from input_pipeline.profile.categories import variants_among
from input_pipeline.reading.block import Block, Cells
from input_pipeline.reading.csv.file import CsvFile
from input_pipeline.reading.formats.arrow_files import ParquetFile
from input_pipeline.reading.paths import expand
from input_pipeline.reading.table import Table
from utils import storage
from utils.errors import InputError, naming_full_disk
from utils.log import notice

_MARKER = "_SUCCESS"


@dataclass
class Tally:
    kept: Counter[str] = field(default_factory=Counter)
    total: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class _Labelled:
    """One block. `labels` has one spelling for each class, and an empty one for no label."""

    source: int
    labels: Cells
    allowed: NDArray[np.bool_]
    matched: set[str]
    spans: NDArray[np.int64] | None


def prepare(paths: list[str], options: PrepareOptions) -> tuple[Tally, Tally]:
    """The rows by shard, and by class."""
    output, files = str(options.output), expand(paths)
    names = _names(files, output)
    for path in paths:
        if re.match(re.escape(storage.absolute(path)) + "/[^._]", storage.absolute(output)):
            notice(f"--output lies inside {path}, so reading that folder will take the copies too.")
    table = Table(files, options)
    table.require([str(options.target_var)], "for --target_var")
    for other in (x for x in table.sources if not isinstance(x, CsvFile | ParquetFile)):
        raise InputError(f"prepare copies only CSV and Parquet files, and {other.name} is neither.")
    chooser = _Chooser(table, options)
    numbers = {source.name: number for number, source in enumerate(table.sources)}
    parent = posixpath.dirname(storage.absolute(output)) if storage.is_local(output) else output
    with storage.staging_folder(parent) as staged, naming_full_disk(output):
        for path, name in names.items():
            (copy := Path(staged, name)).parent.mkdir(parents=True, exist_ok=True)
            chooser.shards.total[name] = 0
            if path not in numbers:
                copy.touch()
            elif isinstance(source := table.sources[numbers[path]], CsvFile):
                copy_csv(source, chooser.choices(numbers[path], name), copy)
            else:
                copy_parquet(path, chooser.choices(numbers[path], name), copy)
                list(chooser.choices(numbers[path], name))  # Passes any empty block at its end.
        if not storage.renames_whole(output):
            Path(staged, _MARKER).touch()
        storage.publish_folder(staged, storage.absolute(output), marker=_MARKER)
    for message in table.notices() + chooser.filter.notices(chooser.matched):
        notice(message)
    return chooser.shards, chooser.classes


def _names(files: list[str], output: str) -> dict[str, str]:
    """Each shard's name in the output: its path below the folder that all of them share."""
    places = [storage.locate(file)[1] for file in files]
    if any(
        f"{storage.absolute(file)}/".startswith(f"{storage.absolute(output)}/") for file in files
    ):
        raise InputError(f"--output {output} holds the input. Name a new folder.")
    if storage.children(output) or (storage.exists(output) and not storage.is_folder(output)):
        raise InputError(f"--output {output} is not an empty folder. Name a new one.")
    rooted = [f"/{place.lstrip('/')}" for place in places]
    shared = posixpath.commonpath([posixpath.dirname(place) for place in rooted])
    return {file: posixpath.relpath(at, shared) for file, at in zip(files, rooted, strict=True)}


class _Chooser:
    """Hands out the choices shard by shard, and counts them."""

    def __init__(self, table: Table, options: PrepareOptions) -> None:
        keep, drop = options.keep_labels, options.drop_labels
        self.filter = LabelFilter.for_table(table, options.target_var, keep, drop)
        self.shards, self.classes, self.matched = Tally(), Tally(), set[str]()
        read = partial(_labelled, options, self.filter)
        self._draw: Draw | None = None
        variants: dict[str, str] = {}
        if options.long_tail:
            counts = _label_counts(table.map_by_file(partial(read, {})), options)
            variants = variants_among(counts, keep_case=case_matters(counts))
            for variant, label in variants.items():
                counts[label] += counts.pop(variant)
            self._draw = _draw(counts, options)
        self._blocks = table.map_by_file(partial(read, variants))
        self._next = next(self._blocks, None)

    def choices(self, source: int, name: str) -> Iterator[Choice]:
        while (block := self._next) and block.source == source:
            self._next, kept, labels = next(self._blocks, None), block.allowed.copy(), block.labels
            if self._draw:
                kept[block.allowed] = self._draw.next(labels.texts.to_pylist(), labels.codes[kept])
            self.matched |= block.matched
            self.shards.total[name] += len(kept)
            self.shards.kept[name] += int(kept.sum())
            if len(self.classes.total) <= LARGEST_VOCABULARY:
                self.classes.total += _counts(labels, slice(None))
                self.classes.kept += _counts(labels, kept)
            yield kept, block.spans


def _labelled(
    options: PrepareOptions,
    chosen: LabelFilter,
    variants: dict[str, str],
    source: int,
    block: Block,
) -> _Labelled:
    """A block's labels, with each of the `variants` spelled as its class."""
    cells = block.columns[str(options.target_var)]
    forms = plain_numbers(ARRAYS, without_markers(ARRAYS, cells.texts, options.na_values))
    if variants:
        forms = pa.array([variants.get(form, form) for form in forms.tolist()], pa.string())
    distinct = pc.dictionary_encode(forms)
    labels = Cells(distinct.dictionary, distinct.indices.to_numpy()[cells.codes])
    spans = block.spans() if block.spans else None
    return _Labelled(source, labels, chosen.kept(cells), chosen.matched(cells), spans)


def _counts(labels: Cells, rows: NDArray[np.bool_] | slice) -> Counter[str]:
    counts = Cells(labels.texts, labels.codes[rows]).counts().tolist()
    return Counter(dict(zip(labels.texts.to_pylist(), counts, strict=True)))


def _label_counts(blocks: Iterator[_Labelled], options: PrepareOptions) -> Counter[str]:
    counts = Counter[str]()
    for block in blocks:
        counts += _counts(block.labels, block.allowed)
        if len(counts) > LARGEST_VOCABULARY:
            raise InputError(
                f"--long_tail needs classes, but {options.target_var!r} has over "
                f"{LARGEST_VOCABULARY:,} values. Check --target_var."
            )
    if unlabelled := counts.pop("", 0):
        notice(f"left out {unlabelled:,} row(s) with no label, which belong to no class.")
    return counts


def _draw(counts: Counter[str], options: PrepareOptions) -> Draw:
    assert options.long_tail and options.imbalance_ratio
    return Draw(counts, quotas(counts, options.long_tail, options.imbalance_ratio), options.seed)
