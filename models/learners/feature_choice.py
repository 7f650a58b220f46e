"""Choosing the columns that features are generated from.

A *code* is an id for each distinct value of a column, or of a *cross* of two or three columns.
Codes later become counts and target means. A *pair* of numbers becomes their sum, difference,
product and ratio.
"""

from collections.abc import Sequence
from itertools import combinations

import lightgbm
import numpy as np

from input_pipeline.features.categorical import KnownCategories
from input_pipeline.features.codes import Codes
from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS
from models.learners.fold_data import FoldData
from models.learners.plain_features import plain_matrix
from utils.arrays import Array

_MANY_VALUES = 100  # A column with more distinct values has high cardinality.
# A table has high cardinality if this many of its usable columns do, and at least a third of them.
_FEWEST_OF_HIGH_CARDINALITY = 4
# These bound the number of generated features. Only the few strongest columns are combined.
_STRONGEST, _STRONGEST_OF_HIGH_CARDINALITY = 6, 9
_MOST_SINGLES, _MOST_CROSSES = 24, 60
# These bound the work of the small model that ranks the columns.
_RANKING_ROWS, _RANKING_CELLS, _RANKING_ROUNDS = 10_000, 1_000_000, 30

Combination = tuple[int, ...]  # The positions of some columns.


class CodeColumns:
    """The categories and whole numbers that are worth treating as codes, judged without labels.

    The candidates are the categorical columns, followed by the columns of whole numbers.

    Attributes:
        whole: The positions of the whole numbers among the numeric columns.
        distinct: How many distinct values each candidate has.
        usable: The positions of the candidates that are worth it.
        has_high_cardinality: Whether several of those have many values. Trees cannot split such
            columns well, so more crosses pay.
    """

    def __init__(self, data: FoldData) -> None:
        categories = data.schema.features("categorical")
        numbers = data.schema.features("numeric", "datetime")
        rows = data.plan.training
        self.whole = [i for i, x in enumerate(numbers) if x.whole and x.kind == "numeric"]
        self.distinct = [x.distinct for x in categories + [numbers[i] for i in self.whole]]
        is_code = [True for _ in categories]
        is_code += [_may_be_codes(data.values.numbers[rows, i]) for i in self.whole]
        # With under two rows for each value, a column is more like an id, and its codes say little.
        self.usable = [
            i for i, count in enumerate(self.distinct) if count <= len(rows) / 2 and is_code[i]
        ]
        large = sum(self.distinct[i] > _MANY_VALUES for i in self.usable)
        self.has_high_cardinality = large >= max(_FEWEST_OF_HIGH_CARDINALITY, len(self.usable) / 3)


class FeatureChoice:
    """The codes and the pairs to generate, from the columns that predict the target best.

    The choice uses labels, so it must not see a fold's validation rows. It is made once on each of
    the plan's `selection_sets`: the rows that all even folds train on, and those that all odd folds
    do. Numbers with a monotone constraint (`data.directions`) are never paired.

    A column with only two values is not paired. Nor is it coded by itself, since a count or a
    target mean would only relabel those values.

    Attributes:
        codes: The piece of the model that computes the codes of all the choices.
        ids: Every row's codes.
        counted: The positions of the codes whose counts become features.
        pairs: The pairs of all the choices.
        codes_by_set: For each selection set, the positions of its codes.
        pairs_by_set: For each selection set, the positions of its pairs.
    """

    def __init__(self, data: FoldData) -> None:
        columns = data.shared(CodeColumns)
        categories = data.schema.features("categorical")
        pairable = [
            index
            for index, column in enumerate(data.schema.features("numeric", "datetime"))
            if column.distinct > 2 and column.name not in data.directions
        ]
        code_choices, pair_choices = [], []
        for rows in data.plan.selection_sets:
            of_categories, of_numbers = np.split(_gains(data, rows), [len(categories)])
            gains = np.r_[of_categories, of_numbers[columns.whole]]
            code_choices.append(_strongest_codes(columns, gains))
            strongest = sorted(pairable, key=lambda i: -of_numbers[i])[:_STRONGEST]
            pairs = list(combinations(sorted(strongest), 2))
            pair_choices.append([] if columns.has_high_cardinality else pairs)
        codes, self.codes_by_set = _union(code_choices)
        self.pairs, self.pairs_by_set = _union(pair_choices)
        self.counted = [
            i for i, code in enumerate(codes) if columns.has_high_cardinality or len(code) == 1
        ]
        training = data.values.take(data.plan.training)
        self.codes = Codes.of(training, KnownCategories.of(categories), columns.whole, codes)
        self.ids = self.codes(Inputs(ARRAYS, data.values))


def _strongest_codes(columns: CodeColumns, gains: Array) -> list[Combination]:
    """Return the single columns to code, then the crosses, given each candidate's gain."""
    ranked = sorted(columns.usable, key=lambda i: -gains[i])
    singles = [(i,) for i in ranked if columns.distinct[i] > 2]
    strongest = sorted(ranked[:_STRONGEST])
    crosses: list[Combination] = list(combinations(strongest, 2))
    if columns.has_high_cardinality:
        wider = sorted(ranked[:_STRONGEST_OF_HIGH_CARDINALITY])
        crosses = [*combinations(wider, 2), *combinations(strongest, 3)]
    return singles[:_MOST_SINGLES] + crosses[:_MOST_CROSSES]


def _union(choices: Sequence[Sequence[Combination]]) -> tuple[list[Combination], list[list[int]]]:
    """Return all the choices' combinations, and the positions of each choice's among them."""
    union = sorted({combination for choice in choices for combination in choice})
    return union, [sorted(map(union.index, choice)) for choice in choices]


def _gains(data: FoldData, rows: Array) -> Array:
    """Return each plain feature's gain in a small boosted model of these rows.

    Several targets, such as classes, are mixed at random into one.
    """
    _, matrix = data.shared(plain_matrix)
    random = np.random.default_rng(data.seed)
    targets = data.supervised.centred_targets(data.labels, rows)
    rows = random.permutation(rows)[: min(_RANKING_ROWS, _RANKING_CELLS // matrix.shape[1])]
    dataset = lightgbm.Dataset(matrix[rows], targets[rows] @ random.normal(size=targets.shape[1]))
    settings = {"num_leaves": 16, "learning_rate": 0.2, "feature_fraction": 0.6, "max_bin": 63}
    # The sample is too small for a second thread to pay.
    settings |= {"verbose": -1, "num_threads": 1, "feature_pre_filter": False}
    settings |= {"deterministic": True, "force_col_wise": True}
    return lightgbm.train(settings, dataset, _RANKING_ROUNDS).feature_importance("gain")


def _may_be_codes(numbers: Array) -> bool:
    """Tell whether whole numbers have few values, or look like codes rather than amounts.

    Neighbouring amounts are about equally common, and neighbouring codes are not. For two Poisson
    counts a and b with the same mean, (a - b)² / (a + b) averages 1. Over twice that means codes.
    """
    counts = np.unique(numbers, return_counts=True)[1]
    if len(counts) <= _MANY_VALUES:
        return True
    return np.mean(np.diff(counts) ** 2 / (counts[1:] + counts[:-1])) > 2
