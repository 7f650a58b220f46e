"""Creating training and tuning jobs on Vertex AI, and following a job of any kind."""

import json
import re
import time
from typing import TYPE_CHECKING

from trainer.job.distribution.cluster import Cluster
from trainer.job.options import TrainOptions
from trainer.vertex import placement, requests
from trainer.vertex.options import ConnectionOptions, SubmitOptions
from trainer.vertex.requests import Json
from trainer.vertex.staging import Staging
from utils import storage
from utils.errors import InputError
from utils.log import logger, notice

if TYPE_CHECKING:
    from trainer.vertex.service import Service

POLL_SECONDS = (1, 2, 5, 10, 30)  # The pauses between looks at a job. The last one repeats.
_JOB_KIND = "(?:custom|hyperparameterTuning|batchPrediction)Jobs"
# A job's full name. The group is its parent, which names the project and the region.
_JOB_NAME = rf"(projects/[^/]+/locations/[a-z0-9-]+)/{_JOB_KIND}/[\w-]+"
_FINAL_STATES = ("SUCCEEDED", "PARTIALLY_SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED")


def submit(
    options: SubmitOptions, training: TrainOptions, configured: set[str], study: Json | None
) -> tuple["Service", Json] | None:
    """Create a training job, or with a `study` a tuning job. Return the connection and the job.

    `study` is Vertex AI's specification of what to tune. `configured` names the training options
    that `--config` gave. A dry run prints the request, and returns None.
    """
    has_several_gpus = (options.accelerator_count or 1) > 1 and options.replicas == 1
    if has_several_gpus and not training.distribute_strategy and not training.searches:
        training = training.model_copy(update={"distribute_strategy": "mirrored"})
    if options.timeout and training.searches and options.timeout <= (training.time_limit or 0):
        raise InputError(
            "--timeout would stop the job before its --time_limit, and so before its export. "
            "Raise --timeout, or lower --time_limit."
        )
    if training.overwrite and not training.job_dir:
        # The folder is new, so the flag could only make a preempted job lose its checkpoints.
        training = training.model_copy(update={"overwrite": False})
    _warn_of_waste(options, training)
    placement.check_package(options)
    staging = Staging(storage.join(options.folder, "inputs"))
    arguments = staging.arguments(training, configured)
    package = options.package and staging.add_local_file(options.package, "package")
    request = requests.job(options, arguments, package, study)
    if options.dry_run:
        for destination in staging.uploads:
            logger.info(f"would upload {destination}")
        print(json.dumps(request, indent=1))
        return None

    from trainer.vertex.service import connect

    service = connect(options)
    placement.check_bucket(options.folder, options, used=bool(staging.uploads))
    with staging.uploaded():
        return service, service.create_job(request)


def _warn_of_waste(options: SubmitOptions, training: TrainOptions) -> None:
    """Give a notice for each machine or flag that the job would not use."""
    # The replicas share a search among models through Dask, unless the user names another cluster.
    shares_search = training.searches and not training.dask_scheduler
    if not shares_search and (reason := Cluster([""] * options.replicas).why_alone(training)):
        notice(f"{reason}, so all but one of the --replicas would be idle.")
    if options.accelerator_type and training.searches:
        notice(f"--name {training.name} gains little from a GPU: its trees train on the CPU.")
    if training.overwrite:
        notice("with --overwrite, a job that is preempted starts afresh. Prefer a new --job-dir.")
    for flag in training.without_effect(training.task):
        notice(f"--{flag} has no effect on this {training.name} job.")


def find(name: str, connection: ConnectionOptions) -> tuple["Service", Json]:
    """Return a connection and the job that a full name or an id stands for."""
    full_name = re.fullmatch(_JOB_NAME, name)
    if not (full_name or re.fullmatch(r"[\w-]+", name)):
        raise InputError(f"{name!r} names no job. Give the name that submit printed, or its id.")
    parent = full_name[1] if full_name else connection.parent

    from trainer.vertex.service import Service

    service = Service(parent, connection.api_endpoint)
    return service, service.job(name)


def wait_for(service: "Service", job: Json) -> Json:
    """Poll a job until it ends, logging each change of its state, and return it as it ended."""
    logger.info("waiting for the job. Ctrl-C stops the waiting, not the job.")
    pauses = iter(POLL_SECONDS)
    while state(job) not in _FINAL_STATES:
        time.sleep(next(pauses, POLL_SECONDS[-1]))
        earlier = state(job)
        job = service.job(job["name"], patient=True)
        if state(job) != earlier:
            logger.info(f"state: {state(job)}")
    return job


def state(job: Json) -> str:
    """Return a job's state without its prefix, such as RUNNING."""
    return str(job.get("state", "")).removeprefix("JOB_STATE_")


def summary(job: Json) -> Json:
    """Return what a user wants to know of a job of any kind, such as its state and its outputs."""
    spec = job.get("jobSpec") or job.get("trialJobSpec") or {}
    folder = spec.get("baseOutputDirectory", {}).get("outputUriPrefix")
    written = job.get("outputInfo", {})  # By a batch job.
    table = (written.get(f"bigqueryOutput{part}") for part in ("Dataset", "Table"))
    output = folder or written.get("gcsOutputDirectory") or ".".join(filter(None, table))
    facts = {"job": job["name"], "state": state(job), "output": output or None}
    facts["failed rows"] = int(job.get("completionStats", {}).get("failedCount", 0)) or None
    facts["error"] = job.get("error", {}).get("message")
    if best := _best_trial(job):
        score = best["finalMeasurement"]["metrics"][0]
        facts |= {"best trial": best["id"], score["metricId"]: score["value"]}
        facts |= {f"--{flag['parameterId']}": flag["value"] for flag in best.get("parameters", [])}
        folder = folder and storage.join(folder, best["id"])
    if folder and (best or state(job) == "SUCCEEDED") and not _has_export_dir(spec):
        facts["model"] = storage.join(folder, "model")
    return {name: value for name, value in facts.items() if value is not None}


def _has_export_dir(spec: Json) -> bool:
    """Tell whether a training job's arguments send its export out of the job's output folder."""
    for pool in spec.get("workerPoolSpecs", []):
        program = pool.get("containerSpec") or pool.get("pythonPackageSpec", {})
        if any(argument.startswith("--export_dir") for argument in program.get("args", [])):
            return True
    return False


def _best_trial(job: Json) -> Json | None:
    """Return a tuning job's trial with the best final score, if any has one."""
    scored = [x for x in job.get("trials", []) if x.get("finalMeasurement", {}).get("metrics")]
    if not scored:
        return None
    choose = min if job["studySpec"]["metrics"][0]["goal"] == "MINIMIZE" else max
    return choose(scored, key=lambda trial: trial["finalMeasurement"]["metrics"][0]["value"])
