"""`vertex deploy`, `undeploy` and `batch`, through Google's SDK, against local stand-ins."""

import json
from pathlib import Path

import pytest

from tabkiln import load
from tests.support import saved, signs
from tests.trainer.vertex_server import PARENT, SUCCEEDED
from trainer.export.opening import open_export
from trainer.serving.requests import RequestDecoder
from trainer.vertex.deployment import rescaled_traffic
from utils import storage

WHERE = ["--project", "p1", "--region", "europe-west4"]
CLOUD = [*WHERE, "--bucket", "kiln", "--image", "kiln:1"]
KEY = f"{PARENT}/keyRings/r/cryptoKeys/k"


@pytest.fixture(scope="module")
def model(fit):
    return fit(signs(), max_trials=1).runnable()


def test_deploy(vertex, bucket, command, model):
    flags = ["vertex", "deploy", model, *CLOUD, *vertex.flags]
    assert list(json.loads(command(*flags, "--dry_run").out)) == [
        "uploadModel", "createEndpoint", "deployModel",
    ]  # fmt: skip
    assert "Check the name" in command(*flags, "--endpoint=9").err
    assert "the other 90%" in command(*flags, "--endpoint=8", "--traffic_percent=10").err
    assert (vertex.posted, storage.children(bucket)) == ({}, [])

    vertex.outages = [502, 504, None]
    ran = command(*flags, "--max_replicas=3")
    assert ran.out == f"model: {PARENT}/models/7\nendpoint: {PARENT}/endpoints/8\n", ran.err
    assert "notice" not in ran.err
    uploaded = vertex.posted["models:upload"]["model"]["artifactUri"]
    assert load(uploaded).predict(signs()).equals(load(model).predict(signs()))
    deployed = vertex.posted["endpoints/8:deployModel"]["deployedModel"]
    assert deployed["model"] == f"{PARENT}/models/7"
    assert deployed["dedicatedResources"]["maxReplicaCount"] == 3

    vertex.posted.clear()
    vertex.failures["endpoints/8:deployModel"] = {"code": 9, "message": "It never became ready."}
    ran = command("vertex", "deploy", uploaded, *WHERE, *vertex.flags, "--image=i", "--endpoint=8")
    assert list(vertex.posted) == ["models:upload", "endpoints/8:deployModel"]
    assert (ran.status, "never became ready" in ran.err, "models/7" in ran.out) == (2, True, True)


def test_another_region_is_named_before_any_upload(vertex, emulator, command, model):
    emulator.buckets["kiln"]["location"] = "EU"
    image = "--image=us-central1-docker.pkg.dev/p1/images/kiln"
    before, _, _ = command("vertex", "deploy", model, *CLOUD, *vertex.flags, image).err.partition(
        "uploading"
    )
    assert "the image lies in us-central1" in before and "the bucket lies in eu," in before


def test_a_new_version_gets_a_share_and_gives_it_back(vertex, command, model):
    def traffic():
        split = vertex.endpoint["trafficSplit"]
        return [split.get(each["id"], 0) for each in vertex.endpoint["deployedModels"]]

    deploy = ["vertex", "deploy", model, *CLOUD, *vertex.flags]
    undeploy = ["vertex", "undeploy", f"{PARENT}/endpoints/8", *vertex.flags]
    later = ["--endpoint=8", "--parent_model=7", "--version_aliases", "candidate"]
    command(*deploy)
    assert f"{PARENT}/models/7@2\n" in command(*deploy, *later, "--traffic_percent=25").out
    assert vertex.posted["models:upload"]["parentModel"] == f"{PARENT}/models/7"
    assert vertex.posted["models:upload"]["model"]["versionAliases"] == ["candidate"]
    command(*deploy, *later, "--traffic_percent=20")
    assert traffic() == [60, 20, 20]

    for vague in ([], ["7"], ["7@9"]):
        assert "models/7@2  20%" in command(*undeploy, *vague).err
    assert f"75% of the traffic: {PARENT}/models/7@1" in command(*undeploy, "7@3").out
    command("vertex", "deploy", "7@3", *WHERE, *vertex.flags, "--endpoint=8")
    assert (traffic(), len(vertex.versions)) == ([0, 0, 100], 3)
    command(*undeploy, "projects/123/locations/europe-west4/models/7@3")
    assert traffic() == [0, 100]
    assert [command(*undeploy, *x).status for x in (["7@2"], [], [])] == [0, 0, 2]


def test_shares_are_whole_and_add_up():
    assert rescaled_traffic({"a": 1, "b": 1, "c": 1, "idle": 0}, 100) == {"a": 33, "b": 34, "c": 33}


def test_a_batch_job_gets_its_rows_by_name(vertex, bucket, command, model):
    rows = signs(50).assign(customer=[f"c{n}" for n in range(50)])
    rows.loc[0, "a"] = None
    rows[["customer", "b", "a"]].to_csv("rows.csv", index=False, sep=";", decimal=",")
    written = {"gcsOutputDirectory": f"{bucket}/out"}
    vertex.changes = [{"state": SUCCEEDED, "outputInfo": written}]
    flags = [*vertex.flags, "--keep_columns=customer", "--wait"]
    ran = command("vertex", "batch", model, "rows.csv", *CLOUD, *flags)
    assert (ran.status, f"output: {bucket}/out" in ran.out) == (0, True), ran.err

    job = vertex.posted["batchPredictionJobs"]
    (uri,) = job["inputConfig"]["gcsSource"]["uris"]
    instances = [json.loads(line) for line in storage.read_text(uri).splitlines()]
    assert instances[0] == {"customer": "c0", "a": None, "b": rows.b[0]}
    export = open_export(model)
    inputs = (
        RequestDecoder(export.schema).from_json(json.dumps({"instances": instances}), 50).inputs
    )
    expected = load(model).predict(rows).probability_yes
    assert export.estimates(inputs)[:, 1] == pytest.approx(expected)

    vertex.changes = [{"state": SUCCEEDED, "completionStats": {"failedCount": 2}}]
    ran = command("vertex", "batch", "7", "rows.csv", *WHERE, "--bucket=kiln", *flags)
    assert (ran.status, "2 row(s) got no prediction" in ran.err) == (1, True)
    assert "SUCCEEDED" in command("vertex", "status", "42", *WHERE, *vertex.flags).out


def test_a_batch_without_a_column_uploads_nothing(vertex, bucket, command, model):
    Path("empty.csv").write_text("a,b\n")
    for path, message in [(saved(signs()[["a"]], "a.csv"), "no column 'b'"), ("empty.csv", "rows")]:
        ran = command("vertex", "batch", model, path, *CLOUD, *vertex.flags)
        assert (ran.status, message in ran.err) == (2, True)
    assert (vertex.posted, storage.children(bucket)) == ({}, [])


def test_bigquery_and_json_lines_stay_where_they_are(vertex, command):
    vertex.versions = [{}]
    flags = ["vertex", "batch", "7", *WHERE, *vertex.flags]
    assert command(*flags, "bq://p1.sales.new").status == 0
    job = vertex.posted["batchPredictionJobs"]
    assert job["instanceConfig"] == {"instanceType": "object"}
    assert job["outputConfig"]["bigqueryDestination"] == {"outputUri": "bq://p1.sales"}
    assert command(*flags, "gs://kiln/*.jsonl", "--bucket=kiln").status == 0
    source = vertex.posted["batchPredictionJobs"]["inputConfig"]["gcsSource"]
    assert source == {"uris": ["gs://kiln/*.jsonl"]}


def test_a_model_keeps_its_files_if_only_the_waiting_is_refused(vertex, bucket, command, model):
    vertex.refusals["operations/1"] = 403
    ran = command("vertex", "deploy", model, *CLOUD, *vertex.flags)
    assert (ran.status, "operations/1: it may still succeed" in ran.err) == (1, True)
    assert load(vertex.versions[0]["artifactUri"]).evaluate(signs())["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("batch 7 bq://p1.sales.new --max_replicas=3", "does not scale"),
        ("batch 7 bq://p1.sales.new --na_values=-999", "--na_values cannot apply"),
        ("deploy 7 --endpoint=8 --labels team=risk", "--labels applies only to what is created"),
        (f"deploy 7 --endpoint=8 --encryption_key={KEY}", "--encryption_key applies only"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(command, words, cause):
    ran = command("vertex", *words.split(), *WHERE, "--dry_run")
    assert (ran.status, cause in ran.err) == (2, True)


def test_a_key_must_be_the_existing_endpoints_own(vertex, bucket, command, model):
    flags = ["vertex", "deploy", model, *CLOUD, *vertex.flags, "--endpoint=8"]
    flags += [f"--encryption_key={KEY}", "--labels", "team=risk"]
    assert "was created with no key of yours" in command(*flags).err
    assert (vertex.posted, storage.children(bucket)) == ({}, [])

    vertex.endpoint["encryptionSpec"] = {"kmsKeyName": KEY}
    assert command(*flags).status == 0
    uploaded = vertex.posted["models:upload"]["model"]
    assert (uploaded["encryptionSpec"], uploaded["labels"]) == (
        {"kmsKeyName": KEY},
        {"team": "risk"},
    )
