"""`tabkiln vertex`, through Google's SDK, against local stand-ins."""

import json
import os
import shutil
import tarfile
from functools import partial
from pathlib import Path

import pytest
from google.cloud.aiplatform_v1 import CreateCustomJobRequest

from tests.forked import Forked
from tests.shortcuts import take_all_but
from tests.support import ROOT, built_sdist, free_ports, saved, server, signs
from tests.trainer.vertex_server import FAILED, PARENT, RUNNING, SUCCEEDED
from trainer.vertex import service as vertex_service
from utils import storage

WHERE = ["--project", "p1", "--region", "europe-west4"]
CLOUD = [*WHERE, "--bucket", "kiln", "--image", "kiln:1"]
TRAINING = ["--train_csv_path", "gs://kiln/rows.csv", "--target_var", "y", "--name=dnnclassifier"]
NETWORK, KEY = "projects/1/global/networks/n", f"{PARENT}/keyRings/r/cryptoKeys/k"
PREBUILT = "europe-docker.pkg.dev/vertex-ai/training/tf-cpu.2-17.py310:latest"


@pytest.mark.slow
def test_from_submit_to_an_answer(vertex, bucket, command):
    Path("data").mkdir()
    for seed, name in enumerate(["one part.csv", "two.csv"]):
        signs(seed=seed).to_csv(f"data/{name}", index=False, header=False)
    Path("names.txt").write_text("a\nb\ny\n")
    Path("job.yaml").write_text("column_names: names.txt\ntrain_steps: 300\ntarget_var: b\n")
    shutil.copy(ROOT / "examples/custom_model.py", "mine.py")
    training = ["--train_csv_path", "data", "--config", "job.yaml", "--name", "mine.py:build"]
    training += ["--target_var", "y", "--na_values", "-1", "no value", "--eval_times", "3"]
    ran = command("vertex", "submit", *CLOUD, *vertex.flags, "--", *training)
    assert f"job: {PARENT}/customJobs/42\nstate: PENDING" in ran.out

    spec = vertex.posted["customJobs"]["jobSpec"]
    container = spec["workerPoolSpecs"][0]["containerSpec"]
    base = spec["baseOutputDirectory"]["outputUriPrefix"]
    machine = Path("machine").absolute()
    machine.mkdir()
    variables = {
        "AIP_MODEL_DIR": f"{base}/model/",
        "AIP_CHECKPOINT_DIR": f"{base}/checkpoints/",
        "AIP_TENSORBOARD_LOG_DIR": f"{base}/logs/",
        "CLOUD_ML_HP_METRIC_FILE": os.path.abspath("tuning/metrics"),
    }
    _, option, module, *arguments = *container["command"], *container["args"]
    assert option == "-m"
    quick = partial(take_all_but, {"saved_model"})
    with Forked(
        *arguments, module=module, folder=machine, variables=variables, before=quick
    ) as run:
        status, output = run.finish()
    assert status == 0, output
    logged = [json.loads(line) for line in output.splitlines()]
    assert {"severity": "INFO", "message": "read 600 rows, with 2 columns to learn from"} in logged
    assert list(machine.iterdir()) == []
    assert storage.children(f"{base}/checkpoints") == ["step-000000300.npz"]
    assert json.loads(storage.read_text(f"{base}/config.json"))["na_values"] == ["-1", "no value"]

    reports = [json.loads(line) for line in Path("tuning/metrics").read_text().splitlines()]
    steps = [each["global_step"] for each in reports if "auc" in each]
    assert steps == ["100", "200", "300", "301"]
    exported = json.loads(storage.read_text(f"{base}/model/assets.extra/model.json"))
    assert float(reports[-1]["log_loss"]) == exported["metrics"]["eval"]["log_loss"]

    route = "/v1/endpoints/8/deployedModels/9"
    with server(
        AIP_STORAGE_URI=f"{base}/model",
        AIP_HEALTH_ROUTE=route,
        AIP_PREDICT_ROUTE=f"{route}:predict",
    ) as client:
        assert client.get(route).status_code == 200
        body = {"instances": [{"a": 2, "b": -1}, [-2, 1]], "parameters": {}}
        answers = client.post(f"{route}:predict", json=body).json()["predictions"]
    assert [answer["classes"] for answer in answers] == ["yes", "no"]


def test_a_dry_run_prints_the_request_and_touches_nothing(command):
    machines = ["--replicas=3", "--spot", "--accelerator_type=nvidia-tesla-t4"]
    machines += ["--machine_type=n1-highmem-8", "--service_account=a@b", "--display_name=My run"]
    machines += ["--labels", "team=risk", "stage=", "--timeout=3600", f"--network={NETWORK}"]
    machines += [f"--encryption_key={KEY}"]
    local = ["--eval_csv_path", saved(signs(), "eval.csv"), "--dry_run"]
    ran = command("vertex", "submit", *CLOUD, *machines, *TRAINING, *local)
    request = json.loads(ran.out)
    spec = request["customJob"]["jobSpec"]
    assert (request["parent"], request["customJob"]["displayName"]) == (PARENT, "My run")
    assert [pool["replicaCount"] for pool in spec["workerPoolSpecs"]] == [1, 2]
    assert spec["workerPoolSpecs"][1]["machineSpec"] == {
        "machineType": "n1-highmem-8",
        "acceleratorType": "NVIDIA_TESLA_T4",
        "acceleratorCount": 1,
    }
    assert spec["scheduling"] == {
        "restartJobOnWorkerRestart": True,
        "strategy": "SPOT",
        "timeout": "3600s",
    }
    assert (spec["serviceAccount"], spec["network"]) == ("a@b", NETWORK)
    assert request["customJob"]["labels"] == {"team": "risk", "stage": ""}
    assert request["customJob"]["encryptionSpec"] == {"kmsKeyName": KEY}
    CreateCustomJobRequest.from_json(ran.out)  # It refuses a field that the API lacks.
    assert "would upload gs://kiln/My-run-" in ran.err


def test_several_gpus_are_mirrored_and_idle_replicas_get_a_notice(command):
    flags = ["vertex", "submit", *CLOUD, *TRAINING, "--dry_run"]
    gpus = ["--accelerator_type=NVIDIA_L4", "--accelerator_count=2"]
    assert "--distribute_strategy=mirrored" in command(*flags, *gpus).out
    assert "would be idle" in command(*flags, "--distribute_strategy=mirrored", "--replicas=2").err
    assert not command(*flags, "--name=auto", "--replicas=2").err


def test_a_package_job_uploads_the_sdist(vertex, bucket, command):
    command("vertex", "submit", *CLOUD, *vertex.flags, *TRAINING, "--package", built_sdist())
    spec = vertex.posted["customJobs"]["jobSpec"]["workerPoolSpecs"][0]["pythonPackageSpec"]
    assert (spec["executorImageUri"], spec["pythonModule"]) == ("kiln:1", "trainer.task")
    with storage.open_binary(spec["packageUris"][0]) as file, tarfile.open(fileobj=file) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert {"trainer/task.py", "trainer/serving/app.py", "README.md"} <= names


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--learning_rate=fast"], "--learning_rate cannot be 'fast'"),
        (["--train_csv_path", "rows.csv", "--target_var=yy"], "has no column 'yy'"),
        (["--eval_csv_path=absent.csv"], "absent.csv: no such file"),
        (["--name=absent.py:build"], "absent.py: no such file"),
        (["--job-dir=job"], "would vanish"),
        (["--accelerator_type=NVIDIA_TESLA_T5"], "Did you mean 'NVIDIA_TESLA_T4'"),
        (["--accelerator_count=2"], "needs an --accelerator_type"),
        (["--region=evil.example/"], "like us-central1"),
        (["--api_endpoint=http://example.com:80"], "like https://HOST"),
        (["--labels", "Team=risk"], "in lower case"),
        (["--labels", "version=1.2"], "in lower case"),
        (["--network=default"], "like projects/NUMBER"),
        (["--package=rows.csv", f"--image={PREBUILT}"], "Python 3.10 at most"),
        (["--image=None"], "--image is required"),
        (["--bucket=None"], "--bucket is required"),
    ],
)
def test_faults_are_found_before_any_request(vertex, command, flags, message):
    saved(signs(), "rows.csv")
    ran = command("vertex", "submit", *CLOUD, *vertex.flags, *TRAINING, *flags)
    assert (ran.status, vertex.posted) == (2, {})
    assert message in ran.err


@pytest.mark.parametrize(
    ("refusal", "status", "message"),
    [(400, 2, "Check the flags"), (403, 2, "your roles"), (429, 2, "quota"), (500, 1, "failed")],
)
def test_a_refusal_is_one_message(vertex, bucket, command, refusal, status, message):
    vertex.refusals["customJobs"] = refusal
    local = ["--eval_csv_path", saved(signs(), "eval.csv")]
    ran = command("vertex", "submit", *CLOUD, *vertex.flags, *TRAINING, *local)
    assert ran.status == status
    assert "No customJobs for you" in ran.err and message in ran.err
    # After a 500 the job may exist, and then it needs its files.
    assert bool(storage.children(bucket)) == (status == 1)


def test_no_answer_is_one_message(command):
    address = f"http://127.0.0.1:{free_ports(1)[0]}"
    ran = command("vertex", "submit", *CLOUD, "--api_endpoint", address, *TRAINING)
    assert (ran.status, ran.err.count("\n")) == (1, 1)
    assert f"{address}: no answer came" in ran.err


@pytest.mark.parametrize(
    ("ending", "status", "line"),
    [
        ({"state": SUCCEEDED}, 0, "/model\n"),
        ({"state": FAILED, "error": {"message": "Out of memory"}}, 1, "error: Out of memory"),
    ],
)
def test_waiting_ends_as_the_job_does(vertex, command, ending, status, line):
    vertex.changes, vertex.outages = [{"state": RUNNING}, ending], [502, 200, 504, None]
    ran = command("vertex", "submit", *CLOUD, *vertex.flags, *TRAINING, "--wait")
    assert ran.status == status
    assert "state: RUNNING" in ran.err and line in ran.out


def test_a_patient_look_at_a_bare_id_waits_out_an_outage(vertex, monkeypatch):
    service = vertex_service.Service(PARENT, vertex.flags[1])
    vertex.jobs["customJobs/42"] = {"name": f"{PARENT}/customJobs/42"}
    waits, retry = [], vertex_service._retry
    monkeypatch.setattr(
        vertex_service, "_retry", lambda seconds: waits.append(seconds) or retry(seconds)
    )
    vertex.outages = [502, 504]
    assert service.job("42", patient=True)["name"] == f"{PARENT}/customJobs/42"
    assert waits == [vertex_service._OUTAGE_SECONDS]


def test_tune_status_and_cancel(vertex, command):
    space = [
        "learning_rate=1e-4:0.1:log",
        "num_layers=1:3",
        "hidden_units=64,16",
        "deep_opt=adam,ftrl",
    ]
    flags = [*CLOUD, *vertex.flags, *TRAINING, "--metric=auc", "--trials=6", "--parallel_trials=3"]
    assert command("vertex", "tune", *flags, "--search_space", *space).status == 0
    job = vertex.posted["hyperparameterTuningJobs"]
    assert (job["maxTrialCount"], job["parallelTrialCount"]) == (6, 3)
    assert job["studySpec"]["metrics"] == [{"metricId": "auc", "goal": 1}]
    assert [{**each, "parameterId": None} for each in job["studySpec"]["parameters"]] == [
        {
            "parameterId": None,
            "doubleValueSpec": {"minValue": 1e-4, "maxValue": 0.1},
            "scaleType": 2,
        },
        {
            "parameterId": None,
            "integerValueSpec": {"minValue": "1", "maxValue": "3"},
            "scaleType": 1,
        },
        {"parameterId": None, "discreteValueSpec": {"values": [16, 64]}},
        {"parameterId": None, "categoricalValueSpec": {"values": ["adam", "ftrl"]}},
    ]

    trials = [
        {
            "id": str(number),
            "parameters": [{"parameterId": "num_layers", "value": number}],
            "finalMeasurement": {"metrics": [{"metricId": "auc", "value": auc}]},
        }
        for number, auc in [(1, 0.7), (2, 0.9), (3, 0.8)]
    ]
    vertex.changes = [{"state": RUNNING, "trials": [*trials, {"id": "4"}]}]
    facts = json.loads(command("vertex", "status", "42", *WHERE, *vertex.flags, "--json").out)
    assert (facts["state"], facts["auc"], facts["--num_layers"]) == ("RUNNING", 0.9, 2)
    assert facts["model"] == f"{facts['output']}/2/model"

    assert command("vertex", "cancel", facts["job"], *vertex.flags).status == 0
    assert "hyperparameterTuningJobs/42:cancel" in vertex.posted
    vertex.refusals["hyperparameterTuningJobs/42:cancel"] = 400
    assert command("vertex", "cancel", facts["job"], *vertex.flags).status == 2
    vertex.refusals["hyperparameterTuningJobs"] = 429
    assert "quota" in command("vertex", "tune", *flags, "--search_space", *space).err
    assert "Check the name" in command("vertex", "status", "43", *WHERE, *vertex.flags).err


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("learnin_rate=1:2", "Did you mean 'learning_rate'"),
        ("dropout=0:1", "--dropout cannot be '1'"),
        ("dropout=0:0.5:log", "above 0"),
        ("degree=1:3", "no effect"),
        ("l2=0.1", "cannot read"),
        ("name=dnnclassifier,linearclassifier", "nowhere else"),
    ],
)
def test_a_bad_search_space_is_named(command, space, message):
    ran = command("vertex", "tune", *CLOUD, *TRAINING, "--dry_run", "--search_space", space)
    assert ran.status == 2
    assert message in ran.err


def test_models_can_be_searched_with_flags_that_only_some_have(command):
    flags = ["vertex", "tune", *CLOUD, *TRAINING[:-1], "--dry_run", "--search_space"]
    space = ["name=linearclassifier,dnnclassifier", "dropout=0:0.5", "class_balance=none,adjust"]
    assert command(*flags, *space).out.count("parameterId") == 3
    assert "cannot upload" in command(*flags, "name=own.py:build,dnnclassifier").err
    Path("own.py").write_text("def build(features, units): ...")
    submit = ["vertex", "submit", *CLOUD, *TRAINING[:-1], "--dry_run", "--name=own.py:make"]
    assert "no function 'make'" in command(*submit).err


def test_no_flag_makes_a_job_lose_its_work(command):
    submit = ["vertex", "submit", *CLOUD, *TRAINING, "--dry_run"]
    assert "--overwrite=False" in command(*submit, "--overwrite").out
    ran = command(*submit, "--name=auto", "--time_limit=600", "--timeout=600")
    assert (ran.status, "Raise --timeout" in ran.err) == (2, True)
