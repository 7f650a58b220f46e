"""The requests to Vertex AI, as its REST API spells them."""

from typing import Any

from trainer.vertex.options import DeployOptions, JobOptions, Machines

Json = dict[str, Any]  # An object of the REST API.
Request = Json

_MODULE = "trainer.task"


def job(
    options: JobOptions, arguments: list[str], package: str | None, study: Json | None
) -> Request:
    """A tuning job if there is a `study`, else a custom job."""
    program: Json = {
        "containerSpec": {
            "imageUri": options.image,
            "command": ["python", "-m", _MODULE],
            "args": arguments,
        }
    }
    if package:
        program = {
            "pythonPackageSpec": {
                "executorImageUri": options.image,
                "packageUris": [package],
                "pythonModule": _MODULE,
                "args": arguments,
            }
        }
    counts = [count for count in (1, options.replicas - 1) if count]  # The first is the chief's.
    spec = {
        "workerPoolSpecs": [
            {"machineSpec": _machine(options), "replicaCount": count, **program} for count in counts
        ],
        "baseOutputDirectory": {"outputUriPrefix": options.folder},
        "scheduling": {
            "restartJobOnWorkerRestart": options.replicas > 1,
            "strategy": "SPOT" if options.spot else "STANDARD",
        },
        **_account(options),
    }
    named = {"displayName": options.display_name}
    if study is None:
        return {"parent": options.parent, "customJob": named | {"jobSpec": spec}}
    tuning = {
        "studySpec": study,
        "maxTrialCount": options.trials,
        "parallelTrialCount": min(options.parallel_trials, options.trials),
        "trialJobSpec": spec,
    }
    return {"parent": options.parent, "hyperparameterTuningJob": named | tuning}


def model_upload(options: DeployOptions, artifacts: str) -> Request:
    container = {
        "imageUri": options.image,
        "command": ["tabkiln", "serve"],
        "ports": [{"containerPort": 8080}],
        "predictRoute": "/predict",
        "healthRoute": "/health",
    }
    model = {
        "displayName": options.display_name,
        "artifactUri": artifacts,
        "containerSpec": container,
    }
    return {"parent": options.parent, "model": model}


def endpoint_creation(options: DeployOptions) -> Request:
    return {"parent": options.parent, "endpoint": {"displayName": options.display_name}}


def deployment(options: DeployOptions, model: str, endpoint: str) -> Request:
    resources = {
        "machineSpec": _machine(options),
        "minReplicaCount": options.replicas,
        "maxReplicaCount": options.max_replicas or options.replicas,
        "spot": options.spot,
    }
    deployed = {"model": model, "displayName": options.display_name, **_account(options)}
    return {
        "endpoint": endpoint,
        "deployedModel": deployed | {"dedicatedResources": resources},
        "trafficSplit": {"0": 100},  # "0" stands for the model that is being deployed.
    }


def _machine(options: Machines) -> Json:
    machine: Json = {"machineType": options.machine_type}
    if options.accelerator_type:
        machine["acceleratorType"] = options.accelerator_type
        machine["acceleratorCount"] = options.accelerator_count or 1
    return machine


def _account(options: Machines) -> dict[str, str]:
    return {"serviceAccount": options.service_account} if options.service_account else {}
