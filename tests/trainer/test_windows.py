import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from input_pipeline.framings.series.order import SeriesOrder
from input_pipeline.framings.windows.lags import Lags
from input_pipeline.framings.windows.positions import full_windows, window_rows
from input_pipeline.ops import ARRAYS
from input_pipeline.values import Values
from tabkiln import Estimator, InputError, load
from tests import support
from tests.shortcuts import in_full
from tests.support import saved, stored
from trainer.export.opening import open_export
from trainer.export.versions import find_export
from trainer.serving.csv_bodies import from_csv
from trainer.serving.requests import RequestDecoder
from utils.log import collected_notices
from utils.tensorflow import tf

ORDERED = {"time_column": "at", "group_column": "machine"}


def planted(rows=1500, seed=0):
    """Three machines take no fixed turns. The label is the sign of its own x, three rows back."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": [f"r{row}" for row in range(rows)],
            "at": pd.date_range("2024-01-01", periods=rows, freq="min").astype(str),
            "machine": random.choice(list("abc"), rows),
            "x": random.normal(size=rows).round(3),
            "mode": random.choice(["on", "off"], rows),
        }
    )
    earlier = frame.groupby("machine").x.shift(3)
    return frame.assign(y=np.where(earlier.isna(), "", np.where(earlier > 0, "up", "down")))


def counting(rows=100):
    return pd.DataFrame({"x": np.arange(rows) + 0.5, "y": np.arange(rows) * 10.0})


def loaded(source, **flags):
    return support.loaded(source, **{"name": "linearregressor"} | flags)


def split(data):
    return data.plan.rows.take(data.plan.training), data.plan.validation


def test_history_keeps_to_groups_and_time():
    history = SeriesOrder(5, groups=np.array([7, 3, 7, 3, 7]), times=np.array([9, 1, 2, 1, 5]))
    windows = window_rows(history, history.places(), 3)
    assert windows.tolist() == [[2, 4, 0], [-1, -1, 1], [-1, -1, 2], [-1, 1, 3], [-1, 2, 4]]
    ends, labels = full_windows(history, 2, 1, np.ones(5, bool))
    assert (window_rows(history, ends, 2).tolist(), labels.tolist()) == ([[2, 4]], [0])


@pytest.mark.parametrize("flags", [{}, {"block_size": 64}, {"time_column": "x"}])
def test_100_rows_hold_86_windows_split_in_time_order(flags):
    rows = counting().sample(frac=1, random_state=0) if "time_column" in flags else counting()
    data = loaded(saved(rows, "rows.csv"), window=10, horizon=5, **flags)
    train, validation = split(data)
    assert data.plan.rows.labels.tolist() == [10 * row for row in range(14, 100)]
    # The first validation window ends at row 66, so no later label may train.
    assert (train.labels.max(), validation.labels.min(), len(validation)) == (650, 710, 29)
    assert train.values.newest().numbers[0].tolist() == [9.5, 90]
    # Row 71 is the first validation label, and no statistic has seen it.
    assert [data.schema.named(name).quantiles[-1] for name in "xy"] == [70.5, 700]


def test_lags_and_summaries_of_one_window():
    schema = loaded(counting(), window=4).schema
    lags = Lags(schema, schema.framing)
    window = Values(np.array([[[np.nan], [1], [4], [7]]]), np.zeros((1, 4, 0), int), [])
    newest_and_lags, mean_spread_ends, changes = (
        [7, 4, 1, np.nan],
        [4, 6**0.5, 7, 1],
        [3, np.nan, 3],
    )
    expected = [*newest_and_lags, *mean_spread_ends, *changes]
    np.testing.assert_allclose(lags(ARRAYS, window).numbers, [expected])
    assert len(lags.schema.features()) == len(expected)


def test_memory_does_not_grow_with_the_window():
    def held(window):
        tracemalloc.start()
        data = loaded(counting(30_000), window=window, name="mixer", task_type="regression")
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size if data else 0

    assert held(2) > 0.7 * held(500)


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        {"max_trials": 1},
        {"name": "linearclassifier", "train_steps": 300},
        {"name": "mixer", "train_steps": 300, "hidden_units": 8, "learning_rate": 0.01},
    ],
    ids=["auto", "linear", "mixer"],
)
def test_a_signal_three_rows_back_needs_the_window(fit, flags):
    rows = saved(planted().sample(frac=1, random_state=0), "rows.csv")
    fitted = fit(rows, window=5, block_size=5000, **ORDERED, **flags)
    assert fitted.outcome.validation["accuracy"] > 0.92
    assert load(fitted.runnable()).evaluate(planted(seed=1))["accuracy"] > 0.92
    without = {"window": 3} if flags.get("name") == "mixer" else {}
    assert fit(rows, **without, **ORDERED, **flags).outcome.validation["accuracy"] < 0.62


@pytest.fixture(scope="module")
def forecaster(tmp_path_factory):
    job = tmp_path_factory.mktemp("windows")
    flags = {"window": 4, "horizon": 1, "key_column": "id", "train_steps": 200, **ORDERED}
    flags["test_csv_path"] = saved(planted(200, seed=1), job / "test.csv")
    with in_full("saved_model"):
        Estimator(target_var="y", name="linearclassifier", job_dir=job, **flags).train(planted())
    return job


@pytest.mark.slow
def test_the_export_takes_raw_windows_and_predict_answers_every_row(forecaster):
    rows = planted(30, seed=2)
    answers = load(forecaster).predict(rows)
    shuffled = load(forecaster).predict(rows.sample(frac=1, random_state=0), block_size=200)
    pd.testing.assert_frame_equal(shuffled.sort_index(), answers, atol=1e-6)
    own, export = rows[rows.machine == "a"], open_export(str(forecaster))
    lines = own.to_csv(index=False, header=False).splitlines()
    windows = np.array([[",,,,,"] * 2 + lines[:2], lines[3:7]], object)
    outputs = tf.saved_model.load(find_export(str(forecaster))).signatures["csv"](
        csv_row=tf.constant(windows)
    )
    assert [key.decode() for key in outputs["key"].numpy()] == own.id.iloc[[1, 6]].tolist()
    expected = answers.loc[own.index[[1, 6]]].iloc[:, 2:]
    np.testing.assert_allclose(outputs["probabilities"], expected, atol=1e-6)

    decoder, short = RequestDecoder(export.schema), own[:2]
    forms = [short.to_dict("list"), short.to_dict("records"), lines[:2], {"csv_row": lines[:2]}]
    sample = stored(next(forecaster.glob("export/*/assets.extra/sample_request.json")))
    inputs = decoder.from_json(json.dumps({"instances": forms + sample["instances"]}), 9).inputs
    np.testing.assert_allclose(
        export.outputs(inputs)["probabilities"][:4], [expected.iloc[0]] * 4, atol=1e-6
    )
    inputs = from_csv(decoder, rows.to_csv(index=False).encode(), None, "csv", 99).inputs
    np.testing.assert_allclose(
        export.outputs(inputs)["probabilities"], answers.iloc[:, 2:], atol=1e-6
    )


def test_the_last_value_is_a_baseline(forecaster):
    metrics, rows = stored(forecaster / "metrics.json"), planted(200, seed=1)
    scored = rows.groupby("machine").cumcount() >= 4
    same = (rows.groupby("machine").y.shift(1) == rows.y)[scored]
    assert metrics["test"]["rows"] == load(forecaster).evaluate(rows)["rows"] == len(same)
    assert metrics["baselines"]["last_value"]["test"]["accuracy"] == pytest.approx(same.mean())
    with pytest.raises(InputError, match="no labelled window"):
        load(forecaster).evaluate(rows[-3:])


def test_a_series_is_forecast_from_its_own_past(fit):
    wave = pd.DataFrame({"y": np.sin(np.arange(400) / 3).round(4)})
    fitted = fit(wave, name="linearregressor", window=6, horizon=2, train_steps=600)
    assert load(fitted.runnable()).evaluate(wave)["r2"] > 0.99


def test_trees_follow_a_series_beyond_its_range_in_training(fit):
    steps = np.random.default_rng(0).normal(1, 1, 1200)
    walk = pd.DataFrame({"y": steps.cumsum(), "at": np.arange(1200) / 2})
    flags = {"window": 3, "horizon": 1, "time_column": "at", "max_trials": 1}
    export = fit(walk[:600], name="boostedtrees", **flags).runnable()
    assert load(export).evaluate(walk[600:])["rmse"] < 1.2  # The last value's is 1.41.


@pytest.mark.slow
@pytest.mark.thorough
def test_text_and_clusters_work_in_windows(fit):
    rows = counting().assign(note=[f"word {n} and more" for n in range(100)])
    for flags in ({"name": "mixer"}, {"name": "kmeanscluster"}):
        fitted = fit(rows, window=3, train_steps=5, **flags)
        assert load(fitted.export()).evaluate(rows)["rows"] == 98


def test_a_split_column_must_follow_time():
    parts = ["train"] * 60 + ["validation"] * 20 + ["test"] * 20
    data = loaded(counting().assign(part=parts), window=5, split_column="part")
    assert (data.held_rows, len(data.plan.validation), data.test_rows) == (56, 20, 20)
    with pytest.raises(InputError, match="train, then validation, then test"):
        loaded(counting().assign(part=parts[::-1]), window=5, split_column="part")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"window": 100}, "each needs 100 rows"),
        ({"horizon": 1}, "--horizon needs a --window"),
        ({"name": "mixer"}, "mixer needs a --window"),
    ],
)
def test_faults_are_named(flags, message):
    with pytest.raises(InputError, match=message):
        loaded(counting(), **flags)


@pytest.mark.parametrize("kind", ["object", "text", "ignored"])
def test_a_time_column_keeps_its_order_whatever_its_declared_kind(kind, capsys):
    rows = counting().assign(day=pd.date_range("2024-01-01", periods=100).astype(str))[::-1]
    data = loaded(rows, time_column="day", data_type={"day": kind})
    assert data.plan.validation.labels.min() == 800
    assert "must have an order" in capsys.readouterr().err


@pytest.mark.parametrize("cell", [None, -1])
def test_the_newest_labels_validate_however_long_the_tail_without_any(cell):
    rows = counting(300).assign(y=lambda frame: frame.y.where(frame.x < 150, cell))
    train, validation = split(loaded(rows, window=3, drop_labels=-1))
    assert (len(train), len(validation), validation.labels.max()) == (99, 49, 1490)


def test_training_that_is_later_than_another_groups_validation_gets_a_notice(capsys):
    rows = counting().assign(part=["validation"] * 50 + ["train"] * 50, group=[0] * 50 + [1] * 50)
    loaded(rows, window=3, split_column="part", group_column="group", time_column="x")
    assert "training rows are later than" in capsys.readouterr().err


def test_a_served_window_repeats_a_single_value_and_must_be_oldest_first(forecaster):
    decoder, days = (
        RequestDecoder(open_export(str(forecaster)).schema),
        ["2024-01-01", "2024-01-02"],
    )
    inputs = decoder.from_json(json.dumps({"instances": [{"at": days, "machine": "a"}]}), 9).inputs
    assert inputs["machine"].tolist() == [["", "", "a", "a"]]
    with pytest.raises(InputError, match="instance 1, column 'at': the times fall"):
        decoder.from_json(json.dumps({"instances": [{"at": days}, {"at": days[::-1]}]}), 9)


def test_validation_rows_of_one_class_sharpen_nothing(fit, capsys):
    rows = planted(300).assign(y=lambda frame: frame.y.where(frame.index < 150, "down"))
    ensemble = fit(rows, window=5, horizon=1, max_trials=1, **ORDERED).outcome.model.body
    assert ensemble.temperature == ensemble.probabilities.members[0].head.temperature == 1
    assert "the validation rows have one label" in capsys.readouterr().err


def daily(rows=120):
    days = pd.date_range("2024-01-01", periods=rows).astype(str)
    return pd.DataFrame({"day": days, "y": np.random.default_rng(0).normal(size=rows)})


def notices_of(frame, **flags):
    with collected_notices() as notices:
        support.loaded(frame, window=3, horizon=1, task_type="regression", **flags)
    return " ".join(notices)


def test_gaps_and_repeated_times_get_notices():
    assert not notices_of(daily()) and "gap" not in notices_of(daily(), time_column="day")
    uneven = notices_of(pd.concat([daily().drop(40), daily()[7:8]]), time_column="day")
    assert "1 gap(s), such as after 2024-02-09" in uneven
    assert "1 row(s) repeat a time, such as 2024-01-08" in uneven
    assert "newest first" not in notices_of(daily()[::-1], time_column="day")


def test_rows_that_run_newest_first_are_learned_oldest_first():
    rows = daily().assign(y=np.arange(120.0))
    assert "the column 'day' runs newest first" in notices_of(rows[::-1])
    data = loaded(rows[::-1], window=3, horizon=1)
    assert data.plan.rows.labels.tolist() == list(range(3, 120))
    assert data.plan.validation.labels.max() == 119


def test_a_date_that_is_not_the_rows_time_does_not_turn_them():
    rows = daily().assign(y=np.arange(120.0))
    contract = rows.assign(day=["2020-01-01"] * 60 + ["2019-01-01"] * 60)
    for frame in (contract, rows.assign(due=rows.day[::-1].to_numpy())):
        assert loaded(frame, window=3, horizon=1).plan.rows.labels.tolist() == list(range(3, 120))


def test_predict_orders_rows_as_training_had_them_and_hides_dropped_amounts(fit):
    rows = daily().assign(y=lambda frame: frame.y.mask(frame.index % 10 == 4, -1))
    flags = {"name": "linearregressor", "train_steps": 5, "window": 3, "horizon": 1}
    fitted = fit(rows, drop_labels=-1, **flags)
    assert not (fitted.data.plan.rows.values.whole().numbers == -1).any()
    model = load(fitted.runnable())
    wanted = model.predict(rows)
    for other in (rows[::-1], rows.sample(frac=1, random_state=0), rows.replace(-1, np.nan)):
        pd.testing.assert_frame_equal(model.predict(other).sort_index(), wanted)


def test_series_that_run_side_by_side_need_their_group_column():
    rows = pd.concat([daily().assign(shop=name) for name in "ab"])
    with pytest.raises(InputError, match="Pass --group_column shop"):
        loaded(rows, window=3, time_column="day")
    hours = pd.concat([daily().assign(hour=hour) for hour in range(4)]).sort_values(["day", "hour"])
    assert len(loaded(hours, window=3, time_column="day").plan.rows) == 478


def test_a_stray_time_is_refused_by_its_line(forecaster):
    rows = planted(60)
    rows.loc[7, "at"] = "1970-01-01 00:00:00"
    words = "rows.csv, line 9: the column 'at' holds '1970-01-01 00:00:00'"
    with pytest.raises(InputError, match=words):
        loaded(saved(rows, "rows.csv"), window=3, name="linearclassifier", **ORDERED)
    with pytest.raises(InputError, match=words):
        load(forecaster).predict("rows.csv")


def test_predict_keeps_the_series_and_the_time_and_tells_of_gaps(fit, command):
    frame = pd.concat([daily().assign(shop=name) for name in ("a", "007")])
    flags = {"time_column": "day", "group_column": "shop"}
    assert "predict --keep_columns shop day" in notices_of(frame, **flags)
    job = fit(frame, name="linearregressor", train_steps=5, window=3, horizon=1, **flags).runnable()
    later = frame.drop(5)[::-1]
    ran = command("predict", job, saved(later, "rows.csv"), "--keep_columns", "shop", "day")
    cells = [line.split(",")[:3] for line in ran.out.splitlines()]
    assert cells[0] == ["shop", "day", "prediction"] and "2 gap(s)" in ran.err
    assert [own[:2] for own in cells[1:]] == later[["shop", "day"]].to_numpy().tolist()
    assert "no column 'dya'" in command("predict", job, "rows.csv", "--keep_columns=dya").err
