"""A ranking's scores, beside those of a random order."""

import numpy as np

from models.heads.evaluation import Report
from models.heads.ranking.queries import Queries
from models.heads.sample import SampledEvaluation
from utils.arrays import Array


class RankingEvaluation(SampledEvaluation):
    """Scores the order within each query, whose rows may come in any blocks."""

    def __init__(self, top_k: int) -> None:
        super().__init__()
        self._top_k = top_k

    def scores(self) -> dict[str, float]:
        scored = self.kept
        return self._scores(Queries.of(scored), scored.estimates)

    def details(self) -> Report:
        """Return how many queries have a relevant row, and what a random order would score."""
        scored = self.kept
        queries = Queries.of(scored)
        at_random = self._scores(queries, np.zeros(len(scored.labels)))
        known = {name: score if queries.scored_count else None for name, score in at_random.items()}
        return {"queries": queries.scored_count, "random_order": known}

    def _scores(self, queries: Queries, scores: Array) -> dict[str, float]:
        return {"ndcg": queries.ndcg(scores, self._top_k), "mrr": queries.reciprocal_rank(scores)}
