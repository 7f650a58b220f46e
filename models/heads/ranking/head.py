"""The head of ranking, whose models score each row so that the more relevant ones come first.

Most learners regress on the standardised relevance, and one family of boosted trees learns the
order within each query. The link puts all their *outputs* on the scale of the relevance, so that
their *estimates* can be averaged.

`Supervised` documents the methods that have no docstring here.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from input_pipeline.labels.target import Target
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import Ops
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.splits.plan import SplitPlan
from models.heads.base import HeadOptions, LearnerHints, Scorer, SelectionError, Supervised
from models.heads.ranking.evaluation import RankingEvaluation
from models.heads.ranking.outputs import RankingOutputs
from models.heads.ranking.queries import Queries
from models.heads.ranking.report import RankingSection
from utils.arrays import Array, Arrays, T
from utils.errors import InputError
from utils.metrics import Scored


class Ranking(Supervised):
    """The head that orders the rows of a query.

    Attributes:
        mean: What is subtracted from the relevances to standardise them.
        scale: What they are then divided by.
        top_k: How many of a query's first rows count in NDCG.
        slope: What the link multiplies a learner's outputs by, beside the `scale`.
    """

    mean: float
    scale: float
    top_k: int
    slope: float = 1

    metric = "ndcg"
    baseline_titles = {"random_order": "A random order"}

    @property
    def outputs(self) -> RankingOutputs:
        return RankingOutputs(self.scale)

    @property
    def report_section(self) -> RankingSection:
        return RankingSection(self.top_k)

    @property
    def learner_hints(self) -> LearnerHints:
        return LearnerHints(
            boosting={"objective": "regression"},
            forest_criterion="squared_error",
            forest_columns=0.4,
            realmlp_rate=0.2,
            realmlp_activation="mish",
            curvature=2,
            extrapolates=True,
            ranks_queries=True,
        )

    def fitted_target(self, target: Target, options: HeadOptions, plan: SplitPlan) -> Target:
        """Refuse a split that cuts a query in two, or whose validation rows have no right order."""
        training, validation = plan.rows.take(plan.training), plan.validation
        assert training.groups is not None and validation.groups is not None
        if (
            len(plan.folds) == 1
            and (split := np.intersect1d(training.groups, validation.groups)).size
        ):
            raise InputError(
                f"{split.size:,} of the queries have both training and validation rows. Keep each "
                "query's rows on one side, or give different queries different names."
            )
        if _queries(validation).fit(validation.labels).slope == 0:
            raise InputError(
                "no validation query has rows that differ in relevance, so no order can be judged. "
                "Check that --group_column names what the rows of one query share."
            )
        return target

    def targets(self, labels: Array) -> Array:
        return ((labels - self.mean) / self.scale).astype(np.float32)

    def loss(self, ops: Ops[T], outputs: T, targets: T) -> T:
        errors = outputs[..., 0] - targets
        return errors * errors

    def gradient(self, outputs: Array, targets: Array) -> Array:
        return 2 * (outputs - targets[:, None])

    def link(self, ops: Ops[T], outputs: T) -> T:
        return ops.cast(outputs[:, 0], "float64") * (self.slope * self.scale) + self.mean

    def prior(self, rows: Rows) -> Array:
        return np.zeros(1, np.float32)

    def centred_targets(self, labels: Array, training: Array) -> Array:
        targets = self.targets(labels)
        return (targets - targets[training].mean())[:, None]

    def stopping_loss(self, rows: Rows, outputs: Array) -> float:
        """Return the share of the relevance's variance within queries that the outputs leave.

        NDCG itself moves in steps, and on a few hundred queries would stop a learner by chance.
        """
        return _queries(rows).fit(outputs[:, 0].astype(np.float64)).unexplained

    def corrected(self, rows: Rows, outputs: Array) -> Self:
        """Return the head whose estimates differ within a query as much as the relevances do."""
        slope = _queries(rows).fit(outputs[:, 0].astype(np.float64)).slope / self.scale
        return replace(self, slope=slope or 1)

    def selection_error(self, metric: str, rows: Rows, *, final: bool) -> SelectionError:
        """Return the metric's shortfall plus the `stopping_loss`, which steadies the choice."""
        if metric not in ("ndcg", "mrr"):
            return super().selection_error(metric, rows, final=final)
        queries = _queries(rows)

        def error(scores: Array) -> float:
            return 1 - self._measure(metric, queries, scores) + queries.fit(scores).unexplained

        return SelectionError(error)

    def scored(self, rows: Rows, estimates: Array) -> Scored:
        assert rows.groups is not None
        facts = {"queries": rows.groups}
        return Scored(rows.labels, estimates, weights=rows.weights, row_facts=facts)

    def scored_rows(self, rows: Rows, answers: Arrays) -> Scored:
        return self.scored(rows, answers["predictions"])

    def scored_answers(self, labels: Array, weights: Array | None, answers: Arrays) -> Scored:
        """Pair labels with scores. The caller adds the rows' `queries` to the `row_facts`."""
        return Scored(labels, answers["predictions"], weights=weights)

    def measure(self, metric: str, scored: Scored) -> float:
        if metric in ("ndcg", "mrr"):
            return self._measure(metric, Queries.of(scored), scored.estimates)
        return super().measure(metric, scored)

    def evaluation(self) -> RankingEvaluation:
        return RankingEvaluation(self.top_k)

    def baselines(self, schema: Schema, training: Rows, body: Node) -> dict[str, Scorer]:
        # Rows with equal scores count as if they were in a random order.
        return {"random_order": lambda rows: self.scored(rows, np.zeros(len(rows)))}

    def answers(self, inputs: Inputs[T], estimates: T) -> dict[str, T]:
        return {"predictions": estimates}

    def _measure(self, metric: str, queries: Queries, scores: Array) -> float:
        if metric == "mrr":
            return queries.reciprocal_rank(scores)
        return queries.ndcg(scores, self.top_k)


def _queries(rows: Rows) -> Queries:
    assert rows.groups is not None
    return Queries(rows.groups, rows.labels, rows.weights)


def head_of(schema: Schema, target: Target) -> Ranking:
    """Return the head for a target of relevances."""
    column = schema.targets[0]
    return Ranking(schema.framing.span, column.mean, column.std or 1.0, target.top_k)
