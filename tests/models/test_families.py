from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS
from models.options import ACTIVATIONS
from tabkiln import InputError
from tests.models.back_ends import assert_back_ends_agree, awkward
from tests.support import EXAMPLE, fold_data_of, for_target, line, mixed, signs
from trainer.fitting.loop.learner import build_replicas
from trainer.job.distribution.team import Team
from trainer.job.options import TrainOptions


def built(name, frame=None, **flags):
    flags |= {"target_var": "y", "name": name}
    data = fold_data_of(signs() if frame is None else frame, **flags)
    return build_replicas(name, TrainOptions.parse(flags), data, data.head, Team())[0]


@pytest.mark.slow
@pytest.mark.in_full("xla")
@pytest.mark.parametrize(
    ("family", "target"),
    [
        ("linear", "churn"),
        ("dnn", "amount"),
        ("combined", "tier"),
        pytest.param("polynomial", "tier", marks=pytest.mark.thorough),
        (EXAMPLE, "churn"),
    ],
)
def test_each_family_learns_and_each_task_is_learned(fit, family, target):
    """A family knows of a task only its number of outputs, so the other pairs show nothing new."""
    floors = {"churn": ("auc", 0.93), "tier": ("accuracy", 0.75), "amount": ("r2", 0.8)}
    metric, least = floors[target]
    suffix = "" if family == EXAMPLE else "regressor" if target == "amount" else "classifier"
    rows = for_target(mixed(2000), target)
    fitted = fit(rows, name=family + suffix, target_var=target, train_steps=600, eval_times=3)
    assert fitted.outcome.validation[metric] > least


@pytest.mark.in_full("xla")
def test_a_linear_regressor_finds_the_line_and_extrapolates(fit):
    fitted = fit(line(), name="linearregressor")
    far = pd.DataFrame({"a": [0, 100, 0], "b": [0, 0, 100]})
    assert fitted.predict(far) == pytest.approx([1, 301, -199], rel=0.01)


@pytest.mark.in_full("xla")
@pytest.mark.slow
@pytest.mark.parametrize(("degree", "learned"), [(2, False), (3, True)])
def test_a_product_of_three_columns_needs_degree_three(fit, degree, learned):
    rows = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (1500, 3)), columns=list("abc"))
    fitted = fit(rows.assign(y=rows.prod(axis=1)), name="polynomialregressor", degree=degree)
    r2 = fitted.outcome.validation["r2"]
    assert r2 > 0.98 if learned else r2 < 0.1


@pytest.mark.in_full("xla")
def test_the_wide_part_learns_a_cross_that_a_linear_model_cannot(fit):
    rows = pd.DataFrame(np.random.default_rng(0).choice(["p", "q"], (600, 2)), columns=["a", "b"])
    rows["y"] = np.where(rows.a == rows.b, "yes", "no")
    no_depth = {"hidden_units": 1, "num_layers": 1, "activation_fn": "linear", "learning_rate": 0.1}
    assert fit(rows, name="combinedclassifier", **no_depth).outcome.validation["log_loss"] < 0.1
    assert fit(rows, name="linearclassifier").outcome.validation["log_loss"] > 0.6


def test_the_deep_flags_shape_the_network():
    flags = {"hidden_units": "8,4", "batch_norm": True, "dropout": 0.25, "activation_fn": "tanh"}
    network = built("dnnclassifier", **flags)
    dense, norm, activation, dropout, *rest = network.layers[0].stack.layers
    assert (dense.units, rest[0].units, dropout.rate) == (8, 4, 0.25)
    assert (type(norm).__name__, activation.activation.__name__) == ("BatchNormalization", "tanh")


def test_each_part_gets_its_own_optimizer():
    flags = {"lin_opt": "adagradDA", "deep_opt": "rmsprop"}
    network = built("combinedclassifier", **flags)
    assert [type(each._keras).__name__ for each in network.optimizers] == ["AdagradDA", "RMSprop"]


def test_poly_opt_chooses_the_polynomials_optimizer():
    (optimizer,) = built("polynomialclassifier", poly_opt="rmsprop").optimizers
    assert type(optimizer._keras).__name__ == "RMSprop"


@pytest.mark.in_full("xla")
def test_l1_zeroes_a_useless_weight_and_l2_shrinks_the_others(fit):
    rows = line().assign(noise=np.random.default_rng(1).normal(size=300))
    flags = {"name": "linearregressor", "lin_opt": "proximaladagrad", "early_stopping": False}
    probe = pd.DataFrame({"a": [0, 1, 0], "b": 0, "noise": [0, 0, 1]})
    origin, along_a, along_noise = fit(rows, l1=0.2, **flags).predict(probe)
    assert along_noise == origin
    assert along_a - origin > 2
    origin, along_a, _ = fit(rows, l2=2, **flags).predict(probe)
    assert along_a - origin == pytest.approx(1.5, abs=0.25)


def test_float32_cannot_hold_the_difference_but_the_model_learns_it(fit):
    offsets = np.tile([0, 0.5, 1, 1.5], 75)
    rows = pd.DataFrame({"reading": 1.7e9 + offsets, "y": np.where(offsets > 0.7, "yes", "no")})
    assert fit(rows, name="dnnclassifier", train_steps=200).outcome.validation["accuracy"] == 1


@pytest.mark.in_full("xla")
def test_weights_decide_between_rows_that_disagree(fit):
    rows = pd.DataFrame({"a": [0, 0, 1, 1] * 50, "y": [0.5, 10.5] * 100, "w": [900, 100] * 100})
    fitted = fit(rows, rows, name="linearregressor", weight_column="w")
    assert fitted.predict(rows[:1]) == pytest.approx([1.5], abs=0.1)
    assert fitted.outcome.validation["rmse"] == pytest.approx(3, abs=0.01)


@pytest.mark.in_full("xla")
def test_kmeans_is_as_tight_as_scikit_learn(fit):
    rows = pd.DataFrame(make_blobs(1500, 4, centers=6, random_state=0)[0], columns=list("abcd"))
    validation = rows + 1e-4  # The very same rows would be replaced by some that are set aside.
    fitted = fit(rows, validation, task_type="clustering", target_var=None, num_clusters=6)
    best = KMeans(6, n_init=10, random_state=0).fit((rows - rows.mean()) / rows.std()).inertia_
    assert fitted.outcome.validation["inertia"] == pytest.approx(best, rel=0.01)
    assert fitted.outcome.validation["silhouette"] > 0.4


def test_more_clusters_than_rows_is_refused(fit):
    with pytest.raises(InputError, match="--num_clusters is 8, but only 2 training rows differ"):
        fit(pd.DataFrame({"a": [1, 2] * 20}), name="kmeanscluster", target_var=None)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1 / 0", r"own\.py, line 3: ZeroDivisionError"),
        ("return None", "returned NoneType"),
        (
            "return keras.Model(features.inputs, keras.layers.Dense(5)(features.numeric))",
            r"gives \(None, 5\), but the task needs \(None, 1\)",
        ),
    ],
)
def test_a_fault_in_a_users_model_is_named(fit, body, message):
    Path("own.py").write_text(f"import keras\ndef build(features, output_units):\n    {body}\n")
    with pytest.raises(InputError, match=message):
        fit(signs(), name="own.py:build")


@pytest.mark.in_full("xla")
def test_a_users_model_may_be_a_module_and_may_regularise(fit):
    Path("own_module.py").write_text(
        "import keras\n"
        "def build(features, units):\n"
        "    layer = keras.layers.Dense(units, kernel_regularizer=keras.regularizers.L2(1))\n"
        "    return keras.Model(features.inputs, layer(features.numeric))\n"
    )
    fitted = fit(line(), name="own_module:build", learning_rate=0.02, early_stopping=False)
    origin, along_a = fitted.predict(pd.DataFrame({"a": [0, 1], "b": 0}))
    assert along_a - origin == pytest.approx(1.5, abs=0.25)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "flags"),
    [
        *[("dnnclassifier", {"activation_fn": each, "batch_norm": True}) for each in ACTIVATIONS],
        ("combinedclassifier", {"dropout": 0.5}),
        ("polynomialclassifier", {"degree": 3}),
        ("polynomialclassifier", {"degree": 1}),
        ("mixer", {"window": 4, "hidden_units": "5,6", "activation_fn": "gelu"}),
        (EXAMPLE, {}),
    ],
)
def test_a_frozen_network_gives_the_outputs_of_keras(name, flags):
    frame = for_target(mixed(200), "tier").rename(columns={"tier": "y"})
    network, random = built(name, frame, **flags), np.random.default_rng(0)
    for weight in (each for each in network.weights if each.dtype == "float32"):
        least = 0.5 if "variance" in weight.name else -0.3
        weight.assign(random.uniform(least, least + 0.6, weight.shape))
    values = next(fold_data_of(frame, name=name, **flags).plan.rows.values.batches(50))
    expected = network.outputs(network.encoder.arrays(values)).numpy()
    assert expected.std(axis=0).min() > 1e-3
    np.testing.assert_allclose(network.frozen()(Inputs(ARRAYS, values)), expected, 1e-4, 1e-4)
    if name not in ("mixer", "dnnclassifier") or flags.get("activation_fn") == "relu":
        assert_back_ends_agree(network.frozen(), awkward(values))
