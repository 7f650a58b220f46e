"""The learner contract, and the features that learners share."""

import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from input_pipeline.column import Column
from input_pipeline.features.generated import Arithmetic
from input_pipeline.features.ngrams import Ngrams
from input_pipeline.features.text import Characters, alphabet_of
from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS
from input_pipeline.splits.folds import Fold
from input_pipeline.values import Values
from models.learners.boosting import Boosting
from models.learners.contract import OutOfTime, TimeBudget
from models.learners.feature_choice import FeatureChoice
from models.learners.matrices import GeneratedMatrices
from tests.models.back_ends import assert_back_ends_agree, awkward
from tests.support import EXAMPLE, fold_data_of, for_target, line, many_levels, mixed, saved
from trainer.fitting.search.portfolio import builtin_families, requested_families
from trainer.job.options import TrainOptions

pytestmark = pytest.mark.in_full("folds")

FAMILIES = ["boosted trees", "linear", "forest", "kernel", "RealMLP"]


def two_folds(frame, target):
    data = fold_data_of(frame, target_var=target)
    return replace(data, plan=replace(data.plan, folds=data.folds[:2]))


def learner_of(name, data, **settings):
    options = TrainOptions(target_var="y", candidates="dnnclassifier", train_steps=200)
    families = builtin_families(options, data) + requested_families(options)
    family = next(x for x in families if x.name == name)
    shorter = {"RealMLP": {"epochs": 60, "width": 32}, "forest": {"trees": 48}}.get(name, {})
    return family.learner_for(
        family.settings | family.initial_configs[0] | shorter | {"generated": True} | settings
    )


def rows_for(name, frame, target):
    """A kernel sits out where there are texts or many codes."""
    if name == "kernel":
        frame = frame.assign(note=frame.note.str.endswith("refund")).drop(columns="shop")
    return for_target(frame, target)


def texts_of(*texts):
    values = Values(np.zeros((len(texts), 0)), np.zeros((len(texts), 0), int), [pa.array(texts)])
    column = Column(name="text", kind="text", alphabet=alphabet_of(values.texts[0]))
    return values, Characters.of(0, column)


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(
    ("target", "most"),
    [("churn", 0.45), pytest.param("tier", 0.75, marks=pytest.mark.in_full("xla")), ("amount", 75)],
)
def test_each_learner_learns_and_every_back_end_agrees(name, target, most):
    """A constant would score 0.68, 1.07 and 150."""
    data = two_folds(rows_for(name, mixed(600), target), target)
    head, rows = data.head, data.plan.validation
    if target == "amount":
        head = head.variants(data.labels, "rmsle")[1]
    training = learner_of(name, data).start(data, head, 0)
    outputs = training.advance(TimeBudget()).outputs
    head, node = head.corrected(rows, outputs), training.model()
    assert head.score(head.metric, rows, head.link(ARRAYS, outputs)) < most

    new = fold_data_of(rows_for(name, mixed(400, seed=1), target), target_var=target).plan.rows
    expected = node(Inputs(ARRAYS, new.values))
    assert_back_ends_agree(node, awkward(new.values))
    assert head.score(head.metric, new, head.link(ARRAYS, expected)) < most


@pytest.mark.slow
@pytest.mark.parametrize("name", ["boosted trees", "linear", "forest", "kernel", "dnnclassifier"])
def test_a_training_that_ran_out_of_time_goes_on(name):
    data = two_folds(rows_for(name, mixed(300), "churn"), "churn")
    whole, sliced = (learner_of(name, data).start(data, data.head, 0) for _ in "12")
    try:
        assert sliced.advance(TimeBudget(time.monotonic())).paused
    except OutOfTime:
        assert name == "kernel"
    first, second = (each.advance(TimeBudget()) for each in (whole, sliced))
    assert not second.paused
    losses = [data.head.stopping_loss(data.plan.validation, x.outputs) for x in (first, second)]
    assert losses[1] == pytest.approx(losses[0], abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("opener", [{}, {"full": True, "smooth": True}])
def test_a_kernel_in_cells_learns_and_every_back_end_agrees(monkeypatch, opener):
    monkeypatch.setattr("models.learners.kernel._MOST_IN_ONE_CELL", 200)
    monkeypatch.setattr("models.learners.kernel._ROWS_PER_CELL", 200)
    data = two_folds(line(600).assign(y=lambda frame: np.sin(2 * frame.a) * frame.b), "y")
    training = learner_of("kernel", data, **opener).start(data, data.head, 0)
    outputs, node = training.advance(TimeBudget()).outputs, training.model()
    assert len(node.cells.middles) == 5
    assert data.head.score("r2", data.plan.validation, data.head.link(ARRAYS, outputs)) > 0.7
    assert_back_ends_agree(node, awkward(data.values))


@pytest.mark.slow
def test_a_model_loads_and_answers_without_its_rows_or_any_learner(fit):
    rows = for_target(mixed(200), "amount")
    flags = {"max_trials": 5, "candidates": "dnnregressor", "train_steps": 10, "eval_times": 1}
    fitted = fit(rows[:150], rows[150:], target_var="amount", **flags)
    fitted.outcome.model.save("model.npz")
    script = (
        "import sys, numpy\n"
        "from input_pipeline.decoding.block_reader import BlockReader\n"
        "from input_pipeline.ops import ARRAYS\n"
        "from input_pipeline.options import ReadOptions\n"
        "from input_pipeline.reading.table import Table\n"
        "from models.model import FittedModel\n"
        "model = FittedModel.load('model.npz')\n"
        "(block,) = Table(sys.argv[1], ReadOptions()).map(lambda block: block)\n"
        "values = BlockReader(block, model.schema).values()\n"
        "numpy.savez('answers', **model.answers(ARRAYS, values))\n"
        "assert not {'tensorflow', 'keras', 'lightgbm', 'sklearn'} & set(sys.modules)\n"
    )
    subprocess.run([sys.executable, "-c", script, saved(rows, "rows.csv")], check=True)
    for name, expected in fitted.answers("rows.csv").items():
        np.testing.assert_allclose(np.load("answers.npz")[name], expected, rtol=1e-6)


@pytest.mark.slow
def test_a_users_model_runs_once_loaded_without_its_source(fit):
    fitted = fit(line(), name=EXAMPLE, train_steps=20)
    fitted.outcome.model.save("model.npz")
    again, rows = type(fitted.outcome.model).load("model.npz"), fitted.data.plan.validation
    np.testing.assert_allclose(again.estimates(rows.values), fitted.outcome.scored.estimates, 1e-5)


def test_no_validation_label_reaches_a_folds_features_or_their_choice():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 9, (300, 12))).add_prefix("x")
    data = fold_data_of(frame.assign(y=random.integers(0, 2, 300)))
    fold = data.folds[0]

    def after_flipping(rows):
        labels = data.labels.copy()
        labels[rows] = random.permutation(labels[rows])
        changed = replace(
            data, plan=replace(data.plan, rows=replace(data.plan.rows, labels=labels))
        )
        return changed.shared(GeneratedMatrices).of_fold(0)

    before = after_flipping([])
    np.testing.assert_array_equal(after_flipping(fold.validation), before)
    assert not np.allclose(after_flipping(fold.train), before, atol=1e-3, equal_nan=True)
    choice = data.shared(FeatureChoice)
    assert choice.pairs_by_set[0] != choice.pairs_by_set[1]


def test_no_label_reaches_its_own_row():
    data = fold_data_of(for_target(mixed(), "churn"), target_var="churn")
    matrices, row = data.shared(GeneratedMatrices), data.folds[0].train[0]
    before = matrices.of_fold(0)
    for means in matrices._of_codes + matrices._of_texts:
        means._weighted[row, 0] += 1
    np.testing.assert_allclose(matrices.of_fold(0)[row], before[row], atol=1e-5)
    assert not np.allclose(matrices.of_fold(0), before, atol=1e-3, equal_nan=True)


def test_served_features_lie_in_the_columns_that_each_fold_trained_on():
    """A row is served as it validates, where the fold trains on all the rows that serving knows."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 9, (400, 12))).add_prefix("x")
    data = fold_data_of(frame.assign(y=random.choice(list("abc"), 400), note=mixed().note))
    train, validation = np.split(np.arange(400), [300])
    plan = replace(data.plan, folds=[Fold(train, validation)] * 2)
    vars(plan)["selection_sets"] = np.split(train, 2)
    matrices = replace(data, plan=plan).shared(GeneratedMatrices)
    served = matrices.node(Inputs(ARRAYS, data.values))[validation]
    assert len(matrices.columns(0)) == len(matrices.columns(1)) < served.shape[1] == matrices.width
    for fold in (0, 1):
        own = served[:, matrices.columns(fold)]
        np.testing.assert_allclose(matrices.of_fold(fold)[validation], own, atol=1e-5)


def test_target_means_find_a_signal_in_a_cross_of_integer_codes():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 12, (3000, 2)) * 37, columns=["a", "b"])
    data = fold_data_of(frame.assign(y=random.normal(size=(500, 500))[frame.a, frame.b]))
    rows = data.folds[0].validation
    cross = data.shared(GeneratedMatrices).of_fold(0)[rows, -2]
    assert np.corrcoef(cross, data.labels[rows])[0, 1] > 0.98


def test_arithmetic():
    made = Arithmetic([0], [2])(ARRAYS, np.array([[6.0, 9, 3], [1, 9, 0]]))
    np.testing.assert_array_equal(made, [[9, 3, 18, 2], [1, 1, 0, np.nan]])


def test_tokens_are_words_and_symbols():
    values, characters = texts_of("win £5! win", "", "東京 niw")
    keys, rows = characters.tokens(Inputs(ARRAYS, values))
    assert rows.tolist() == [0] * 5 + [2] * 3
    assert keys[0] == keys[4] and len(set(keys)) == 7
    assert characters.shape(Inputs(ARRAYS, values)).tolist() == [
        [13, 1, 4, 2],
        [1, 0, 1, 0],
        [8, 0, 3, 0],
    ]


def test_ngrams_see_spelling_and_never_span_rows():
    values, characters = texts_of(*["win 100 now", "winner", "", "see you", "a", "win 250 now"] * 2)
    ngrams = Ngrams.of(characters, values)
    matrix = ngrams.matrix(values).toarray()
    np.testing.assert_allclose((matrix**2).sum(axis=1)[[0, 1, 3]], 1, rtol=1e-5)
    likeness = matrix @ matrix[0]
    assert likeness[5] > 0.8 > likeness[1] > likeness[3]
    for row in range(6):
        np.testing.assert_allclose(
            ngrams.matrix(values.take([row])).toarray()[0], matrix[row], 1e-6
        )


@pytest.mark.in_full("rounds")
def test_boosting_sees_the_interaction_of_a_tables_only_two_columns():
    data = replace(fold_data_of(many_levels(3000, levels=10)), most_microseconds=20)
    settings = {"num_leaves": 16, "learning_rate": 0.2, "feature_fraction": 0.5}
    outputs = Boosting(settings).start(data, data.supervised, 0).advance(TimeBudget()).outputs
    assert data.supervised.stopping_loss(data.plan.validation, outputs) < 1.1
