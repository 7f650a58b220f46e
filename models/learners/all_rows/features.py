"""Features for the rows of a table on disk.

Which features to make was chosen on the sample in memory. Their counts and target means are taken
anew, from all rows. For training, those are out of fold: the rows fall into a few *inner folds*,
and each row gets the counts and means of the other folds.

Plain features come straight from the columns. Generated ones, such as those counts and means, are
learned from the training rows. A *node* is a part of the exported model, here one that computes
features.
"""

from dataclasses import replace
from time import monotonic

import numpy as np

from input_pipeline.features.categorical import Categorical
from input_pipeline.features.generated import incidence_of, shrunk_means
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from input_pipeline.values import Values
from models.learners.all_rows.training_rows import TrainingRows
from models.learners.fold_data import FoldData
from models.learners.matrices import GeneratedMatrices
from models.learners.plain_features import feature_matrix, plain_matrix
from models.nodes.features import GeneratedFeatures
from utils.arrays import Array
from utils.log import logger

_INNER_FOLDS = 4
_TALLYING_SHARE = 0.15  # Counting may take this share of the time for learning from all rows.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # The multiplier of Fibonacci hashing.


class StreamedFeatures:
    """Makes feature matrices for rows from disk.

    With `generated`, they include the generated features. `levels` bounds how many categories each
    categorical column keeps.

    Attributes:
        node: Computes the features when the model is served.
        width: How many columns a matrix has.
        sizes: A matrix starts with columns of category ids. These are their numbers of levels.
    """

    def __init__(self, data: FoldData, *, generated: bool, levels: int | None = None) -> None:
        plain, _ = data.shared(plain_matrix)
        if levels:
            categorical = Categorical.of(data.schema.features("categorical"), levels)
            plain = replace(plain, categorical=categorical)
        nodes: list[Node] = [plain]
        if generated:
            nodes = [replace(node, plain=plain) for node in data.shared(_nodes_of_all_rows)]
        self.node, *self._of_inner_folds = nodes
        self.sizes = plain.categorical.sizes
        self._by_group = data.plan.has_new_groups
        self.width = self.served(data.values.take(np.arange(1))).shape[1]

    def served(self, values: Values) -> Array:
        """Return the feature matrix of rows that the model does not learn."""
        return feature_matrix(self.node, values)

    def out_of_fold(self, rows: Rows) -> Array:
        """Return training rows' feature matrix. No count or mean rests on a row or on its group."""
        values = rows.values.whole()
        if not self._of_inner_folds:
            return self.served(values)
        matrix = np.empty((len(rows), self.width))
        folds = _inner_folds(rows, self._by_group)
        for number, node in enumerate(self._of_inner_folds):
            members = np.flatnonzero(folds == number)
            if len(members):
                matrix[members] = node(Inputs(ARRAYS, values.take(members)))
        return matrix


def _inner_folds(rows: Rows, by_group: bool) -> Array:
    """Return each row's inner fold. It comes from a hash, since a file's order may be periodic.

    The hash is of the row's group if `by_group`, and else of its position among all rows.
    """
    units = rows.groups if by_group else rows.places
    assert units is not None
    return (units.astype(np.uint64) * _GOLDEN >> np.uint64(40)) % _INNER_FOLDS


def _nodes_of_all_rows(data: FoldData) -> list[GeneratedFeatures]:
    """Return the features' node with the tables of all rows, then one without each inner fold."""
    node = data.shared(GeneratedMatrices).node
    assert isinstance(node, GeneratedFeatures)
    tallies = _tallies(data, node)

    def of_folds(folds: Array) -> GeneratedFeatures:
        """Return the node with these inner folds' tables. Counts are scaled up to all folds."""
        of_codes, *of_texts = (tally[folds].sum(axis=0) for tally in tallies)
        return replace(
            node,
            counts=of_codes[:, 0] * (_INNER_FOLDS / len(folds)),
            code_means=shrunk_means(of_codes[:, 1:]),
            text_means=[shrunk_means(of_text[:, 1:]) for of_text in of_texts],
        )

    folds = np.arange(_INNER_FOLDS)
    return [of_folds(folds), *(of_folds(folds[folds != number]) for number in folds)]


def _tallies(data: FoldData, node: GeneratedFeatures) -> list[Array]:
    """Sum up the rows on disk by id, for the codes and then for each text's n-grams.

    The codes are the ids of categories and of combinations of categories. Each tally is
    `[inner folds, ids, sums]`. The sums are of rows, then of each weighted target, then of weights.
    """
    source = data.shared(TrainingRows)
    deadline = monotonic() + _TALLYING_SHARE * source.stream.seconds
    sample_labels = data.labels[data.plan.training]
    sampled = len(sample_labels)
    mean_weight = 1.0 if data.plan.rows.weights is None else float(data.plan.rows.weights.mean())
    tables = [node.code_means, *node.text_means]
    tallies = [np.zeros((_INNER_FOLDS, len(x), x.shape[1] + 2), np.float32) for x in tables]
    seen = 0
    for rows in source.epoch():
        labels = np.r_[sample_labels, rows.labels]  # Every chunk is centred as the sample is.
        targets = data.supervised.centred_targets(labels, np.arange(sampled))[sampled:]
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights / mean_weight
        amounts = np.c_[np.ones(len(rows)), targets * weights[:, None], weights].astype(np.float32)
        values = rows.values.whole()
        incidences = [incidence_of(node.codes(Inputs(ARRAYS, values)), len(node.code_means))]
        incidences += [(ngrams.matrix(values) > 0).astype(np.float32) for ngrams in node.ngrams]
        folds = _inner_folds(rows, data.plan.has_new_groups)
        for number in range(_INNER_FOLDS):
            members = np.flatnonzero(folds == number)
            for tally, incidence in zip(tallies, incidences, strict=True):
                tally[number] += incidence[members].T @ amounts[members]
        seen += len(rows)
        if sampled <= seen < source.count and monotonic() > deadline:
            logger.info(f"there was time to take counts and target means of {seen:,} rows")
            break
    return tallies
