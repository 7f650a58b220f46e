from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import tabkiln
from tabkiln import Estimator, InputError, load
from tests.support import line, saved, signs

pytestmark = pytest.mark.slow

QUICK = {"target_var": "y", "train_steps": 300}


def test_the_public_names():
    assert dir(tabkiln) == [
        "Estimator",
        "InputError",
        "TabularClassifier",
        "TabularRegressor",
        "TrainingSession",
        "load",
    ]
    assert all(getattr(tabkiln, name).__name__ == name for name in dir(tabkiln))


def test_a_path_and_both_kinds_of_frame_give_one_model(fit):
    rows = line()
    sources = (saved(rows, "rows.csv"), rows, dd.from_pandas(rows, npartitions=3))
    first, *others = (fit(each, name="linearregressor", **QUICK).predict(rows) for each in sources)
    for other in others:
        np.testing.assert_allclose(other, first, atol=1e-5)


def test_train_evaluate_predict_export_and_load():
    estimator = Estimator(name="linearregressor", job_dir="job", **QUICK).train(
        line(), line(seed=1)
    )
    rows = line(5, seed=2).set_axis(list("vwxyz"))
    predicted = estimator.predict(rows)
    pd.testing.assert_series_equal(predicted.prediction, rows.y, check_names=False, atol=0.1)
    assert estimator.evaluate(rows)["r2"] > 0.99
    first, second = (estimator.export_saved_model(Path("shipped")) for _ in range(2))
    assert int(Path(second).name) > int(Path(first).name)
    assert load(first).predict(rows).equals(predicted)
    assert Estimator(job_dir="job", **QUICK).predict(rows).equals(predicted)


@pytest.mark.parametrize("dtype", [bool, int, "category"])
def test_a_frames_labels_and_keys_keep_their_types(dtype):
    rows = signs().assign(y=lambda frame: (frame.y == "yes").astype(dtype), key=range(300))
    estimator = Estimator(name="linearclassifier", key_column="key", **QUICK).train(rows)
    predicted = estimator.predict(rows)
    assert (predicted.prediction == rows.y).mean() > 0.9
    assert predicted.key.equals(rows.key)


def test_clusters_are_predicted_and_scored():
    rows = pd.DataFrame({"a": [0, 0.1, 10, 10.1] * 20})
    estimator = Estimator(name="kmeanscluster", num_clusters=2).train(rows)
    assert estimator.predict(rows[:4]).prediction.tolist() in ([0, 0, 1, 1], [1, 1, 0, 0])
    report = estimator.evaluate(rows)
    assert report["inertia"] == pytest.approx(80 * (0.05 / rows.a.std()) ** 2, rel=0.1)
    assert report["silhouette"] > 0.99


def test_misuse_is_named():
    with pytest.raises(InputError, match="Did you mean 'batch_size'"):
        Estimator(target_var="y", batchsize=3)
    with pytest.raises(InputError, match=r"Call train\(\) first"):
        Estimator(target_var="y").predict(line())
    with pytest.raises(InputError, match="nowhere does not exist"):
        load("nowhere")
