"""The one owner of the split. Whatever is fitted on labels, counts or time takes its rows from it.

A validation row is treated as a row at serving time would be: its group is unseen, and its future
unknown. A holdout is a split with a single fold. A refit trains the chosen models once more in the
end, on the validation rows too. A row's fingerprint is a hash of its features and labels. A framing
is the way in which a table's rows become examples, such as one by one or as stretches of a series.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Literal, Self

import numpy as np

from input_pipeline.rows import GAP, SCORE_ONLY, Rows
from input_pipeline.schema import Schema
from input_pipeline.splits.by_time import holdout_start
from input_pipeline.splits.copies import find_repeats
from input_pipeline.splits.folds import Fold, fold_numbers, holdout_share
from input_pipeline.splits.statistics import without_validation
from input_pipeline.values import UNSEEN_CATEGORY
from utils.arrays import Array
from utils.errors import InputError

_FOLDS = _INNER_FOLDS = 8  # For cross-validation, and for `SplitPlan.inner_folds`.
# A table with more rows or classes gets a holdout, since each fold costs a model.
_MOST_ROWS_IN_FOLDS, _MOST_CLASSES_IN_FOLDS = 400_000, 50


@dataclass(frozen=True)
class SplitRules:
    """What a job asks of its split.

    Attributes:
        seed: The job's seed.
        cross_validates: Whether the job can use several folds, and can refit.
        comparable: Whether the split must be the same whatever the model, its seed and framing,
            so that a tuner can compare jobs.
        sampled: Whether the rows are a sample. They then get a holdout, which a model of all the
            table's rows can share.
        whole_groups: Whether a group must stay on one side even of a split by time, as a query's
            rows must.
        ignores_labels: Whether the labels must have no say in the split, since none is learned.
    """

    seed: int = 0
    cross_validates: bool = False
    comparable: bool = False
    sampled: bool = False
    whole_groups: bool = False
    ignores_labels: bool = False

    @property
    def split_seed(self) -> int:
        """The seed of every draw that decides which rows a job holds and validates on."""
        return 0 if self.comparable else self.seed

    def holdout_start(self, example_times: Array, span: int, row_times: Array) -> float:
        """Return the time from which examples validate, if each covers `span` rows of a series.

        A comparable split must not depend on the span, so it goes by all labelled rows' times.
        Those are `row_times`, whereas `example_times` has the time of each example's label.
        """
        return holdout_start(row_times) if self.comparable else holdout_start(example_times, span)


@dataclass(frozen=True, eq=False)
class SplitPlan:
    """A job's training and validation rows in memory, and how they are divided.

    Attributes:
        rows: The training and the validation rows.
        folds: The positions among those that each model trains and validates on.
        by: What chose the validation rows.
        refits: Whether the chosen models learn the validation rows too in the end.
        originals: For each row, its own position or that of the row that it copies. None if the
            table has no copies.
        unscored: The fingerprints of rows that repeat occasionally, and so may both train and
            validate. No reported score counts them.
        withheld: The fingerprints of rows that must not train, since a held-out row equals them.
        whole_groups: Whether a split by time has kept each group on one side.
    """

    rows: Rows
    folds: list[Fold]
    by: Literal["chance", "group", "time", "user"]
    refits: bool = False
    originals: Array | None = None
    unscored: Array | None = None
    withheld: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    whole_groups: bool = False

    @classmethod
    def of(cls, rows: Rows, rules: SplitRules, never_validating: Array | None = None) -> Self:
        """Divide rows: the newest validate if they have times, and else folds or a holdout do.

        The copies of a row stay together, as a group's rows do. `never_validating` has the table's
        positions of rows that must train. There are then fewer folds, of the usual size.
        """
        if rules.ignores_labels:
            unlabelled = replace(rows, labels=np.zeros(len(rows)))
            plan = cls.of(unlabelled, replace(rules, ignores_labels=False), never_validating)
            return replace(plan, rows=rows)
        originals, occasional = find_repeats(rows)
        must_train = _must_train(rows, originals, never_validating)
        if rows.times is not None:
            validates = (rows.times >= holdout_start(rows.times)) & ~must_train
            if rules.whole_groups:
                validates = _of_whole_groups(rows, validates)
            folds, refits = [Fold.validating(validates)], rules.cross_validates
            return cls(rows, folds, "time", refits, originals, whole_groups=rules.whole_groups)
        is_large = rules.sampled or len(rows) > _MOST_ROWS_IN_FOLDS
        has_many_classes = rows.discrete and rows.labels.max() >= _MOST_CLASSES_IN_FOLDS
        is_holdout = is_large or has_many_classes or rules.comparable or not rules.cross_validates
        count = round(1 / holdout_share(len(rows))) if is_holdout else _FOLDS
        count = max(2, round(count * (1 - must_train.mean())))
        if originals is None or rows.groups is not None:
            numbers = fold_numbers(rows, count, rules.split_seed)
        else:
            distinct, places = np.unique(originals, return_inverse=True)
            numbers = fold_numbers(rows.take(distinct), count, rules.split_seed)[places]
        numbers[must_train] = -1
        used = np.unique(numbers[numbers >= 0])
        folds = [Fold.validating(numbers == n) for n in (used[:1] if is_holdout else used)]
        if not folds or not len(folds[0].train):
            raise InputError(
                f"{len(rows)} labelled row(s) are too few to set any aside for validation. "
                "Give more rows, or --eval_csv_path."
            )
        refits = rules.comparable and rules.cross_validates
        if rows.groups is not None:
            return cls(rows, folds, "group", refits, originals)
        return cls(rows, folds, "chance", refits, originals, occasional)

    @classmethod
    def given(cls, rows: Rows, validation: Rows, rules: SplitRules, *, by_time: bool) -> Self:
        """Return the plan for validation rows that are already set apart.

        The user chose them, or if `by_time`, the framing took the newest. Rows that are marked
        `GAP` lie in time between training and validation, and only a refit learns them.
        """
        train = np.arange(len(rows)) if rows.marks is None else np.flatnonzero(rows.marks != GAP)
        fold = Fold(train, len(rows) + np.arange(len(validation)))
        refits = by_time and rules.cross_validates
        if (originals := find_repeats(rows).originals) is not None:
            originals = np.r_[originals, fold.validation]
        all_rows = rows.followed_by(validation)
        return cls(all_rows, [fold], "time" if by_time else "user", refits, originals)

    @property
    def has_copies(self) -> bool:
        """Whether some rows are copies of others."""
        return self.originals is not None

    @property
    def has_new_groups(self) -> bool:
        """Whether a row at serving time is taken to be of a group that training never saw."""
        return self.rows.groups is not None and (self.by != "time" or self.whole_groups)

    @cached_property
    def units(self) -> Array:
        """The number of each row's unit: the rows that must be held out together.

        A unit is a group if serving will see new groups, and otherwise a row with its copies.
        """
        if self.rows.groups is not None and self.has_new_groups:
            return np.unique(self.rows.groups, return_inverse=True)[1]
        return np.arange(len(self.rows)) if self.originals is None else self.originals

    @cached_property
    def training(self) -> Array:
        """The positions of the rows that some fold trains on."""
        return np.unique(np.concatenate([fold.train for fold in self.folds]))

    @cached_property
    def validation(self) -> Rows:
        """The validation rows, fold after fold."""
        return self.rows.take(np.concatenate([fold.validation for fold in self.folds]))

    @cached_property
    def never_validating(self) -> Array:
        """The positions of the rows that every fold trains on."""
        return _always_training(self.folds)

    @cached_property
    def selection_sets(self) -> list[Array]:
        """The positions of the rows whose labels may select features: for even and for odd folds.

        The first set has the rows that every even fold trains on, and the second those of the odd
        folds. So no fold is scored on the rows that selected its features. A set for each fold
        would make serving compute more features. A holdout has one set.
        """
        return [_always_training(folds) for folds in (self.folds[::2], self.folds[1::2]) if folds]

    def counts_in_scores(self, rows: Rows) -> Array:
        """Mark which of these rows a reported score may count."""
        if self.unscored is None or rows.fingerprints is None:
            return np.ones(len(rows), bool)
        return ~np.isin(rows.fingerprints, self.unscored)

    def first_folds(self, count: int) -> Self:
        """Return the plan with fewer folds. Each still trains on as many rows."""
        return replace(self, folds=self.folds[:count])

    def merged_folds(self) -> Self:
        """Return a plan whose one fold trains on the rows that any of these folds trains on."""
        return replace(self, folds=[Fold(self.training, np.arange(0))])

    def for_refit(self) -> Self:
        """Return a plan whose one fold trains on all rows but those that are only to be scored."""
        train = np.arange(len(self.rows))
        if self.rows.marks is not None:
            train = train[self.rows.marks != SCORE_ONLY]
        return replace(self, folds=[Fold(train, np.arange(0))])

    def statistics(self, schema: Schema) -> Schema:
        """Return a schema whose statistics leave out the rows of a holdout by group or by time.

        The given `schema` describes all rows. For any other split, it is returned as it is.
        """
        if self.by not in ("group", "time") or len(self.folds) > 1:
            return schema
        return without_validation(schema, self.rows.take(self.training), self.validation)

    def as_served(self) -> Self:
        """Return the plan in which a category that a fold never trains on validates as unseen.

        Folds share one vocabulary, whose order would otherwise give away counts. A row that must
        change validates as a copy, which is appended to the rows.
        """
        if len(self.folds) == 1:
            return self
        count, categories = len(self.rows), self.rows.values.whole().categories
        fold_of = np.full(count, -1)
        for number, fold in enumerate(self.folds):
            fold_of[fold.validation] = number
        # For each cell, whether all rows with its category validate in the same fold.
        in_one_fold = np.zeros(categories.shape, bool)
        for index, keys in enumerate(categories.T):
            _, firsts, ids = np.unique(keys, return_index=True, return_inverse=True)
            in_one_fold[:, index] = np.bincount(ids, fold_of != fold_of[firsts][ids])[ids] == 0
        changed = np.flatnonzero(in_one_fold.any(axis=1) & (fold_of >= 0))
        sources = np.r_[:count, changed]
        rows = self.rows.take(sources)
        rows.values.whole().categories[count:][in_one_fold[changed]] = UNSEEN_CATEGORY
        validates_as = np.arange(count)
        validates_as[changed] = count + np.arange(len(changed))
        folds = [Fold(fold.train, validates_as[fold.validation]) for fold in self.folds]
        originals = sources if self.originals is None else self.originals[sources]
        return replace(self, rows=rows, folds=folds, originals=originals)

    def inner_folds(self, seed: int) -> Array:
        """Give each row an inner fold, for statistics that must not see the labels of its unit."""
        units = self.units
        return (np.random.default_rng(seed).permutation(units.max() + 1) % _INNER_FOLDS)[units]

    def counts_of_others(self, ids: Array) -> Array:
        """For each cell of the `[rows, columns]` ids, count the training rows with the same id.

        The rows of the cell's own unit are not counted. No two columns may share an id.
        """
        units, trains = self.units, np.zeros(len(ids))
        trains[self.training] = 1
        counts = np.bincount(ids[self.training].ravel(), minlength=ids.max(initial=0) + 1)[ids]
        if not self.has_new_groups:  # A row's copies share all its ids.
            return np.maximum(0, counts - np.bincount(units, trains)[units, None])
        for column_counts, column_ids in zip(counts.T, ids.T, strict=True):
            pairs = np.unique(units * (column_ids.max() + 1) + column_ids, return_inverse=True)[1]
            column_counts -= np.bincount(pairs, trains).astype(np.int64)[pairs]
        return counts

    def holds_out(self, rows: Rows, places: Array) -> Array:
        """Mark which of the table's rows, in memory or not, must not train.

        `places` are their positions among all the table's training rows.
        """
        kept_out = self._validates(rows, places)
        if len(self.withheld) and rows.fingerprints is not None:
            kept_out |= np.isin(rows.fingerprints, self.withheld)
        return kept_out

    def _validates(self, rows: Rows, places: Array) -> Array:
        """Mark the validation rows, and those that share their times or groups or are copies."""
        held_out = self.validation
        if self.by == "user" or not len(held_out):
            return np.zeros(len(rows), bool)
        if rows.times is not None and held_out.times is not None and not self.whole_groups:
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

        Their copies may lie outside a sample. A row that repeats by chance is likely to be among
        the sample's training rows too, and so is not listed.
        """
        if self.rows.fingerprints is None or self.validation.fingerprints is None:
            return np.empty(0, np.uint64)
        return np.setdiff1d(self.validation.fingerprints, self.rows.fingerprints[self.training])


def _must_train(rows: Rows, originals: Array | None, positions: Array | None) -> Array:
    """Mark the rows at these positions of their table.

    Unless time divides the rows, their copies and the rest of their groups are marked too.
    """
    if positions is None or rows.sources is None:
        return np.zeros(len(rows), bool)
    marked = np.isin(rows.sources, positions)
    units = originals if rows.groups is None else rows.groups
    return marked if units is None or rows.times is not None else np.isin(units, units[marked])


def _of_whole_groups(rows: Rows, marked: Array) -> Array:
    """Narrow a mask of the newest rows down to the groups that lie wholly among those."""
    assert rows.groups is not None
    marked = ~np.isin(rows.groups, rows.groups[~marked])
    if not marked.any():
        raise InputError(
            "each of the newest queries also has older rows, so none can validate. If a query is "
            "asked anew each time, name the time in --group_column too."
        )
    return marked


def _always_training(folds: list[Fold]) -> Array:
    """Return the positions of the rows that each of these folds trains on."""
    return reduce(np.intersect1d, (fold.train for fold in folds))
