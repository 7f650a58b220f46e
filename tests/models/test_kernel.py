"""The kernel model holds no row, and its validation score is one that new rows bear out."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS
from models.learners.centres import centres_of
from models.learners.contract import TimeBudget
from models.learners.kernel import Kernel
from tests.support import fold_data_of

SETTINGS = {"penalty": 0.03, "bandwidth": 1.0, "smooth": False, "power": 0.2, "full": False}


def cloud(rows, seed=0):
    numbers = np.random.default_rng(seed).normal(size=(rows, 6))
    frame = pd.DataFrame(numbers, columns=list("abcdef"))
    return frame.assign(y=frame.sum(axis=1))


def trained(data, **settings):
    training = Kernel(SETTINGS | settings).start(data, data.head, 0)
    return training.advance(TimeBudget()), training.model()


def test_a_centre_is_the_mean_of_three_neighbours_and_a_leftover_row_has_none():
    points = np.array([[0.0], [1], [5], [20], [30], [34], [35]])
    assert sorted(centres_of(points, np.zeros((7, 1))).ravel()) == [2, 33]


def test_a_centre_prefers_rows_with_like_targets():
    points, targets = np.c_[[0, 0.9, 3.3, 3.6, 4.2, 4.5]], np.c_[[0, 0, 1, 0, 1, 1.0]]
    assert sorted(centres_of(points, targets)[:, 0]) == pytest.approx([1.5, 4])


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("in_cells", [False, True])
def test_no_stored_point_is_a_row(monkeypatch, full, copies, in_cells):
    if in_cells:
        monkeypatch.setattr("models.learners.kernel._MOST_IN_ONE_CELL", 60)
        monkeypatch.setattr("models.learners.kernel._ROWS_PER_CELL", 30)
    frame = cloud(120)
    frame.iloc[0] = 50  # An outlier, which k-means would leave alone in a cluster.
    data = fold_data_of(pd.concat([frame] * copies))
    node = trained(replace(data, plan=data.plan.first_folds(2)), full=full)[1]
    scaled = node.scaler(ARRAYS, node.features(Inputs(ARRAYS, data.values)))
    points = scaled @ node.projection if full else scaled * node.projection
    stored = np.concatenate([node.cells.middles, *node.cells.centres[:, :-2].transpose(0, 2, 1)])
    assert cdist(stored, points).min() > 0.02  # The usual distance between rows is 1.


def test_too_few_different_rows_for_a_centre_give_the_mean():
    data = fold_data_of(pd.DataFrame({"a": [0.5, 1.5] * 20, "y": np.arange(40.0) / 7}))
    outputs = trained(data)[1](Inputs(ARRAYS, data.values))
    assert data.head.link(ARRAYS, outputs) == pytest.approx(np.full(40, 19.5 / 7), abs=0.1)


def test_the_hinge_loss_gives_clear_classes_wider_margins():
    frame = cloud(300)
    data = fold_data_of(frame.assign(y=np.where(frame.y > 0, "yes", "no")))
    data = replace(data, plan=data.plan.first_folds(4))
    squared, hinge = (trained(data, hinge=hinge)[0].outputs for hinge in (False, True))
    rows = data.plan.validation
    assert data.head.stopping_loss(rows, hinge) < data.head.stopping_loss(rows, squared)


def test_noise_labels_validate_no_better_than_a_guess():
    losses = []
    for seed in range(6):
        data = fold_data_of(cloud(40, seed).assign(y=list("ABCDEFGHIJ") * 4))
        outputs, rows = trained(data, penalty=3.0, bandwidth=3.0)[0].outputs, data.plan.validation
        losses.append(data.head.corrected(rows, outputs).stopping_loss(rows, outputs))
    assert min(losses) > np.log(10) - 0.01
