import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from tabkiln import InputError, TabularClassifier, TabularRegressor, load
from tests.support import line
from tests.trainer.scikit_checks import QUICK, WRAPPERS
from trainer.scoring.loaded import Model

pytestmark = pytest.mark.slow


def test_flags_are_parameters():
    model = TabularClassifier(time_limit=20)
    other = clone(model).set_params(seed=3)
    assert model.get_params() == {"time_limit": 20}
    assert other.get_params() == {"time_limit": 20, "seed": 3}
    assert is_classifier(model) and is_regressor(TabularRegressor())
    with pytest.raises(NotFittedError):
        model.predict(line())
    rows = line()
    with pytest.raises(InputError, match="takes no target_var"):
        TabularRegressor(target_var="y").fit(rows, rows.y)
    with pytest.raises(InputError, match="Did you mean 'time_limit'"):
        TabularRegressor(timelimit=3).fit(rows, rows.y)
    with pytest.raises(InputError, match="trailing zeros"):
        model.fit(rows, ["1.1", "1.10", "2"] * 100)


def test_a_pipeline_is_cross_validated_and_leaves_no_files():
    rows = line()
    pipeline = make_pipeline(StandardScaler(), TabularRegressor(name="linearregressor"))
    pipeline.set_params(tabularregressor__train_steps=np.int64(300))
    assert cross_val_score(pipeline, rows[["a", "b"]], rows.y, cv=2).min() > 0.99
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "classes", [[2, 10, 33], ["NA", "zebra"], [False, True], [1.0, 2.0]], ids=str
)
def test_labels_keep_their_type_and_probabilities_follow_their_order(classes):
    """Sorted as text, 10 comes before 2. Of two classes, our own order puts the rarer last."""
    rows = line().rename(columns={"a": "target"})
    amounts = rows.pop("y")
    labels = np.array(classes)[np.digitize(amounts, [-1, 3][: len(classes) - 1])]
    model = TabularClassifier(name="linearclassifier", train_steps=200).fit(rows, labels)
    assert model.classes_.tolist() == classes
    assert model.feature_names_in_.tolist() == ["target", "b"]
    assert model.score(rows, labels) > 0.85
    assert (model.classes_[model.predict_proba(rows).argmax(1)] == model.predict(rows)).all()


def test_weights_count_and_a_fitted_model_can_be_pickled_and_exported():
    rows = line()
    amounts, kept = rows.pop("y"), np.arange(300) % 2
    model = TabularRegressor(name="linearregressor", train_steps=300)
    predicted = model.fit(rows, amounts + 50 * (1 - kept), sample_weight=kept).predict(rows)
    np.testing.assert_allclose(predicted, amounts, atol=0.2)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(rows), predicted)
    np.testing.assert_array_equal(model.predict(rows.to_numpy()), predicted)
    exported = load(model.export_saved_model("export"))
    np.testing.assert_array_equal(exported.predict(rows).prediction, predicted)


@pytest.mark.usefixtures("tiny_trees")
@pytest.mark.parametrize("wrapper", WRAPPERS, ids=lambda wrapper: type(wrapper).__name__)
@pytest.mark.parametrize(
    "check",
    [
        "all_zero_sample_weights_error",
        "dict_unchanged",
        "do_not_raise_errors_in_init_or_set_params",
        "estimator_sparse_tag",
        "estimators_empty_data_messages",
        "estimators_unfitted",
        "fit2d_1sample",
        "fit2d_predict1d",
        "n_features_in_after_fitting",
        "parameters_default_constructible",
        "requires_y_none",
        "sample_weights_not_an_array",
        "set_params",
        "supervised_y_no_nan",
    ],
)
def test_the_quickest_of_scikit_learns_checks(wrapper, check):
    """`make test-scikit` runs them all."""
    if not hasattr(estimator_checks, f"check_{check}"):
        pytest.skip("this release of scikit-learn lacks the check")
    getattr(estimator_checks, f"check_{check}")(type(wrapper).__name__, wrapper)


@pytest.mark.usefixtures("tiny_trees")
def test_random_state_is_the_seed():
    rows = line(60)
    amounts = rows.pop("y")

    def predictions(**flags):
        model = clone(TabularRegressor(**QUICK).set_params(random_state=None).set_params(**flags))
        return model.fit(rows, amounts).predict(rows).tolist()

    assert predictions(random_state=3) == predictions(seed=3)
    assert predictions(random_state=np.random.RandomState(0)) != predictions(seed=3)
    with pytest.raises(InputError, match="another name for seed"):
        predictions(random_state=3, seed=4)
    with pytest.raises(InputError, match="random_state cannot be -1"):
        predictions(random_state=-1)


@pytest.mark.usefixtures("tiny_trees")
def test_importances_are_shares_in_the_order_of_the_columns(monkeypatch):
    rows, model = line(), TabularRegressor(**QUICK)
    assert not hasattr(model, "feature_importances_")
    table = pd.DataFrame({" b ": rows.b, "constant": 1, "nested": [{"a": a} for a in rows.a]})
    b, constant, nested = model.fit(table, rows.y).feature_importances_
    assert nested > b > constant == 0 and nested + b == pytest.approx(1)
    for measured, shares in [([2, -0.1], [0, 0, 1]), ([0, -0.1], [0, 0, 0])]:
        frame = pd.DataFrame({"importance": measured}, ["nested.a", "b"])
        monkeypatch.setattr(Model, "importance", lambda _, frame=frame: frame)
        assert model.feature_importances_.tolist() == shares


@pytest.mark.usefixtures("tiny_trees")
def test_no_rows_are_refused_by_fit_and_get_no_predictions():
    rows, model = line(60), TabularClassifier(**QUICK)
    labels = rows.pop("y") > 1
    with pytest.raises(InputError, match="X has 0 sample"):
        model.fit(rows[:0], labels[:0])
    model.fit(rows, labels)
    assert (model.predict(rows[:0]).shape, model.predict_proba(rows[:0]).shape) == ((0,), (0, 2))
