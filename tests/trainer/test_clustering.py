"""`--num_clusters auto` in whole jobs, and what the report says of each cluster."""

import html
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from input_pipeline.column import Column
from models.heads.clustering.distinctions import distinctions
from tabkiln import Estimator
from tests.support import saved, stored
from trainer.job.options import TrainOptions
from trainer.vertex.study import study_spec
from utils.errors import InputError

MARKUP = "<script>alert(1)</script>"


def customers():
    """Three groups: the young, the old, and big spenders on a plan of their own."""
    random, group = np.random.default_rng(0), np.arange(240) % 3
    return pd.DataFrame(
        {
            "age": random.normal(np.array([20, 70, 45])[group]),
            "<i>spend": random.normal(np.array([10, 10, 40])[group]),
            "plan": np.array(["basic", "basic", MARKUP])[group],
            "colour": random.choice(["red", "green"], len(group)),
        }
    )


def test_auto_is_said_reported_and_kept_by_a_resumed_job(command):
    Path("job.yaml").write_text("name: kmeanscluster\nnum_clusters: auto\njob_dir: job\n")
    flags = ["train", "--config=job.yaml", "--train_csv_path", saved(customers(), "rows.csv")]
    ran = command(*flags, "--train_steps=20")
    assert "auto chose 3 of 2 to 30" in ran.err and "no real clusters" not in ran.err
    training = stored("job/metrics.json")["training"]
    silhouettes = training["num_clusters_choice"]["silhouettes"]
    assert (training["num_clusters"], max(silhouettes, key=silhouettes.get)) == (3, "3")

    page = Path("job/report.html").read_text()
    assert re.search(r"<h1>\s*3 clusters\s*</h1>", page)
    assert "<script" not in page and "<i>" not in page
    table = re.search(r'id="distinctions">(.*?)</table>', page, re.DOTALL)[1]
    text = " ".join(html.unescape(re.sub("<.*?>", "", table)).split())
    assert "age is low (" in text and "age is high (" in text and "<i>spend is high (" in text
    assert f"plan is mostly “{MARKUP}” (100%, against " in text and "colour" not in text

    choice = stored("job/cluster_count.json")
    choice["choice"]["rows"] = 777  # To tell the stored choice from a new one.
    Path("job/cluster_count.json").write_text(json.dumps(choice))
    ran = command(*flags, "--train_steps=30")
    assert "resumed from step 20" in ran.err and re.search("chose 3 .* on 777 rows", ran.err)


def test_an_overwritten_job_chooses_anew_and_says_if_it_finds_nothing():
    flags = {"name": "kmeanscluster", "num_clusters": "auto", "job_dir": "job", "train_steps": 5}
    Estimator(**flags).train(customers()[:60])
    assert stored("job/metrics.json")["training"]["num_clusters_choice"]["real_clusters"]
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 3)), columns=list("abc"))
    Estimator(**flags, overwrite=True).train(noise)
    assert not stored("job/metrics.json")["training"]["num_clusters_choice"]["real_clusters"]
    assert "the rows show no real clusters" in Path("job/report.html").read_text()


def test_the_option_is_a_number_or_auto():
    def parsed(value):
        return TrainOptions.parse({"name": "kmeanscluster", "num_clusters": value}).num_clusters

    assert [parsed(each) for each in (None, "3", np.int64(4), "AUTO")] == [8, 3, 4, "auto"]
    for bad in (0, "2.5", "many"):
        with pytest.raises(InputError, match="a whole number of at least 1, or auto"):
            parsed(bad)


def test_tuning_takes_auto_in_a_list_but_not_in_a_range():
    def parameter(values):
        return study_spec([f"num_clusters={values}"], {"name": "kmeanscluster"})["parameters"][0]

    assert parameter("2:9")["integerValueSpec"] == {"minValue": 2, "maxValue": 9}
    assert parameter("auto,4")["categoricalValueSpec"] == {"values": ["auto", "4"]}
    with pytest.raises(InputError, match="a range needs two rising numbers"):
        parameter("2:auto")


def test_distinctions_are_weighted_and_cover_dates_and_gaps():
    clusters = np.repeat([0, 1], 20)
    columns = [
        (Column(name="size", kind="numeric"), np.repeat([0.0, 4, 10, 10], 10)),
        (Column(name="seen", kind="datetime"), np.repeat([0.0, 10 * 86_400], 20)),
        (Column(name="age", kind="numeric"), np.repeat([np.nan, 30], 20)),
        (Column(name="noise", kind="numeric"), np.arange(40.0) % 2),
    ]
    found = distinctions(columns, clusters, np.repeat([3.0, 1, 2, 2], 10))
    assert {(x.column, x.words, x.inside, x.overall) for x in found[0]} == {
        ("size", "low", 1, 5.5),
        ("seen", "early", "1970-01-01", "1970-01-06"),
        ("age", "mostly missing", "100%", "50%"),
    }
    assert [(x.column, x.words) for x in found[1]] == [("seen", "late"), ("size", "high")]


@pytest.mark.parametrize(("count", "clusters"), [(300, 3), (10, 6)], ids=["outliers", "few rows"])
def test_no_exported_centre_is_a_single_row(fit, count, clusters):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(count, 2)), columns=["a", "b"])
    rows.iloc[:2] = [[731.4, 0.3], [0.2, -512.7]]
    validation = rows[2:] + 0.1
    flags = {"name": "kmeanscluster", "num_clusters": clusters, "train_steps": 300}
    fitted = fit(rows, validation, target_var=None, **flags)
    distances = fitted.predict(rows)
    assert distances.shape == (count, clusters) and distances.min() > 1e-4
    if count > 100:
        assert np.bincount(distances.argmin(axis=1), minlength=clusters).min() > 1
    served = fitted.predict(validation)
    np.testing.assert_allclose(fitted.outcome.answers["all_distances"], served, atol=1e-5)
