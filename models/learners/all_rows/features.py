"""The sample's choice of features, with counts and target means from all rows."""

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
from models.learners.feature_choice import plain_matrix
from models.learners.fold_data import FoldData
from models.learners.matrices import GeneratedMatrices
from models.nodes.features import GeneratedFeatures
from utils.arrays import Array
from utils.log import logger

_INNER_FOLDS = 4
_TALLYING = 0.15  # The most of the stream's seconds.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class StreamedFeatures:
    """Feature matrices for the stream's rows.

    `node` serves them, and its first columns are ids with these `sizes`.

    With `levels`, a category keeps up to so many.
    """

    def __init__(self, data: FoldData, *, generated: bool, levels: int | None = None) -> None:
        plain = data.shared(plain_matrix)[0]
        if levels:
            categorical = Categorical.of(data.schema.features("categorical"), levels)
            plain = replace(plain, categorical=categorical)
        nodes: list[Node] = [plain]
        if generated:
            nodes = [replace(each, plain=plain) for each in data.shared(_tallied)]
        self.node, *self._of_inner_folds = nodes
        self.sizes, self._by_group = plain.categorical.sizes, data.plan.has_new_groups
        self.width = self.served(data.values.take(np.arange(1))).shape[1]

    def served(self, values: Values) -> Array:
        parts = (self.node(Inputs(ARRAYS, batch)) for batch in values.batches(8192))
        return np.concatenate(list(parts))

    def learned(self, rows: Rows) -> Array:
        """The out-of-fold feature matrix of these rows.

        For training rows: no count or mean rests on a row itself, or on its group.
        """
        values = rows.values.whole()
        if not self._of_inner_folds:
            return self.served(values)
        matrix, folds = np.empty((len(rows), self.width)), _inner_folds(rows, self._by_group)
        for number, node in enumerate(self._of_inner_folds):
            if len(own := np.flatnonzero(folds == number)):
                matrix[own] = node(Inputs(ARRAYS, values.take(own)))
        return matrix


def _inner_folds(rows: Rows, by_group: bool) -> Array:
    """Each row's fold for target encoding.

    By a hash, since a file's order may have a period.
    """
    units = rows.groups if by_group else rows.places
    assert units is not None
    return (units.astype(np.uint64) * _GOLDEN >> np.uint64(40)) % _INNER_FOLDS


def _tallied(data: FoldData) -> list[GeneratedFeatures]:
    """The node with the tables of all rows, and then with those of all but each inner fold."""
    node = data.shared(GeneratedMatrices).node
    assert isinstance(node, GeneratedFeatures)
    tallies = _tallies(data, node)

    def of_folds(folds: Array) -> GeneratedFeatures:
        of_codes, *of_texts = (each[folds].sum(axis=0) for each in tallies)
        return replace(
            node,
            counts=of_codes[:, 0] * (_INNER_FOLDS / len(folds)),
            code_means=shrunk_means(of_codes[:, 1:]),
            text_means=[shrunk_means(each[:, 1:]) for each in of_texts],
        )

    every = np.arange(_INNER_FOLDS)
    return [of_folds(every), *(of_folds(every[every != number]) for number in every)]


def _tallies(data: FoldData, node: GeneratedFeatures) -> list[Array]:
    """For the codes and each text, `[inner folds, ids, ...]`: rows, weighted targets, weights."""
    source, known = data.shared(TrainingRows), data.labels[data.plan.training]
    deadline, seen = monotonic() + _TALLYING * source.stream.seconds, 0
    mean_weight = 1.0 if data.plan.rows.weights is None else float(data.plan.rows.weights.mean())
    tables = [node.code_means, *node.text_means]
    tallies = [np.zeros((_INNER_FOLDS, len(x), x.shape[1] + 2), np.float32) for x in tables]
    for rows in source.epoch():
        labels, values = np.r_[known, rows.labels], rows.values.whole()
        targets = data.supervised.centred_targets(labels, np.arange(len(known)))[len(known) :]
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights / mean_weight
        amounts = np.c_[np.ones(len(rows)), targets * weights[:, None], weights].astype(np.float32)
        incidences = [incidence_of(node.codes(Inputs(ARRAYS, values)), len(node.code_means))]
        incidences += [(each.matrix(values) > 0).astype(np.float32) for each in node.ngrams]
        folds = _inner_folds(rows, data.plan.has_new_groups)
        for number in range(_INNER_FOLDS):
            own = np.flatnonzero(folds == number)
            for tally, incidence in zip(tallies, incidences, strict=True):
                tally[number] += incidence[own].T @ amounts[own]
        if len(known) <= (seen := seen + len(rows)) < source.count and monotonic() > deadline:
            logger.info(f"there was time to take counts and target means of {seen:,} rows")
            break
    return tallies
