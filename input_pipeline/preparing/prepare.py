"""Filtering shards (data files) by label. Workers parse them, and kept rows are copied as is.

A shard is parsed in blocks, which are runs of consecutive rows.
"""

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
from input_pipeline.preparing.long_tail import ClassSampler, quotas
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

# Where the output folder cannot be renamed into place, this file is written last to mark it whole.
_MARKER = "_SUCCESS"


@dataclass
class RowCounts:
    """How many rows were kept and how many there were, by shard or by class."""

    kept: Counter[str] = field(default_factory=Counter)
    total: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class _BlockLabels:
    """What a worker found out about the labels of one block.

    Attributes:
        source: The index of the block's shard among the table's sources.
        labels: The labels, with one spelling for each class, and an empty one for no label.
        allowed: Marks the rows that pass `--keep_labels` and `--drop_labels`.
        matched: The labels of those flags that occur in the block.
        spans: For a CSV file, the numbers of each row's first and last line.
    """

    source: int
    labels: Cells
    allowed: NDArray[np.bool_]
    matched: set[str]
    spans: NDArray[np.int64] | None


def prepare(paths: list[str], options: PrepareOptions) -> tuple[RowCounts, RowCounts]:
    """Write a filtered copy of each shard to `--output`. Return the rows by shard and by class."""
    output, files = str(options.output), expand(paths)
    _check_output(output, paths, files)
    table = Table(files, options)
    table.require([str(options.target_var)], "for --target_var")
    for source in table.sources:
        if not isinstance(source, CsvFile | ParquetFile):
            raise InputError(
                f"prepare copies only CSV and Parquet files, and {source.name} is neither."
            )
    chooser = _RowChooser(table, options)
    indices = {source.name: index for index, source in enumerate(table.sources)}
    parent = posixpath.dirname(storage.absolute(output)) if storage.is_local(output) else output
    with storage.staging_folder(parent) as staged, naming_full_disk(output):
        for path, name in zip(files, _names_of_copies(files), strict=True):
            copy = Path(staged, name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            chooser.by_shard.total[name] = 0
            if path not in indices:  # The shard is empty.
                copy.touch()
                continue
            source = table.sources[indices[path]]
            choices = chooser.choices(indices[path], name)
            if isinstance(source, CsvFile):
                copy_csv(source, choices, copy)
            else:
                copy_parquet(path, choices, copy)
                list(choices)  # Consumes any empty block that is left at the shard's end.
        if not storage.renames_whole(output):
            Path(staged, _MARKER).touch()
        storage.publish_folder(staged, storage.absolute(output), marker=_MARKER)
    for message in table.notices() + chooser.filter.notices(chooser.matched):
        notice(message)
    return chooser.by_shard, chooser.by_class


def _check_output(output: str, paths: list[str], files: list[str]) -> None:
    """Refuse an output folder that is not new or empty, and warn of one inside an input folder."""
    folder = storage.absolute(output)
    if any(f"{storage.absolute(file)}/".startswith(f"{folder}/") for file in files):
        raise InputError(f"--output {output} holds the input. Name a new folder.")
    if storage.children(output) or (storage.exists(output) and not storage.is_folder(output)):
        raise InputError(f"--output {output} is not an empty folder. Name a new one.")
    for path in paths:
        # The reader of a folder skips the names that start with a dot or an underscore.
        if re.match(re.escape(storage.absolute(path)) + "/[^._]", folder):
            notice(f"--output lies inside {path}, so reading that folder will take the copies too.")


def _names_of_copies(files: list[str]) -> list[str]:
    """Return each shard's name in the output: its path below the folder that all of them share."""
    rooted = ["/" + storage.locate(file)[1].lstrip("/") for file in files]
    shared = posixpath.commonpath([posixpath.dirname(path) for path in rooted])
    return [posixpath.relpath(path, shared) for path in rooted]


class _RowChooser:
    """Decides which rows are kept, shard by shard in the table's order, and counts them.

    With `--long_tail`, a first pass counts the classes, and each is then sampled down to a quota.

    Attributes:
        filter: The filter of `--keep_labels` and `--drop_labels`.
        matched: The labels of those flags that have occurred so far.
        by_shard: The rows so far, by the name of their shard's copy.
        by_class: The rows so far by label, until there are too many labels to be classes.
    """

    def __init__(self, table: Table, options: PrepareOptions) -> None:
        keep, drop = options.keep_labels, options.drop_labels
        self.filter = LabelFilter.for_table(table, options.target_var, keep, drop)
        self.matched: set[str] = set()
        self.by_shard, self.by_class = RowCounts(), RowCounts()
        read_labels = partial(_read_labels, options, self.filter)
        self._sampler: ClassSampler | None = None
        variants: dict[str, str] = {}
        if options.long_tail and options.imbalance_ratio:
            counts = _count_classes(table.map_by_file(partial(read_labels, {})), options)
            variants = variants_among(counts, keep_case=case_matters(counts))
            for variant, label in variants.items():
                counts[label] += counts.pop(variant)
            wanted = quotas(counts, options.long_tail, options.imbalance_ratio)
            self._sampler = ClassSampler(counts, wanted, options.seed)
        self._blocks = table.map_by_file(partial(read_labels, variants))
        self._next_block = next(self._blocks, None)

    def choices(self, source: int, name: str) -> Iterator[Choice]:
        """Yield a mask of the kept rows, and the rows' `spans`, for each block of one shard.

        `source` is the shard's index in the table. Its rows are counted under `name`.
        """
        while (block := self._next_block) and block.source == source:
            self._next_block = next(self._blocks, None)
            labels, kept = block.labels, block.allowed.copy()
            if self._sampler:
                classes = labels.texts.to_pylist()
                kept[block.allowed] = self._sampler.choose(classes, labels.codes[block.allowed])
            self.matched |= block.matched
            self.by_shard.total[name] += len(kept)
            self.by_shard.kept[name] += int(kept.sum())
            if len(self.by_class.total) <= LARGEST_VOCABULARY:
                self.by_class.total += _count_labels(labels, slice(None))
                self.by_class.kept += _count_labels(labels, kept)
            yield kept, block.spans


def _read_labels(
    options: PrepareOptions,
    label_filter: LabelFilter,
    variants: dict[str, str],
    source: int,
    block: Block,
) -> _BlockLabels:
    """Read a block's labels. `variants` maps other spellings of a class to the class."""
    cells = block.columns[str(options.target_var)]
    texts = plain_numbers(ARRAYS, without_markers(ARRAYS, cells.texts, options.na_values))
    if variants:
        texts = pa.array([variants.get(text, text) for text in texts.tolist()], pa.string())
    distinct = pc.dictionary_encode(texts)
    labels = Cells(distinct.dictionary, distinct.indices.to_numpy()[cells.codes])
    spans = block.spans() if block.spans else None
    allowed, matched = label_filter.kept(cells), label_filter.matched(cells)
    return _BlockLabels(source, labels, allowed, matched, spans)


def _count_labels(labels: Cells, rows: NDArray[np.bool_] | slice) -> Counter[str]:
    """Count how many of these rows have each label."""
    counts = labels.with_codes(labels.codes[rows]).counts().tolist()
    return Counter(dict(zip(labels.texts.to_pylist(), counts, strict=True)))


def _count_classes(blocks: Iterator[_BlockLabels], options: PrepareOptions) -> Counter[str]:
    """Count each class's rows that pass the filter. Refuse a target with too many values."""
    counts = Counter[str]()
    for block in blocks:
        counts += _count_labels(block.labels, block.allowed)
        if len(counts) > LARGEST_VOCABULARY:
            raise InputError(
                f"--long_tail needs classes, but {options.target_var!r} has over "
                f"{LARGEST_VOCABULARY:,} values. Check --target_var."
            )
    if unlabelled := counts.pop("", 0):
        notice(f"left out {unlabelled:,} row(s) with no label, which belong to no class.")
    return counts
