"""Copies of a row are told from rows that are equal by chance, and from rows that were learned."""

import numpy as np
import pandas as pd
import pytest

from input_pipeline.learned_rows import RowCounter
from input_pipeline.splits.copies import find_repeats
from tests.support import line, loaded, saved, signs
from trainer.fitting.scores import scores_of


def coin_flips(rows=300, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 4)).round(4)).add_prefix("x")
    return frame.assign(y=random.choice(["heads", "tails"], rows))


def few_cases(rows, seed=0, noise=0.0):
    """Three columns of a few values each, so that equal rows are natural."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.integers(5, size=(rows, 3))).add_prefix("x")
    is_odd = (frame.sum(axis=1) % 2 == 1) ^ (random.random(rows) < noise)
    return frame.assign(y=np.where(is_odd, "odd", "even"))


def rows_on_both_sides(plan):
    """How many validation rows have an equal among the rows that their fold trains on."""
    prints = plan.rows.fingerprints
    return sum(np.isin(prints[fold.validation], prints[fold.train]).sum() for fold in plan.folds)


@pytest.mark.parametrize("name", ["auto", "dnnclassifier"])
@pytest.mark.parametrize("copied", [slice(None), slice(100)], ids=["all", "many"])
def test_the_copies_of_a_row_stay_in_one_fold(name, copied):
    frame = coin_flips()
    thrice = pd.concat([frame, frame[copied], frame[copied]]).sample(frac=1, random_state=0)
    assert rows_on_both_sides(loaded(thrice, name=name).plan) == 0


@pytest.mark.parametrize("counts", [np.arange(300) % 12 + 1, 25], ids=["uneven", "many"])
def test_the_copies_that_a_join_makes_stay_in_one_fold(counts):
    frame = coin_flips()
    joined = frame.loc[frame.index.repeat(counts)]
    assert rows_on_both_sides(loaded(joined).plan) == 0


def test_an_oversampled_class_stays_in_one_fold():
    frame = coin_flips().assign(y=np.where(np.arange(300) < 30, "rare", "usual"))
    assert rows_on_both_sides(loaded(pd.concat([frame, frame[:30]])).plan) == 0


@pytest.mark.slow
def test_occasional_repeats_are_learned_but_count_in_no_score(fit):
    frame = coin_flips(400)
    fitted = fit(pd.concat([frame, frame[:90]]), max_trials=3)
    assert fitted.outcome.validation["auc"] > 0.65  # New rows may repeat old ones too.
    scores = scores_of(fitted.outcome, fitted.data)
    assert scores["eval"]["rows"] == scores["baselines"]["constant"]["eval"]["rows"] == 310
    assert scores["eval"]["auc"] == pytest.approx(0.5, abs=0.1)


def test_the_copies_of_rates_stay_in_one_fold():
    frame = line().assign(y=lambda x: x.y.abs().round(), years=2)
    plan = loaded(pd.concat([frame, frame]), exposure_column="years").plan
    assert rows_on_both_sides(plan) == 0


@pytest.mark.parametrize(("rows", "noise"), [(300, 0), (3000, 0), (300, 0.2)])
def test_rows_that_are_equal_by_chance_are_split_like_any(rows, noise):
    plan = loaded(few_cases(rows, noise=noise)).plan
    assert rows_on_both_sides(plan) > 0.5 * len(plan.validation)


def test_rounded_amounts_of_a_few_kinds_of_row_are_equal_by_chance():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"plan": random.integers(1, 7, 1500)})
    rows = loaded(frame.assign(y=random.exponential(10 * frame.plan).round(1))).plan.rows
    assert find_repeats(rows) == (None, None)


def test_a_common_case_among_measurements_is_split_like_any_row():
    frame = line()[["a", "y"]]
    frame.loc[:49], frame.loc[50:99] = (np.nan, 40), (0, -10)
    assert rows_on_both_sides(loaded(frame).plan) == 100


@pytest.mark.slow
def test_copied_coin_flips_cannot_be_predicted(fit):
    outcome = fit(pd.concat([coin_flips()] * 3), max_trials=3).outcome
    assert outcome.validation["auc"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("flag", ["eval_csv_path", "test_csv_path"])
def test_held_out_rows_that_were_drawn_from_the_training_file_are_not_learned(flag):
    from trainer.job.options import TrainOptions
    from trainer.loading.data import load_data
    from utils.stopwatch import Stopwatch

    frame = signs()
    drawn = saved(frame.sample(60, random_state=0), "drawn.csv")
    options = TrainOptions.parse({"target_var": "y", flag: drawn})
    source = drawn if flag == "eval_csv_path" else None
    data = load_data(options, saved(frame, "all.csv"), source, Stopwatch())
    assert len(data.plan.training) == 240
    held_out = data.plan.validation if source else next(iter(data.test))
    assert not np.isin(held_out.fingerprints, data.plan.rows.fingerprints[data.plan.training]).any()


def test_test_rows_that_repeat_naturally_cost_no_training_row():
    data = loaded(few_cases(1000), test_csv_path=saved(few_cases(200, seed=1), "test.csv"))
    assert len(data.plan.training) == 1000


@pytest.mark.parametrize("count", [200, 20_000, 600_000])
def test_the_sketch_measures_the_share_of_learned_rows(count):
    learned, new = np.random.default_rng(0).integers(2**64, size=(2, count), dtype=np.uint64)
    counter = RowCounter()
    for block in np.array_split(learned, 7):
        counter.add(block)
    sketch = counter.sketch(has_copies=False)
    assert len(sketch.bits) < 100_000
    assert sketch.learned_share(sketch.matches(new)) is None
    assert sketch.learned_share(sketch.matches(learned)) == pytest.approx(1)
    mixed = np.r_[learned[: count // 4], new[count // 4 :]]
    assert sketch.learned_share(sketch.matches(mixed)) == pytest.approx(0.25, abs=0.04)
