import lightgbm
import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor

from input_pipeline.ops import ARRAYS
from models.backends.onnx.quick_trees import QuickTreeOps
from models.backends.tensorflow.ops import GraphOps
from models.learners.forest import mean_of_trees
from models.learners.lightgbm_text import parsed_trees
from tests.models.back_ends import in_onnx
from utils.tensorflow import tf


def by_back_end(trees, matrix):
    """TensorFlow answers a few rows by masks or a walk, and all at once by bit slices."""
    ops, spec = GraphOps(exports=True), tf.TensorSpec([None, matrix.shape[1]], matrix.dtype)
    traced = tf.function(lambda rows: ops.trees(trees, rows), [spec], autograph=False)
    few = np.split(matrix, [*range(0, 40, 4), *range(50, len(matrix), 50)])
    yield np.concatenate([traced(rows) for rows in few])
    yield traced(matrix).numpy()
    portable = in_onnx(lambda ops, rows: ops.trees(trees, rows), matrix)
    yield np.concatenate([portable(rows) for rows in (matrix[:0], matrix[:1], matrix[1:])])
    yield QuickTreeOps().trees(trees, matrix)
    yield np.concatenate([ARRAYS.trees(trees, rows) for rows in (matrix[:0], matrix)])


@pytest.mark.parametrize(
    "seed", [*range(9), *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(9, 18))]
)
def test_every_back_end_gives_lightgbms_own_answers(seed, monkeypatch):
    monkeypatch.setattr("models.backends.onnx.trees._SPLITS_PER_PART", [10**6, 200, 1][seed % 3])
    random = np.random.default_rng(seed)
    width, units = int(random.integers(3, 12)), [1, 1, 3, 5][seed % 4]
    matrix = random.normal(size=(1500, width)) * 10.0 ** random.integers(-3, 9, width)
    matrix[:, 0] = random.integers(0, random.choice([3, 40, 100]), 1500)
    matrix[:, 1] = random.integers(-2, 3, 1500)
    signal = np.sin(matrix[:, 0] * 7) + (matrix[:, 1:] / matrix[:, 1:].std(0)).sum(axis=1)
    gaps = random.random(matrix.shape) < 0.1 * (random.random(width) < 0.5)
    matrix[gaps], signal = np.nan, signal + 2 * gaps.any(axis=1)
    settings = {"num_leaves": [2, 8, 16, 31, 32, 64, 300, 65, 256][seed % 9], "min_data_in_leaf": 2}
    settings |= {"min_data_per_group": 5, "extra_trees": seed % 5 == 0, "verbose": -1}
    if units > 1:
        settings |= {"objective": "multiclass", "num_class": units}
        signal = np.floor(signal) % units
    dataset = lightgbm.Dataset(matrix, signal, categorical_feature=[0])
    settings |= {"seed": 0, "num_threads": 1}
    rounds = 30 if settings["num_leaves"] * units < 100 else 6
    boosters = [lightgbm.train(settings, dataset, count) for count in (rounds, rounds // 4 + 1)]
    trees = parsed_trees([x.model_to_string() for x in boosters], [np.arange(width)] * 2, units)

    probes = matrix.copy()
    probes[:100, 0] = random.integers(0, 200, 100)
    probes[100:200, 1] = random.choice([0, 1e-35, -1e-35, -1.0000000180025095e-35, 2e-35], 100)
    probes[200:300][random.random((100, width)) < 0.4] = np.nan
    written = boosters[0].trees_to_dataframe().query("decision_type == '<='")[:400]
    for row, split in enumerate(written.itertuples()):
        column = int(split.split_feature.removeprefix("Column_"))
        beside = [
            np.nextafter(split.threshold, -np.inf),
            split.threshold,
            np.nextafter(split.threshold, np.inf),
        ]
        probes[300 + 3 * row : 303 + 3 * row, column] = beside
    expected = sum(booster.predict(probes, raw_score=True) for booster in boosters)
    for found in by_back_end(trees, probes):
        np.testing.assert_allclose(found, expected.reshape(-1, units) / 2, atol=1e-4)


def test_trees_without_a_split_give_their_constant():
    dataset = lightgbm.Dataset(
        np.arange(6.0)[:, None], np.arange(6), params={"feature_pre_filter": False}
    )
    booster = lightgbm.train({"verbose": -1}, dataset, 3)
    trees = parsed_trees([booster.model_to_string()], [np.arange(1)], 1)
    for found in by_back_end(trees, np.array([[1.0], [np.nan]])):
        assert found.tolist() == [[2.5], [2.5]]


def test_forests_give_scikit_learns_answers_even_on_a_threshold(monkeypatch):
    monkeypatch.setattr("models.backends.onnx.trees._SPLITS_PER_PART", 3000)
    random = np.random.default_rng(0)
    matrix = random.normal(size=(3000, 5)).astype(np.float32)
    forest = ExtraTreesRegressor(20, random_state=0).fit(matrix[:500], matrix[:500, :2] ** 2)
    trees = [each.tree_ for each in forest.estimators_]
    for row, tree in enumerate(trees):
        matrix[row, tree.feature[0]] = tree.threshold[0]
    arrays = [
        {"feature": t.feature, "threshold": t.threshold, "value": t.value[:, :, 0]}
        | {"children": np.c_[t.children_left, t.children_right]}
        for t in trees
    ]
    for found in by_back_end(mean_of_trees(arrays), matrix):
        np.testing.assert_allclose(found, forest.predict(matrix), atol=1e-5)
