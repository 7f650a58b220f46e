"""Fitting what learners share of text columns."""

import numpy as np

from input_pipeline.features.ngrams import ChosenNgrams, Ngrams
from input_pipeline.ops import ARRAYS
from models.learners.feature_choice import plain_matrix
from models.learners.fold_data import FoldData, in_parallel
from utils.arrays import Array

_MOST_BYTES_FOR_RUNS = 1_500_000
_MOST_WORDS = 48
_LEAST_SQUARED_SCORE = 16


class Texts:
    """The n-grams of each text column, and each row's weights.

    Runs of characters cost twenty times what words do, so only the shortest columns get them.
    """

    def __init__(self, data: FoldData) -> None:
        training, columns = data.values.take(data.plan.training), data.shared(plain_matrix)[0].texts
        sizes = np.array([ARRAYS.length(text).sum() for text in training.texts])
        short = [bool(sizes[sizes <= own].sum() <= _MOST_BYTES_FOR_RUNS) for own in sizes]
        self.ngrams = in_parallel(lambda x: Ngrams.of(x, training, runs=short[x.index]), columns)
        self.matrices = in_parallel(lambda ngrams: ngrams.matrix(data.values), self.ngrams)


class TellingWords:
    """The n-grams of any text column that go most clearly with the target, as columns.

    Each of the `selection_sets` makes a choice, and `own` marks its columns of the `matrix`.
    """

    def __init__(self, data: FoldData) -> None:
        texts, choices = (
            data.shared(Texts),
            [_chosen(data, rows) for rows in data.plan.selection_sets],
        )
        every, start = np.unique(np.concatenate(choices)), 0
        self.own = [np.isin(every, choice) for choice in choices]
        self.nodes, blocks = list[ChosenNgrams](), [np.empty((len(data.labels), 0), np.float32)]
        for ngrams, matrix in zip(texts.ngrams, texts.matrices, strict=True):
            places = np.zeros(matrix.shape[1], np.int64)
            if len(ids := every[(start <= every) & (every < start + len(places))] - start):
                places[ids] = 1 + np.arange(len(ids))
                self.nodes.append(ChosenNgrams(ngrams, places))
                blocks.append(matrix[:, ids].toarray())
            start += len(places)
        self.matrix = np.concatenate(blocks, axis=1)


def _chosen(data: FoldData, rows: Array) -> Array:
    """Places among all columns' n-grams, by how far their rows' targets lie from the mean."""
    targets = data.supervised.centred_targets(data.labels, rows)[rows]
    targets, scores = targets / (targets.std(axis=0) + 1e-12), [np.empty(0)]
    for matrix in data.shared(Texts).matrices:
        present = (matrix[rows] > 0).astype(np.float32)
        scores.append(((present.T @ targets) ** 2).max(axis=1) / (present.sum(axis=0) + 4))
    every = np.concatenate(scores)
    best = np.argsort(-every, kind="stable")[:_MOST_WORDS]
    return best[every[best] > _LEAST_SQUARED_SCORE]
