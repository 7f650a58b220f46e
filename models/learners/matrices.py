"""The feature matrices that trees, kernels and RealMLP train on.

`Matrices` has the plain features. `GeneratedMatrices` adds arithmetic on pairs of numbers, the
words that go most clearly with the target, and the counts and target means of *codes*. A code is an
id for each distinct value of a column, or of a cross of columns.

`feature_choice.py` chooses those by the labels, so it must not see a fold's validation rows. It
chooses once for the even folds and once for the odd ones, and each choice is a *set* of columns. A
served model computes the columns of all sets, in one *node*, which is a function of a batch.
"""

import numpy as np

from input_pipeline.features.generated import Arithmetic, TargetMeans, incidence_of
from input_pipeline.nodes import Node
from input_pipeline.ops import ARRAYS
from models.learners.feature_choice import FeatureChoice
from models.learners.fold_data import FoldData
from models.learners.plain_features import plain_matrix
from models.learners.texts import TellingWords, Texts
from models.nodes.features import GeneratedFeatures
from models.nodes.scaler import Scaler
from utils.arrays import Array

SCALER_ROWS = 20_000  # Bounds the sample that a scaler is fitted on.
_OPERATIONS = 4  # A pair of numbers gives a sum, a difference, a product and a ratio.


class Matrices:
    """Each fold's matrix of the plain features.

    Attributes:
        node: Computes all the features when the model is served.
        width: How many columns it gives.
        sizes: The number of levels of each of the first columns, which are category ids.
        column_sets: How many sets of the node's columns there are. Fold n trains on the set
            `n % column_sets`.
    """

    column_sets = 1

    def __init__(self, data: FoldData) -> None:
        self._plain, self._matrix = data.shared(plain_matrix)
        self.node: Node = self._plain
        self.sizes = self._plain.categorical.sizes
        self.width = self._matrix.shape[1]

    def columns(self, fold: int) -> Array:
        """Return the positions of the node's columns that a fold trains on."""
        return np.arange(self.width)

    def of_fold(self, fold: int) -> Array:
        """Return a fold's columns for every row, made without its validation rows' labels."""
        return self._matrix

    def sample(self, data: FoldData, most: int) -> Array:
        """Return all the node's columns for at most so many training rows."""
        rows = data.plan.training[:: 1 + len(data.plan.training) // most]
        sample = np.empty((len(rows), self.width))
        for fold in range(self.column_sets):
            sample[:, self.columns(fold)] = self.of_fold(fold)[rows]
        return sample


class GeneratedMatrices(Matrices):
    """Each fold's matrix of plain and generated features.

    The columns are the plain ones, pairs, words, counts, and last the target means. Those are out
    of fold: a row's means rest neither on its label nor on the fold's validation rows.
    """

    def __init__(self, data: FoldData) -> None:
        super().__init__(data)
        plan = data.plan
        self._folds = data.folds
        self._choice = choice = data.shared(FeatureChoice)
        self._texts = data.shared(Texts)
        self._words = TellingWords(data)
        self.column_sets = len(plan.selection_sets)
        targets = data.supervised.centred_targets(data.labels, plan.training)
        # Every `TargetMeans` takes these: the [rows, targets] to average, the rows' weights, and
        # each row's inner fold, whose labels its own means leave out.
        labelling = targets, plan.rows.relative_weights, plan.inner_folds(data.seed)
        # `ids` is [rows, codes], and the codes have `size` distinct ids in all.
        ids, size = choice.ids, sum(choice.codes.sizes)
        self._of_codes = [
            TargetMeans(incidence_of(ids[:, codes], size), *labelling)
            for codes in choice.codes_by_set
        ]
        self._of_texts = [
            TargetMeans((ngrams > 0).astype(np.float32), *labelling)
            for ngrams in self._texts.matrices
        ]
        arithmetic = Arithmetic([x[0] for x in choice.pairs], [x[1] for x in choice.pairs])
        self.node = GeneratedFeatures(
            self._plain,
            arithmetic,
            choice.codes,
            choice.counted,
            np.bincount(ids[plan.training].ravel(), minlength=size).astype(np.float32),
            TargetMeans(incidence_of(ids, size), *labelling).table(plan.training),
            self._texts.ngrams,
            [means.table(plan.training) for means in self._of_texts],
            self._words.nodes,
        )
        counts = plan.counts_of_others(ids[:, choice.counted])
        pairs = arithmetic(ARRAYS, data.values.numbers)
        self._fixed = np.c_[self._matrix, pairs, self._words.matrix, counts]  # Alike in all folds.
        self._targets = targets.shape[1]
        self.width = self._fixed.shape[1] + self._targets * (ids.shape[1] + len(self._of_texts))

    def columns(self, fold: int) -> Array:
        choice, number = self._choice, fold % self.column_sets
        # A mask for each group of the node's columns, of those that this fold's set uses.
        plain = np.ones(self._matrix.shape[1])
        pairs = np.isin(np.arange(len(choice.pairs)), choice.pairs_by_set[number])
        words = self._words.masks_by_set[number]
        codes = np.isin(np.arange(len(choice.codes.sizes)), choice.codes_by_set[number])
        means = np.repeat(np.r_[codes, np.ones(len(self._of_texts))], self._targets)
        is_used = np.r_[plain, np.tile(pairs, _OPERATIONS), words, codes[choice.counted], means]
        return np.flatnonzero(is_used)

    def of_fold(self, fold: int) -> Array:
        columns, number = self.columns(fold), fold % self.column_sets
        fixed = columns[columns < self._fixed.shape[1]]
        ids = self._choice.ids[:, self._choice.codes_by_set[number]]
        means = np.zeros((len(ids), len(columns) - len(fixed)), np.float32)
        first = ids.shape[1] * self._targets  # The first column of the next text's means.
        for rows, table in self._of_codes[number].unseen_tables(self._folds[fold]):
            means[rows, :first] = table[ids[rows]].reshape(len(rows), first)
        for ngrams, of_text in zip(self._texts.matrices, self._of_texts, strict=True):
            for rows, table in of_text.unseen_tables(self._folds[fold]):
                means[rows, first : first + self._targets] = ngrams[rows] @ table
            first += self._targets
        return np.concatenate([self._fixed[:, fixed], means], axis=1)


def matrices_for(data: FoldData, *, generated: bool) -> Matrices:
    """Return the data's matrices, with generated features or without. They are made only once."""
    return data.shared(GeneratedMatrices if generated else Matrices)


def scaled_features(data: FoldData) -> tuple[Node, Scaler, Array]:
    """Return the plain features' node, a scaler that one-hots categories, and every scaled row."""
    matrices = data.shared(Matrices)
    scaler = Scaler.of(matrices.sample(data, SCALER_ROWS), matrices.sizes, embeds=False)
    return matrices.node, scaler, scaler(ARRAYS, matrices.of_fold(0))
