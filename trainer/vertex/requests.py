"""The requests to Vertex AI, as its REST API spells them."""

from typing import Any

from input_pipeline.reading.paths import is_bigquery
from trainer.vertex.options import DeployOptions, MachineOptions, ServingOptions, SubmitOptions

Json = dict[str, Any]  # An object of the REST API.
Traffic = dict[str, int]  # Percentages, by the id of each deployed model.

_MODULE = "trainer.task"  # What a training job runs.
_SERVING_PORT = 8080


def job(
    options: SubmitOptions, arguments: list[str], package: str | None, study: Json | None
) -> Json:
    """Build the request for a tuning job if there is a `study`, and else for a custom job.

    The job runs the trainer with the `arguments`. `package` is the URL of an sdist to install, for
    an image that lacks the trainer.
    """
    image = options.container
    command = ["python", "-m", _MODULE]
    program: Json = {"containerSpec": {"imageUri": image, "command": command, "args": arguments}}
    if package:
        install = {"executorImageUri": image, "packageUris": [package], "pythonModule": _MODULE}
        program = {"pythonPackageSpec": install | {"args": arguments}}
    # The machines in each worker pool. The chief has the first pool to itself.
    counts = [count for count in (1, options.replicas - 1) if count]
    spec = {
        "workerPoolSpecs": [
            {"machineSpec": _machine(options), "replicaCount": count, **program} for count in counts
        ],
        "baseOutputDirectory": {"outputUriPrefix": options.folder},
        "scheduling": {
            "restartJobOnWorkerRestart": options.replicas > 1,
            "strategy": "SPOT" if options.spot else "STANDARD",
            **_if_set(timeout=options.timeout and f"{options.timeout}s"),
        },
        **_if_set(serviceAccount=options.service_account, network=options.network),
    }
    named = _common_fields(options)
    if study is None:
        return {"parent": options.parent, "customJob": named | {"jobSpec": spec}}
    tuning = {
        "studySpec": study,
        "maxTrialCount": options.trials,
        "parallelTrialCount": min(options.parallel_trials, options.trials),
        "trialJobSpec": spec,
    }
    return {"parent": options.parent, "hyperparameterTuningJob": named | tuning}


def model_upload(options: ServingOptions, artifacts: str) -> Json:
    """Build the request that registers the export at the URL `artifacts` as a model."""
    container = {
        "imageUri": options.container,
        "command": ["tabkiln", "serve"],
        "ports": [{"containerPort": _SERVING_PORT}],
        "predictRoute": "/predict",
        "healthRoute": "/health",
    }
    model = _common_fields(options) | {"artifactUri": artifacts, "containerSpec": container}
    parent_model = options.parent_model and options.full_name("models", options.parent_model)
    return {
        "parent": options.parent,
        "model": model | _if_set(versionAliases=list(options.version_aliases)),
        # The parent is the model itself, without any "@VERSION".
        **_if_set(parentModel=parent_model and parent_model.partition("@")[0]),
    }


def batch_job(options: ServingOptions, model: str, inputs: list[str]) -> Json:
    """Build the request for a batch prediction job.

    The `inputs` are JSON lines, or one BigQuery table. CSV would arrive without its header.
    """
    places: Json = {}
    if is_bigquery(inputs[0]):
        table = {"inputUri": inputs[0]}
        dataset = {"outputUri": inputs[0].rpartition(".")[0]}
        places["inputConfig"] = {"instancesFormat": "bigquery", "bigquerySource": table}
        places["instanceConfig"] = {"instanceType": "object"}
        places["outputConfig"] = {"predictionsFormat": "bigquery", "bigqueryDestination": dataset}
    else:
        folder = {"outputUriPrefix": options.folder}
        places["inputConfig"] = {"instancesFormat": "jsonl", "gcsSource": {"uris": inputs}}
        places["outputConfig"] = {"predictionsFormat": "jsonl", "gcsDestination": folder}
    resources = {
        "machineSpec": _machine(options),
        "startingReplicaCount": options.replicas,
        "maxReplicaCount": options.replicas,
    }
    job = _common_fields(options) | {"model": model, **places, "dedicatedResources": resources}
    job |= _if_set(serviceAccount=options.service_account)
    return {"parent": options.parent, "batchPredictionJob": job}


def endpoint_creation(options: DeployOptions) -> Json:
    return {"parent": options.parent, "endpoint": _common_fields(options)}


def deployment(options: DeployOptions, model: str, endpoint: str, others: Traffic) -> Json:
    """Build the request that deploys a model.

    `others` divides the rest of the traffic among the models that the endpoint already has.
    """
    resources = {
        "machineSpec": _machine(options),
        "minReplicaCount": options.replicas,
        "maxReplicaCount": options.max_replicas or options.replicas,
        "spot": options.spot,
    }
    deployed = {"model": model, "displayName": options.display_name}
    deployed |= _if_set(serviceAccount=options.service_account)
    return {
        "endpoint": endpoint,
        "deployedModel": deployed | {"dedicatedResources": resources},
        # "0" stands for the model that is being deployed.
        "trafficSplit": {"0": options.traffic_percent} | others,
    }


def undeployment(endpoint: str, deployed_id: str, others: Traffic) -> Json:
    """Build the request that undeploys a model. The `others` then share all the traffic."""
    return {"endpoint": endpoint, "deployedModelId": deployed_id, "trafficSplit": others}


def _common_fields(options: MachineOptions) -> Json:
    """Return the fields of anything that is created: its name, labels and encryption key."""
    key = options.encryption_key
    labels = dict(label.split("=") for label in options.labels)
    optional = _if_set(labels=labels, encryptionSpec=key and {"kmsKeyName": key})
    return {"displayName": options.display_name} | optional


def _machine(options: MachineOptions) -> Json:
    machine: Json = {"machineType": options.machine_type}
    if options.accelerator_type:
        machine["acceleratorType"] = options.accelerator_type
        machine["acceleratorCount"] = options.accelerator_count or 1
    return machine


def _if_set(**fields: object) -> Json:
    """Return the fields that have a value, so that a request leaves out the others."""
    return {name: value for name, value in fields.items() if value}
