"""The requests to Vertex AI, as its REST API spells them."""

from typing import Any

from input_pipeline.reading.paths import is_bigquery
from trainer.vertex.options import DeployOptions, MachineOptions, ServingOptions, SubmitOptions

Json = dict[str, Any]  # An object of the REST API.
Request = Json
Traffic = dict[str, int]  # Percentages, by the id of each deployed model.

_MODULE = "trainer.task"


def job(
    options: SubmitOptions, arguments: list[str], package: str | None, study: Json | None
) -> Request:
    """A tuning job if there is a `study`, else a custom job."""
    program: Json = {
        "containerSpec": {
            "imageUri": options.container,
            "command": ["python", "-m", _MODULE],
            "args": arguments,
        }
    }
    if package:
        program = {
            "pythonPackageSpec": {
                "executorImageUri": options.container,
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
            **_given(timeout=options.timeout and f"{options.timeout}s"),
        },
        **_given(serviceAccount=options.service_account, network=options.network),
    }
    named = _named(options)
    if study is None:
        return {"parent": options.parent, "customJob": named | {"jobSpec": spec}}
    tuning = {
        "studySpec": study,
        "maxTrialCount": options.trials,
        "parallelTrialCount": min(options.parallel_trials, options.trials),
        "trialJobSpec": spec,
    }
    return {"parent": options.parent, "hyperparameterTuningJob": named | tuning}


def model_upload(options: ServingOptions, artifacts: str) -> Request:
    container = {
        "imageUri": options.container,
        "command": ["tabkiln", "serve"],
        "ports": [{"containerPort": 8080}],
        "predictRoute": "/predict",
        "healthRoute": "/health",
    }
    model = _named(options) | {"artifactUri": artifacts, "containerSpec": container}
    earlier = options.parent_model and options.full_name("models", options.parent_model)
    return {
        "parent": options.parent,
        "model": model | _given(versionAliases=list(options.version_aliases)),
        **_given(parentModel=earlier and earlier.partition("@")[0]),
    }


def batch_job(options: ServingOptions, model: str, inputs: list[str]) -> Request:
    """The `inputs` are JSON lines, or one BigQuery table. CSV would arrive without its header."""
    places: Json = {
        "inputConfig": {"instancesFormat": "jsonl", "gcsSource": {"uris": inputs}},
    }
    if is_bigquery(inputs[0]):
        places = {
            "inputConfig": {
                "instancesFormat": "bigquery",
                "bigquerySource": {"inputUri": inputs[0]},
            },
            "instanceConfig": {"instanceType": "object"},
            "outputConfig": {
                "predictionsFormat": "bigquery",
                "bigqueryDestination": {"outputUri": inputs[0].rpartition(".")[0]},
            },
        }
    else:
        destination = {"outputUriPrefix": options.folder}
        places["outputConfig"] = {"predictionsFormat": "jsonl", "gcsDestination": destination}
    resources = {
        "machineSpec": _machine(options),
        "startingReplicaCount": options.replicas,
        "maxReplicaCount": options.replicas,
    }
    job = _named(options) | {"model": model, **places, "dedicatedResources": resources}
    return {
        "parent": options.parent,
        "batchPredictionJob": job | _given(serviceAccount=options.service_account),
    }


def endpoint_creation(options: DeployOptions) -> Request:
    return {"parent": options.parent, "endpoint": _named(options)}


def deployment(options: DeployOptions, model: str, endpoint: str, others: Traffic) -> Request:
    """The `others` have what the new model leaves of the traffic."""
    resources = {
        "machineSpec": _machine(options),
        "minReplicaCount": options.replicas,
        "maxReplicaCount": options.max_replicas or options.replicas,
        "spot": options.spot,
    }
    deployed = {"model": model, "displayName": options.display_name}
    deployed |= _given(serviceAccount=options.service_account)
    return {
        "endpoint": endpoint,
        "deployedModel": deployed | {"dedicatedResources": resources},
        # "0" stands for the model that is being deployed.
        "trafficSplit": {"0": options.traffic_percent} | others,
    }


def undeployment(endpoint: str, deployed_id: str, others: Traffic) -> Request:
    return {"endpoint": endpoint, "deployedModelId": deployed_id, "trafficSplit": others}


def _named(options: MachineOptions) -> Json:
    key = options.encryption_key
    labels = dict(label.split("=") for label in options.labels)
    optional = _given(labels=labels, encryptionSpec=key and {"kmsKeyName": key})
    return {"displayName": options.display_name} | optional


def _machine(options: MachineOptions) -> Json:
    machine: Json = {"machineType": options.machine_type}
    if options.accelerator_type:
        machine["acceleratorType"] = options.accelerator_type
        machine["acceleratorCount"] = options.accelerator_count or 1
    return machine


def _given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}
