"""The features of text columns that learners share: all n-grams, and the few that tell most."""

import numpy as np

from input_pipeline.features.ngrams import ChosenNgrams, Ngrams
from input_pipeline.ops import ARRAYS
from models.learners.fold_data import FoldData, in_parallel
from models.learners.plain_features import plain_matrix
from utils.arrays import Array

_MOST_BYTES_FOR_RUNS = 1_500_000  # Of all the text that gets n-grams of characters.
_MOST_WORDS = 48  # The most n-grams that one choice of `TellingWords` takes.
_LEAST_SQUARED_SCORE = 16  # A telling n-gram's mean target is 4 standard errors off the mean.
_PRIOR_ROWS = 4  # Added to an n-gram's count, so that the rarest cannot score high by luck.


class Texts:
    """The n-grams of each text column.

    Every column gets words and pairs of words. Runs of characters cost twenty times what words do,
    so only the shortest columns get those too.

    Attributes:
        ngrams: Each column's vocabulary of n-grams.
        matrices: For each column, the TF-IDF weights as a sparse `[rows, n-grams]`.
    """

    def __init__(self, data: FoldData) -> None:
        training = data.values.take(data.plan.training)
        # For each text column, the node that splits it into characters. `shared` is a cache.
        columns = data.shared(plain_matrix)[0].texts
        sizes = np.array([ARRAYS.length(text).sum() for text in training.texts])
        # A column is short if it fits in the limit together with all columns that are no larger.
        short = [bool(sizes[sizes <= size].sum() <= _MOST_BYTES_FOR_RUNS) for size in sizes]
        self.ngrams = in_parallel(lambda x: Ngrams.of(x, training, runs=short[x.index]), columns)
        self.matrices = in_parallel(lambda ngrams: ngrams.matrix(data.values), self.ngrams)


class TellingWords:
    """The n-grams of any text column that go most clearly with the target, as dense features.

    The choice uses labels, so it is made once on each of the `selection_sets`. Those are sets of
    rows, one for the even folds and one for the odd, that hold none of their validation rows.

    Attributes:
        nodes: Compute the n-grams of all the choices, when the model is served.
        matrix: Those n-grams' weights, as a dense `[rows, chosen n-grams]`.
        masks_by_set: For each selection set, which columns of the matrix it chose.
    """

    def __init__(self, data: FoldData) -> None:
        texts = data.shared(Texts)
        choices = [_most_telling(data, rows) for rows in data.plan.selection_sets]
        chosen = np.unique(np.concatenate(choices))
        self.masks_by_set = [np.isin(chosen, choice) for choice in choices]
        self.nodes: list[ChosenNgrams] = []
        blocks = [np.empty((len(data.labels), 0), np.float32)]
        start = 0
        for ngrams, matrix in zip(texts.ngrams, texts.matrices, strict=True):
            width = matrix.shape[1]
            ids = chosen[(start <= chosen) & (chosen < start + width)] - start
            if len(ids):
                places = np.zeros(width, np.int64)  # 0 for an n-gram that was not chosen.
                places[ids] = 1 + np.arange(len(ids))
                self.nodes.append(ChosenNgrams(ngrams, places))
                blocks.append(matrix[:, ids].toarray())
            start += width
        self.matrix = np.concatenate(blocks, axis=1)


def _most_telling(data: FoldData, rows: Array) -> Array:
    """Return the n-grams whose rows' targets lie furthest from the mean.

    They are given as positions among all the text columns' n-grams, end to end.
    """
    targets = data.standardised_targets(rows)
    by_column = [np.empty(0)]
    for matrix in data.shared(Texts).matrices:
        present = (matrix[rows] > 0).astype(np.float32)
        # The targets are standardised, so a squared sum over the count is a squared z-score.
        squares = ((present.T @ targets) ** 2).max(axis=1)
        by_column.append(squares / (present.sum(axis=0) + _PRIOR_ROWS))
    scores = np.concatenate(by_column)
    best = np.argsort(-scores, kind="stable")[:_MOST_WORDS]
    return best[scores[best] > _LEAST_SQUARED_SCORE]
