import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tabkiln import InputError, TabularClassifier, TabularRegressor, load
from tests.support import line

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
