"""The scores of a ranking: NDCG, the mean reciprocal rank, and a smooth loss to stop by.

A score is a weighted mean over the queries that have a relevant row, since no order is better than
another for the rest. Rows with equal scores count as if they were in a random order, so the order
of a file never matters.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln

from utils.arrays import Array
from utils.metrics import Scored


class LineFit(NamedTuple):
    """How well a multiple of the scores gives the relevances.

    Attributes:
        slope: That multiple. It is 0 if the scores do not rise with the relevance.
        unexplained: The share of the relevances' variance that it leaves.
    """

    slope: float
    unexplained: float


class Queries:
    """Rows with their relevance and their query, whose `scores` can then be judged.

    Args:
        queries: A number for each row, which the rows of a query share.
        relevances: Each row's label. A row is relevant if that is above 0.
        weights: The rows' weights. A query's weight is the mean of its rows'.
    """

    def __init__(self, queries: Array, relevances: Array, weights: Array | None) -> None:
        _, self._ids, self._sizes = np.unique(queries, return_inverse=True, return_counts=True)
        self._relevances = relevances
        best = np.zeros(len(self._sizes))
        np.maximum.at(best, self._ids, relevances)
        # The gains are 2^relevance - 1. Each query's are scaled alike, so that none overflows.
        self._gains = 2 ** (relevances - best[self._ids]) - 2 ** -best[self._ids]
        self._weights = (best > 0) * (1.0 if weights is None else self._query_means(weights))
        # Once the rows are sorted by query, these are their queries and their positions from 0.
        self._sorted_ids = np.repeat(np.arange(len(self._sizes)), self._sizes)
        self._positions = _positions_in_runs(self._sizes)
        self._ideal_gains = self._gains[np.lexsort((-relevances, self._ids))]

    @classmethod
    def of(cls, scored: Scored) -> Self:
        return cls(scored.row_facts["queries"], scored.labels, scored.weights)

    @property
    def scored_count(self) -> int:
        """How many queries have a relevant row."""
        return int(np.count_nonzero(self._weights))

    def ndcg(self, scores: Array, top_k: int) -> float:
        """Return the discounted gain of each query's first rows, as a share of the best order's."""
        order, ties = self._sorted(scores)
        gains = (np.bincount(ties, self._gains[order]) / np.bincount(ties))[ties]
        discounts = (self._positions < top_k) / np.log2(self._positions + 2)
        ideal = np.bincount(self._sorted_ids, self._ideal_gains * discounts)
        achieved = np.bincount(self._sorted_ids, gains * discounts)
        return self._mean(achieved / np.where(ideal > 0, ideal, 1))

    def reciprocal_rank(self, scores: Array) -> float:
        """Return the mean of 1 / the rank of each query's first relevant row."""
        order, ties = self._sorted(scores)
        is_relevant = self._relevances[order] > 0
        tie_sizes = np.bincount(ties)
        tied, relevant = tie_sizes[ties], np.bincount(ties, is_relevant)[ties]
        place = _positions_in_runs(tie_sizes)  # Each row's place among those that it ties with.
        # How many of its query's relevant rows come before all of a row's ties.
        totals, rows = np.r_[0, np.cumsum(is_relevant)], np.arange(len(order))
        earlier = totals[rows - place] - totals[rows - self._positions]
        may_be_first = (earlier == 0) & (relevant > 0) & (place <= tied - relevant)
        tied, relevant, place = (array[may_be_first] for array in (tied, relevant, place))
        # Of all ways to place the relevant rows among the ties, this share has the first one here.
        chances = np.exp(_log_ways(tied - place - 1, relevant - 1) - _log_ways(tied, relevant))
        terms = chances / (self._positions[may_be_first] + 1)
        return self._mean(np.bincount(self._sorted_ids[may_be_first], terms, len(self._sizes)))

    def fit(self, scores: Array) -> LineFit:
        """Fit the relevances by a multiple of the scores, after centring both within each query."""
        scores, relevances = (
            x - self._query_means(x)[self._ids] for x in (scores, self._relevances)
        )
        weights = self._weights[self._ids]
        covariance = (weights * scores) @ relevances
        if covariance <= 0:
            return LineFit(slope=0, unexplained=1)
        slope = covariance / ((weights * scores) @ scores)
        variance = (weights * relevances) @ relevances
        return LineFit(float(slope), float(1 - slope * covariance / variance))

    def _sorted(self, scores: Array) -> tuple[Array, Array]:
        """Return the rows' order by query and falling score, and a number for each set of ties."""
        order = np.lexsort((-scores, self._ids))
        starts_ties = (self._positions == 0) | (scores[order] != np.roll(scores[order], 1))
        return order, np.cumsum(starts_ties) - 1

    def _query_means(self, values: Array) -> Array:
        return np.bincount(self._ids, values) / self._sizes

    def _mean(self, by_query: Array) -> float:
        return float(np.average(by_query, weights=self._weights)) if self.scored_count else np.nan


def ranks_within(queries: Array, scores: Array) -> Array:
    """Return each row's rank in its query, from 1 for the highest score. Ties keep their order."""
    ranks = np.empty(len(scores), np.int64)
    sizes = np.unique(queries, return_counts=True)[1]
    ranks[np.lexsort((-scores, queries))] = _positions_in_runs(sizes) + 1
    return ranks


def _positions_in_runs(sizes: Array) -> Array:
    """Count from 0 within each of some consecutive runs, which have these sizes."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def _log_ways(count: Array, chosen: Array) -> Array:
    """Return the logarithm of the binomial coefficient."""
    return gammaln(count + 1) - gammaln(chosen + 1) - gammaln(count - chosen + 1)
