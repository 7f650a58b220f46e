"""Counts of the cells that were not taken at face value, and the notices that report them."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

from input_pipeline.decoding.cell_example import CellExample
from input_pipeline.decoding.file_evidence import FileEvidence
from input_pipeline.labels.target import Target
from utils.errors import InputError, listing

# The notice for each kind of fault. The kind `seen`, which counts usable class labels, has none.
# `name` is the column's name, `count` its number of such cells, and `first` the first of them.
_NOTICES = {
    "unlabelled": "left out {count:,} row(s) with no usable {name!r}, such as {first}.",
    "partly labelled": "{count:,} row(s) have no usable {name!r}, such as {first}, and are left "
    "out for that target.",
    "filtered": "left out {count:,} row(s) by --keep_labels or --drop_labels.",
    "unseen": "{count:,} row(s) have a {name!r} that training never saw, such as {first}. They "
    "count as wrong in a score, and are not learned.",
    "no exposure": "{count:,} row(s) have no usable {name!r}, such as {first}. A missing exposure "
    "counts as 1, and a negative one as 0.",
    "respelled": "{count:,} cell(s) of {name!r} differ from a known category only in case, "
    "spacing, Unicode form or zeros, and are read as that category, such as {first}.",
    "no zone": "{count:,} time(s) of {name!r} have no zone, such as {first}, and count as UTC. "
    "Training's had zones, so add them unless that is right.",
    "training's zone": "{count:,} time(s) of {name!r} have no zone, such as {first}, and are read "
    "in the one zone that training's had.",
    "times 100": "in {name!r}, numbers such as {first} are multiplied by 100, since training's "
    "count in percent.",
    "over 100": "in {name!r}, percentages such as {first} are divided by 100, since training's "
    "are fractions.",
    "minutes first": "in {name!r}, times such as {first} are read as minutes and seconds, since "
    "training's are about that long.",
    "sentinel": "{count:,} run(s) of nines in {name!r} lie far below training's numbers and count "
    "as missing, such as {first}.",
    "new negative": "{count:,} row(s) have a {name!r} that training never saw, such as {first}, "
    "and count as negative.",
    "far": "{count:,} amount(s) of {name!r} lie very far from the others, such as {first}, and "
    "may spoil a model or its scores. If that is a slip, correct it.",
    "unreadable": "{count:,} cell(s) of {name!r} cannot be read and count as missing, such as "
    "{first}.",
}


@dataclass
class Faults:
    """The faults in some blocks, which are runs of a table's rows. `+` joins consecutive ones.

    Attributes:
        counts: The number of cells for each kind of fault and column name.
        examples: The first of those cells, under the same keys.
        evidence: What is needed to judge the faults that only a whole file can show.
    """

    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: dict[tuple[str, str], CellExample] = field(default_factory=dict)
    evidence: FileEvidence = field(default_factory=FileEvidence)

    def __add__(self, other: Self) -> Self:
        examples = other.examples | self.examples
        return type(self)(self.counts + other.counts, examples, self.evidence + other.evidence)

    def include(self, other: Self) -> None:
        """Take in the faults that another model's schema found in the same block.

        Both saw the same cells, so the larger of two counts is kept, and not their sum.
        """
        self.counts |= other.counts
        self.examples = other.examples | self.examples
        self.evidence.include(other.evidence)

    def notices(self, *kinds: str) -> list[str]:
        """Return a notice for each column with a fault of these kinds, or by default of any."""
        return [
            _NOTICES[kind].format(count=count, name=name, first=self.examples[kind, name])
            for (kind, name), count in self.counts.items()
            if kind in (kinds or _NOTICES)
        ]

    def require_labels(self, source: str, target: Target, *, any_usable: bool) -> None:
        """Refuse the table `source` if it has no usable label, or if all its classes are new.

        `source` is the table's name, and `any_usable` tells whether the caller kept any row of it.
        """
        for (kind, name), example in self.examples.items():
            if kind == "unseen" and not self.counts["seen", name]:
                raise InputError(
                    f"no label in {source} is one that training saw. It has {example}, where "
                    f"training has {listing(target.targets.get(name, target).classes)}. Spell the "
                    "labels alike."
                )
        if not any_usable:
            raise InputError(f"{source} has no row with a label, or none of those has any weight.")
