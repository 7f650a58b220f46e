"""The one owner of the split. Whatever is fitted on labels, counts or time takes its rows from it.

A validation row is treated as a row at serving time would be: its group is unseen, and its future
unknown.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Literal, Self

import numpy as np

from input_pipeline.rows import GAP, SCORE_ONLY, Rows
from input_pipeline.schema import Schema
from input_pipeline.splits.by_time import holdout_start
from input_pipeline.splits.copies import first_copies
from input_pipeline.splits.folds import Fold, fold_numbers, holdout_share
from input_pipeline.splits.statistics import without_validation
from input_pipeline.values import UNSEEN_CATEGORY
from utils.arrays import Array
from utils.errors import InputError

_FOLDS = 8
_MOST_ROWS_IN_FOLDS = 400_000
_MOST_CLASSES_IN_FOLDS = 50
_INNER_FOLDS = 8


@dataclass(frozen=True)
class SplitRules:
    """What a job asks of its split.

    A job that `cross_validates` can also refit. A `comparable` split is the same whatever the
    model, its seed and its window.
    `sampled` rows get one holdout, which a model of all the table's rows can share.
    """

    seed: int = 0
    cross_validates: bool = False
    comparable: bool = False
    sampled: bool = False

    @property
    def split_seed(self) -> int:
        return 0 if self.comparable else self.seed

    def holdout_start(self, example_times: Array, span: int, row_times: Array) -> float:
        """Return the time from which examples validate, if each covers `span` rows of a series.

        A comparable split must not depend on the span, so it goes by all labelled rows' times.
        """
        return holdout_start(row_times) if self.comparable else holdout_start(example_times, span)


@dataclass(frozen=True, eq=False)
class SplitPlan:
    """A job's training and validation `rows`, and their `folds`.

    `by` says what chose the validation rows. If it `refits`, the chosen models learn those too in
    the end. `originals` gives, for each row, its own position or that of the row that it copies.
    No row with one of the `withheld` fingerprints trains, since a validation or test row equals it.
    """

    rows: Rows
    folds: list[Fold]
    by: Literal["chance", "group", "time", "user"]
    refits: bool = False
    originals: Array | None = None
    withheld: Array = field(default_factory=lambda: np.empty(0, np.uint64))

    @classmethod
    def of(cls, rows: Rows, rules: SplitRules) -> Self:
        """The newest rows validate if they have times. Otherwise it is folds, or one holdout.

        The copies of a row stay together, as a group's rows do.
        """
        originals = first_copies(rows)
        if rows.times is not None:
            earlier = rows.times < holdout_start(rows.times)
            fold = Fold(np.flatnonzero(earlier), np.flatnonzero(~earlier))
            return cls(rows, [fold], "time", rules.cross_validates, originals)
        large = rules.sampled or len(rows) > _MOST_ROWS_IN_FOLDS
        many = rows.discrete and rows.labels.max() >= _MOST_CLASSES_IN_FOLDS
        held_out = many or large or rules.comparable or not rules.cross_validates
        count = round(1 / holdout_share(len(rows))) if held_out else _FOLDS
        if originals is None or rows.groups is not None:
            numbers = fold_numbers(rows, count, rules.split_seed)
        else:
            firsts, sets = np.unique(originals, return_inverse=True)
            distinct = rows.take(firsts)
            numbers = fold_numbers(distinct, count, rules.split_seed)[sets]
        used = np.unique(numbers[numbers >= 0])[: 1 if held_out else None]
        folds = [Fold(np.flatnonzero(numbers != n), np.flatnonzero(numbers == n)) for n in used]
        if not folds or not len(folds[0].train):
            raise InputError(
                f"{len(rows)} labelled row(s) are too few to set any aside for validation. "
                "Give more rows, or --eval_csv_path."
            )
        refits = rules.comparable and rules.cross_validates
        return cls(rows, folds, "chance" if rows.groups is None else "group", refits, originals)

    @classmethod
    def given(cls, rows: Rows, validation: Rows, rules: SplitRules, *, by_time: bool) -> Self:
        """The plan for validation rows that are already set apart."""
        train = np.arange(len(rows)) if rows.marks is None else np.flatnonzero(rows.marks != GAP)
        fold = Fold(train, len(rows) + np.arange(len(validation)))
        refits = by_time and rules.cross_validates
        if (originals := first_copies(rows)) is not None:
            originals = np.r_[originals, fold.validation]
        by: Literal["time", "user"] = "time" if by_time else "user"
        return cls(rows.followed_by(validation), [fold], by, refits, originals)

    @property
    def has_copies(self) -> bool:
        return self.originals is not None

    @cached_property
    def training(self) -> Array:
        """The positions of the rows that some fold trains on."""
        return np.unique(np.concatenate([fold.train for fold in self.folds]))

    @cached_property
    def validation(self) -> Rows:
        """The validation rows, fold after fold."""
        return self.rows.take(np.concatenate([fold.validation for fold in self.folds]))

    @cached_property
    def selection_sets(self) -> list[Array]:
        """Rows whose labels may choose features: set i for the folds i, i + n and so on, of n sets.

        None of them validates those folds. Two sets bound what serving must compute.
        """
        sides = (self.folds[side::2] for side in range(min(2, len(self.folds))))
        counts = ((np.bincount(np.concatenate([x.train for x in own])), len(own)) for own in sides)
        return [np.flatnonzero(count == folds) for count, folds in counts]

    @cached_property
    def never_validating(self) -> Array:
        """The positions of the rows that every fold trains on."""
        return reduce(np.intersect1d, (fold.train for fold in self.folds))

    @property
    def has_new_groups(self) -> bool:
        """Whether a row at serving time is taken to be of a group that training never saw."""
        return self.rows.groups is not None and self.by != "time"

    def first_folds(self, count: int) -> Self:
        """The plan with fewer folds. Each still trains on as many rows."""
        return replace(self, folds=self.folds[:count])

    def for_refit(self) -> Self:
        """One fold that trains on every row, except those that are only there to be scored."""
        train = np.arange(len(self.rows))
        if self.rows.marks is not None:
            train = train[self.rows.marks != SCORE_ONLY]
        return replace(self, folds=[Fold(train, np.arange(0))])

    def statistics(self, schema: Schema) -> Schema:
        """The schema of all rows, less what a holdout's new groups or later times put into it."""
        if self.by not in ("group", "time") or len(self.folds) > 1:
            return schema
        return without_validation(schema, self.rows.take(self.training), self.validation)

    def as_served(self) -> Self:
        """The plan in which a category that a fold never trains on is unseen where it validates.

        Folds share one vocabulary, whose order would otherwise give away counts. A row that must
        change validates as a copy.
        """
        if len(self.folds) == 1:
            return self
        values, numbers = self.rows.values.whole(), np.full(len(self.rows), -1)
        for number, fold in enumerate(self.folds):
            numbers[fold.validation] = number
        unseen = np.zeros(values.categories.shape, bool)
        for index, keys in enumerate(values.categories.T):
            _, firsts, ids = np.unique(keys, return_index=True, return_inverse=True)
            unseen[:, index] = np.bincount(ids, numbers != numbers[firsts][ids])[ids] == 0
        changed = np.flatnonzero(unseen.any(axis=1) & (numbers >= 0))
        originals, places = np.r_[: len(numbers), changed], np.arange(len(numbers))
        rows, places[changed] = self.rows.take(originals), len(numbers) + np.arange(len(changed))
        if self.originals is not None:
            originals = self.originals[originals]
        rows.values.whole().categories[len(numbers) :][unseen[changed]] = UNSEEN_CATEGORY
        folds = [Fold(fold.train, places[fold.validation]) for fold in self.folds]
        return replace(self, rows=rows, folds=folds, originals=originals)

    def inner_folds(self, seed: int) -> Array:
        """A number for each row, for statistics that must not rest on its own label or group's."""
        units = self.units
        return (np.random.default_rng(seed).permutation(units.max() + 1) % _INNER_FOLDS)[units]

    def counts_of_others(self, ids: Array) -> Array:
        """How many training rows share each of these ids, apart from a row's own self or group."""
        units, trains = self.units, np.zeros(len(ids))
        trains[self.training] = 1
        counts = np.bincount(ids[self.training].ravel(), minlength=ids.max(initial=0) + 1)[ids]
        if not self.has_new_groups:
            return np.maximum(0, counts - np.bincount(units, trains)[units, None])
        for column, own in zip(counts.T, ids.T, strict=True):
            pairs = np.unique(units * (own.max() + 1) + own, return_inverse=True)[1]
            column -= np.bincount(pairs, trains).astype(np.int64)[pairs]
        return counts

    def holds_out(self, rows: Rows, places: Array) -> Array:
        """Whether each of the table's rows at these places must not train, in memory or not."""
        kept_out = self._validates(rows, places)
        if len(self.withheld) and rows.fingerprints is not None:
            kept_out |= np.isin(rows.fingerprints, self.withheld)
        return kept_out

    def _validates(self, rows: Rows, places: Array) -> Array:
        held_out = self.validation
        if self.by == "user" or not len(held_out):
            return np.zeros(len(rows), bool)
        if rows.times is not None and held_out.times is not None:
            return rows.times >= held_out.times.min()
        if rows.groups is not None and held_out.groups is not None:
            return np.isin(rows.groups, held_out.groups)
        assert held_out.places is not None
        validates = np.isin(places, held_out.places)
        if self.has_copies and rows.fingerprints is not None:
            validates |= np.isin(rows.fingerprints, self._unique_validation_rows)
        return validates

    @cached_property
    def _unique_validation_rows(self) -> Array:
        """The fingerprints of the validation rows that no training row in memory equals.

        Their copies may lie outside a sample. Rows that repeat naturally are on both sides of it.
        """
        if self.rows.fingerprints is None or self.validation.fingerprints is None:
            return np.empty(0, np.uint64)
        return np.setdiff1d(self.validation.fingerprints, self.rows.fingerprints[self.training])

    @cached_property
    def units(self) -> Array:
        """Numbers that rows share if they are new together: a group's rows, or a row's copies."""
        if self.rows.groups is not None and self.has_new_groups:
            return np.unique(self.rows.groups, return_inverse=True)[1]
        return np.arange(len(self.rows)) if self.originals is None else self.originals
