"""Keeping a job's training, validation and test files apart, where their paths overlap.

A folder or a glob of training files often holds the test file too.
"""

import os
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import combinations

from input_pipeline.reading.paths import expand, identity
from utils.errors import InputError, listing
from utils.log import notice

_PURPOSES = {"train_csv_path": "training", "eval_csv_path": "validation", "test_csv_path": "test"}


@dataclass
class Overlaps:
    """What a job does about files that two of its path flags name.

    Attributes:
        left_out: For each path flag, its files that go to another flag's table.
        validates_on_training_rows: Whether the validation data is just the training data. It is
            then ignored, and rows are set aside from training.
    """

    left_out: dict[str, list[str]] = field(default_factory=lambda: {x: [] for x in _PURPOSES})
    validates_on_training_rows: bool = False


def paths_in(source: object) -> list[str]:
    """Return the paths that a source of rows consists of. A frame has none."""
    listed = source if isinstance(source, list | tuple) else [source]
    return [os.fspath(path) for path in listed if isinstance(path, str | os.PathLike)]


def overlaps_of(training: object, validation: object, test: object) -> Overlaps:
    """Give each file that two of these sources name to one of them, with a notice.

    A source is a path, a list of paths or a data frame. If all files of one source are among
    another's, the smaller source keeps them. Otherwise the test keeps them before validation, and
    validation before training. The very same files may serve for both validation and the test.
    """
    overlaps = Overlaps()
    if validation is None and not test:
        return overlaps
    files: dict[str, dict[Hashable, str]] = {}
    for flag, source in zip(_PURPOSES, (training, validation, test), strict=True):
        files[flag] = {identity(file): file for file in expand(paths_in(source))}
    training_files = files["train_csv_path"].keys()
    has_same_files = bool(training_files) and training_files == files["eval_csv_path"].keys()
    if has_same_files or (validation is not None and validation is training):
        notice("the validation rows are the training rows, so some are set aside from those.")
        overlaps.validates_on_training_rows = True
        del files["eval_csv_path"]
    for first, second in combinations(files, 2):
        shared = [key for key in files[first] if key in files[second]]
        if not shared:
            continue
        if len(shared) < len(files[first]):
            loser, keeper = first, second
        elif len(shared) < len(files[second]):
            loser, keeper = second, first
        elif first == "train_csv_path":
            raise InputError(
                f"--{second} names the training files, {listing(files[first].values())}, so it "
                "would score the model on rows that it has learned. Name other files, or leave "
                f"--{second} out."
            )
        else:
            continue
        names = [files[loser].pop(key) for key in shared]
        overlaps.left_out[loser] += names
        notice(
            f"left {listing(names)} out of the {_PURPOSES[loser]} files, since --{keeper} names "
            "the same."
        )
    return overlaps
