"""Fitting the feature matrices that trees and RealMLP train on."""

import numpy as np

from input_pipeline.features.generated import Arithmetic, TargetMeans, incidence_of
from input_pipeline.nodes import Node
from input_pipeline.ops import ARRAYS
from models.learners.feature_choice import FeatureChoice, plain_matrix
from models.learners.fold_data import FoldData
from models.learners.texts import TellingWords, Texts
from models.nodes.features import GeneratedFeatures
from utils.arrays import Array


class Matrices:
    """The plain features. `node` serves them, and its first columns are ids with these `sizes`.

    Each fold trains on some of the node's columns. Folds i and i + `kinds` have the same.
    """

    kinds = 1

    def __init__(self, data: FoldData) -> None:
        self._plain, self._matrix = data.shared(plain_matrix)
        self.node: Node = self._plain
        self.sizes, self.width = self._plain.categorical.sizes, self._matrix.shape[1]

    def columns(self, fold: int) -> Array:
        return np.arange(self.width)

    def of_fold(self, fold: int) -> Array:
        """Those columns for every row, as the fold may know them."""
        return self._matrix

    def sample(self, data: FoldData, most: int) -> Array:
        """The node's columns for some training rows."""
        rows = data.plan.training[:: 1 + len(data.plan.training) // most]
        sample = np.empty((len(rows), self.width))
        for fold in range(self.kinds):
            sample[:, self.columns(fold)] = self.of_fold(fold)[rows]
        return sample


class GeneratedMatrices(Matrices):
    """With generated features. No row's target means rest on its label or on validation rows."""

    def __init__(self, data: FoldData) -> None:
        super().__init__(data)
        plan, choice, self._texts = data.plan, data.shared(FeatureChoice), data.shared(Texts)
        self._words = TellingWords(data)
        self._folds, self._choice, self.kinds = data.folds, choice, len(plan.selection_sets)
        targets = data.supervised.centred_targets(data.labels, plan.training)
        about = targets, plan.rows.relative_weights, plan.inner_folds(data.seed)
        ids, size = choice.ids, sum(choice.codes.sizes)
        self._of_codes = [
            TargetMeans(incidence_of(ids[:, x], size), *about) for x in choice.own_codes
        ]
        self._of_texts = [
            TargetMeans((x > 0).astype(np.float32), *about) for x in self._texts.matrices
        ]
        arithmetic = Arithmetic(*([pair[side] for pair in choice.pairs] for side in (0, 1)))
        self.node = GeneratedFeatures(
            self._plain,
            arithmetic,
            choice.codes,
            choice.counted,
            np.bincount(ids[plan.training].ravel(), minlength=size).astype(np.float32),
            TargetMeans(incidence_of(ids, size), *about).table(plan.training),
            self._texts.ngrams,
            [means.table(plan.training) for means in self._of_texts],
            self._words.nodes,
        )
        counts = plan.counts_of_others(ids[:, choice.counted])
        pairs = arithmetic(ARRAYS, data.values.numbers)
        self._fixed = np.c_[self._matrix, pairs, self._words.matrix, counts]
        self._targets = targets.shape[1]
        self.width = self._fixed.shape[1] + self._targets * (ids.shape[1] + len(self._of_texts))

    def columns(self, fold: int) -> Array:
        choice, kind = self._choice, fold % self.kinds
        pairs = np.isin(np.arange(len(choice.pairs)), choice.own_pairs[kind])
        codes = np.isin(np.arange(len(choice.codes.sizes)), choice.own_codes[kind])
        means = np.repeat(np.r_[codes, [1] * len(self._of_texts)], self._targets)
        plain, words = np.ones(self._matrix.shape[1]), self._words.own[kind]
        return np.flatnonzero(np.r_[plain, np.tile(pairs, 4), words, codes[choice.counted], means])

    def of_fold(self, fold: int) -> Array:
        columns, kind = self.columns(fold), fold % self.kinds
        fixed = columns[columns < self._fixed.shape[1]]
        ids = self._choice.ids[:, self._choice.own_codes[kind]]
        learned = np.zeros((len(ids), len(columns) - len(fixed)), np.float32)
        every = self._of_codes[kind], *self._of_texts
        for found in zip(*(means.unseen_tables(self._folds[fold]) for means in every), strict=True):
            rows, (of_codes, *of_texts) = found[0][0], [table for _, table in found]
            coded = of_codes[ids[rows]].reshape(len(rows), ids.shape[1] * self._targets)
            texts = (
                x[rows] @ table for x, table in zip(self._texts.matrices, of_texts, strict=True)
            )
            learned[rows] = np.concatenate([coded, *texts], axis=1)
        return np.concatenate([self._fixed[:, fixed], learned], axis=1)


def matrices_for(data: FoldData, *, generated: bool) -> Matrices:
    return data.shared(GeneratedMatrices if generated else Matrices)
