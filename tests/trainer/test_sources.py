"""Every source of rows that the manual names, through training and prediction."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest

from tabkiln import Estimator
from tests.support import line, loaded
from trainer.loading.in_memory import rereadable
from trainer.scikit import _frame

QUICK = {"name": "linearclassifier", "train_steps": 60, "learning_rate": 0.5}


def rows(count, seed):
    frame = line(count, seed)
    return frame.assign(colour=np.resize(["red", "blue"], count), y=(frame.y > 1).astype(int))


TRAINING, NEW = rows(120, 0), rows(20, 1)


class OnlyAStream:
    """Offers nothing but Arrow's stream, and that once, as a database's cursor does."""

    def __init__(self, frame):
        self._readers = [pa.table(frame).to_reader()]

    def __arrow_c_stream__(self, requested_schema=None):
        return self._readers.pop().__arrow_c_stream__(requested_schema)


SOURCES = {
    "pandas": lambda frame: frame,
    "pandas on Arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "Dask": lambda frame: dd.from_pandas(frame, npartitions=3),
    "Polars": polars.from_pandas,
    "Arrow table": pa.table,
    "Arrow batch": pa.RecordBatch.from_pandas,
    "Arrow reader": lambda frame: pa.table(frame).to_reader(),
    "stream": OnlyAStream,
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """An estimator that has learned from a Polars frame, and validated on a stream."""
    estimator = Estimator(target_var="y", job_dir=tmp_path_factory.mktemp("job"), **QUICK)
    return estimator.train(polars.from_pandas(TRAINING), OnlyAStream(NEW))


def test_a_polars_frame_is_learned(trained):
    predictions = trained.predict(NEW).prediction
    assert predictions.dtype == np.int64
    assert (predictions == NEW.y).mean() >= 0.85


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_job_and_answers(trained, kind, capsys):
    source = SOURCES[kind]
    trained.train(source(TRAINING), source(NEW))
    assert "has already finished" in capsys.readouterr().err  # So it read the very same values.
    assert len(trained.out_of_fold()) == len(NEW)
    for method in (trained.predict, trained.predict_proba, trained.explain, trained.drift):
        pd.testing.assert_frame_equal(method(source(NEW)), method(NEW))
    expected = trained.evaluate(NEW)
    # A source of several partitions adds these up in another order.
    sums = {name: pytest.approx(expected[name], rel=1e-12) for name in ("log_loss", "brier")}
    assert trained.evaluate(source(NEW)) == expected | sums


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_labels_their_type(kind):

    source, _ = rereadable(SOURCES[kind](TRAINING.assign(y=TRAINING.y == 1)), None)
    assert loaded(source).target.dtype == "bool"


@pytest.mark.parametrize("kind", SOURCES)
def test_a_scikit_learn_wrapper_takes_every_source(kind):
    assert _frame(SOURCES[kind](NEW)).to_dict("list") == NEW.to_dict("list")


def test_a_session_takes_polars_frames():
    estimator, batch = Estimator(target_var="y", job_dir="job", **QUICK), polars.from_pandas(NEW)
    with estimator.session(polars.from_pandas(TRAINING)) as session:
        assert session.train_step(batch) == pytest.approx(session.eval_step(NEW))
        assert session.eval_step(OnlyAStream(NEW)) == session.eval_step(NEW)
