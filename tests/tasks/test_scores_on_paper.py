"""The scores of survival, ranking and anomalies, against numbers that were worked out by hand."""

from itertools import permutations

import numpy as np
import pytest

from models.heads.anomaly.evaluation import AnomalyEvaluation
from models.heads.ranking.queries import Queries, ranks_within
from models.heads.sample import ScoredSample
from models.heads.survival.life_table import censoring_curve, default_times, kaplan_meier
from models.heads.survival.metrics import BrierScore, concordance, survival_at
from utils.metrics import Scored

# An event at 1, a censoring and an event at 2, an event at 3, and a censoring at 4.
LIVES = np.array([[1, 1], [2, 0], [2, 1], [3, 1], [4, 0]], float)


def test_kaplan_meier_and_the_curve_of_censoring():
    times = np.array([0, 1, 2, 3, 9])
    assert kaplan_meier(LIVES, None).at(times) == pytest.approx([1, 4 / 5, 3 / 5, 3 / 10, 3 / 10])
    # At 2, the event goes first, so one of three rows is censored.
    assert censoring_curve(LIVES, None).at(times) == pytest.approx([1, 1, 2 / 3, 2 / 3, 0])


def test_the_brier_score_weighs_the_rows_that_were_still_observed():
    survival = np.array([[0.2], [0.5], [0.4], [0.7], [0.9]])
    expected = (0.2**2 + 0.4**2 + 1.5 * 0.3**2 + 1.5 * 0.1**2) / 5
    assert BrierScore(LIVES, None, [2])(survival) == pytest.approx(expected)


def test_concordance_counts_comparable_pairs_and_half_of_the_ties():
    # Row 0 is right against three rows and tied with one. Row 2 is right against one of three, and
    # row 3 against its one.
    assert concordance(LIVES, np.array([5, 5, 2, 3, 1.0]), None) == pytest.approx(5.5 / 8)
    assert np.isnan(concordance(LIVES * [1, 0], np.arange(5.0), None))


@pytest.mark.parametrize("seed", range(3))
def test_a_weight_counts_as_so_many_copies_of_a_row(seed):
    random = np.random.default_rng(seed)
    labels = np.c_[random.integers(6, size=40), random.integers(2, size=40)].astype(float)
    risks, weights = random.integers(9, size=40) / 9, random.integers(1, 4, size=40)
    copies = labels.repeat(weights, axis=0)
    (durations, events), of_copies = copies.T, risks.repeat(weights)
    outlasts = (durations > durations[:, None]) | (durations == durations[:, None]) & (events == 0)
    signs = np.sign(of_copies[:, None] - of_copies)[outlasts & (events[:, None] == 1)]
    assert concordance(labels, risks, weights) == pytest.approx((signs.mean() + 1) / 2)
    brier = BrierScore(copies, None, [2])(of_copies[:, None])
    assert BrierScore(labels, weights, [2])(risks[:, None]) == pytest.approx(brier)


def test_a_curve_is_read_between_and_beyond_its_points():
    curves = np.array([[0.9, 0.5, 0.1]])
    assert survival_at([0, 1, 2, 9], [0, 2, 4], curves)[0] == pytest.approx([0.9, 0.7, 0.5, 0.1])
    assert survival_at([1], [2, 4, 6], curves)[0] == pytest.approx([0.95])


def test_the_default_times_are_round_and_never_beyond_an_event():
    durations = np.array([0, 0.3, 1299, 2000])
    assert default_times(np.c_[durations, np.ones(4)]) == (0, 0.3, 1200)


def test_ndcg_and_mrr_leave_out_a_query_without_a_relevant_row():
    queries = Queries(np.array([7, 3, 7, 3, 7, 5]), np.array([2, 0, 0, 0, 1, 3.0]), None)
    scores = np.array([0.2, 1, 0.9, 2, 0.1, 0])  # Query 7 gets the relevances 0, 2, 1.
    of_seven = (3 / np.log2(3) + 1 / 2) / (3 + 1 / np.log2(3))
    assert queries.scored_count == 2
    assert queries.ndcg(scores, 10) == pytest.approx((of_seven + 1) / 2)
    assert queries.ndcg(scores, 1) == pytest.approx(1 / 2)
    assert queries.reciprocal_rank(scores) == pytest.approx((1 / 2 + 1) / 2)


@pytest.mark.parametrize("scores", [[0, 0, 0, 0, 0], [2, 1, 1, 1, 0], [0, 0, 1, 1, 1]])
def test_ties_score_the_mean_of_all_their_orders(scores):
    queries, scores = Queries(np.zeros(5), np.array([0, 2, 0, 1, 3.0]), None), np.array(scores)
    orders = [scores + np.array(order) / 10 for order in permutations(range(5))]
    assert queries.ndcg(scores, 3) == pytest.approx(np.mean([queries.ndcg(x, 3) for x in orders]))
    mean_mrr = np.mean([queries.reciprocal_rank(x) for x in orders])
    assert queries.reciprocal_rank(scores) == pytest.approx(mean_mrr)


def test_a_huge_relevance_does_not_overflow():
    queries = Queries(np.zeros(2), np.array([5000, 4999.0]), None)
    assert queries.ndcg(np.array([0, 1.0]), 1) == pytest.approx(0.5)


def test_ranks_start_at_one_in_each_query_and_ties_keep_their_order():
    ranks = ranks_within(np.array([9, 4, 9, 9, 4]), np.array([1, 5, 3, 1, 6.0]))
    assert ranks.tolist() == [2, 2, 1, 3, 1]


def test_a_sample_keeps_queries_whole():
    sample, queries = (
        ScoredSample(1, max_rows=50),
        np.random.default_rng(0).integers(2**61, size=99),
    )
    for _ in range(5):
        sample.add(Scored(np.zeros(99), np.zeros(99), row_facts={"queries": queries}))
    counts = np.unique(sample.rows()[0].row_facts["queries"], return_counts=True)[1]
    assert 0 < len(counts) <= 20 and set(counts) == {5}


def test_anomalies_are_scored_on_the_rows_that_have_a_label():
    evaluation = AnomalyEvaluation(has_labels=True)
    labels, scores = np.array([1, 0, 1, 0, -1.0]), np.array([9, 8, 3, 1, 7.0])
    evaluation.add(Scored(labels, scores, (scores > 5).astype(int)))
    expected = {"auc": 3 / 4, "average_precision": (1 + 2 / 3) / 2, "flagged": 3 / 5}
    assert evaluation.report() == pytest.approx(
        {"rows": 5, "precision": 1 / 2, "recall": 1 / 2} | expected
    )
