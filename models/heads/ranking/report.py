"""What the reports show of a ranking: NDCG and the mean relevance, by position in the query."""

import numpy as np

from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.evaluation import Report
from models.heads.ranking.queries import Queries, ranks_within
from models.heads.report_section import ReportSection
from utils import charts
from utils.arrays import Array
from utils.metrics import Scored

_FEWEST_POSITIONS, _MOST_POSITIONS = 10, 30  # That the charts show.


class RankingSection(ReportSection):
    """The reports' section for relevances within queries."""

    segment_metric = "ndcg"

    def __init__(self, top_k: int) -> None:
        self._positions = np.arange(1, np.clip(top_k, _FEWEST_POSITIONS, _MOST_POSITIONS) + 1)

    def charts(self, scored: Scored) -> list[charts.Chart]:
        queries, positions = Queries.of(scored), self._positions
        ndcgs = [
            (positions, np.array([queries.ndcg(scores, top_k) for top_k in positions]))
            for scores in (scored.estimates, np.zeros(len(scored.labels)))
        ]
        ndcg_caption = (
            "How good the first rows are, where 1 is the best possible order. The model is blue, "
            "and should lie well above the orange line of a random order."
        )
        relevances = [(positions, self._relevance_by_rank(scored))]
        caption = "The line should fall, since the model is to put the more relevant rows first."
        style = {"marker": "o", "whole": True}
        return [
            charts.lines("NDCG by position", ndcg_caption, "rows counted", "ndcg", ndcgs, **style),
            charts.lines(
                "Relevance by rank", caption, "rank", "mean relevance", relevances, **style
            ),
        ]

    def results(self, scored: Scored, rows: Rows, schema: Schema, names: list[str]) -> Report:
        """Return the charts, and how often a query's first row is one of its most relevant.

        That is given for the model's order and for a random one.
        """
        queries = scored.row_facts["queries"]
        ids = np.unique(queries, return_inverse=True)[1]
        best = np.zeros(ids.max() + 1)
        np.maximum.at(best, ids, scored.labels)
        is_best = (scored.labels == best[ids]) & (scored.labels > 0)
        of_best = Queries(queries, is_best.astype(np.float64), scored.weights)
        return {
            "charts": self.charts(scored),
            "best_first": of_best.ndcg(scored.estimates, 1),
            "best_first_at_random": of_best.ndcg(np.zeros(len(ids)), 1),
        }

    def _relevance_by_rank(self, scored: Scored) -> Array:
        """Return the mean relevance at each position, with NaN where no query is so long."""
        ranks = ranks_within(scored.row_facts["queries"], scored.estimates)
        by_rank = (scored.labels[ranks == position] for position in self._positions)
        return np.array([labels.mean() if len(labels) else np.nan for labels in by_rank])
