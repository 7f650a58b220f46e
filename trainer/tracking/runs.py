"""Logging a finished job as an MLflow run, if `MLFLOW_TRACKING_URI` is set."""

import os
import re
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from trainer.job.folder import JobFolder
from trainer.job.options import TrainOptions
from utils import storage
from utils.errors import require_extra
from utils.log import logger, notice

_FILES = ("report.html", "metrics.json", "leaderboard.json", "config.json")
_LONGEST_VALUE, _LONGEST_NAME = 6000, 250  # MLflow's limits.
_SECONDS_TO_ANSWER = 4
_RETRIES = "MLFLOW_HTTP_REQUEST_MAX_RETRIES"
# MLflow's environment variables while a job is logged, unless the user has set them.
_DEFAULT_VARIABLES = {
    _RETRIES: "2",  # They take about 5 s, where MLflow's own 7 take 250 s.
    # MLflow would copy a uv project from the working folder, and prefer it to our requirements.
    "MLFLOW_UV_AUTO_DETECT": "false",
}
_DATABASE_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433}


def log_to_mlflow(
    options: TrainOptions, folder: JobFolder, export: str, metrics: dict[str, Any]
) -> None:
    """Log the job if MLflow is asked for. The job has succeeded, so a failure is only a notice.

    `export` is the path of the job's export, and `metrics` is the content of `metrics.json`.
    """
    uri = os.environ.get("MLFLOW_TRACKING_URI")
    if not uri:
        return
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # MLflow reads it on import.
    try:
        require_extra("MLFLOW_TRACKING_URI asks for MLflow", "mlflow", "mlflow")
        if not _server_answers(uri):
            address = urlsplit(uri).netloc.rpartition("@")[2]  # Without any password.
            notice(
                f"MLflow at {address} does not answer, so this job is not logged there. The model "
                f"is safe in {export}. Check MLFLOW_TRACKING_URI, and that the server is running."
            )
            return
        with _default_variables():
            run_id = _log_run(options, folder, export, metrics)
        logger.info(f"logged to MLflow as run {run_id}")
    except Exception as error:  # Each of MLflow's stores has errors of its own.
        notice(f"the job is whole, but MLflow has not got all of it: {error}")


def _server_answers(uri: str) -> bool:
    """Tell whether a tracking server or database replies at all. MLflow would wait for minutes."""
    import requests

    parts = urlsplit(uri)
    usual_port = _DATABASE_PORTS.get(parts.scheme.partition("+")[0])
    try:
        if parts.scheme in ("http", "https"):
            # MLflow may have been given certificates that this request lacks.
            with suppress(requests.exceptions.SSLError):
                health = f"{uri.rstrip('/')}/health"
                requests.get(health, timeout=_SECONDS_TO_ANSWER, allow_redirects=False)
        elif usual_port and parts.hostname:
            address = (parts.hostname, parts.port or usual_port)
            socket.create_connection(address, _SECONDS_TO_ANSWER).close()
    except OSError:
        return False
    return True


@contextmanager
def _default_variables() -> Iterator[None]:
    """Inside the block, give our values to those of MLflow's variables that are not set."""
    unset = {name: value for name, value in _DEFAULT_VARIABLES.items() if name not in os.environ}
    os.environ.update(unset)
    try:
        yield
    finally:
        for name in unset:
            os.environ.pop(name, None)


def _log_run(options: TrainOptions, folder: JobFolder, export: str, metrics: dict[str, Any]) -> str:
    """Log the job's options, scores and files, and return the id of the MLflow run.

    If the caller has a run open, the job's is nested in it.
    """
    import mlflow

    from trainer.tracking.mlmodel import write_mlmodel

    settings = options.model_dump(mode="json", by_alias=True)
    name = None if os.environ.get("MLFLOW_RUN_ID") else os.path.basename(folder.path.rstrip("/"))
    with mlflow.start_run(run_name=name, nested=bool(mlflow.active_run())) as run:
        filled = {flag: value for flag, value in settings.items() if value not in (None, [], {})}
        mlflow.log_params({flag: str(value)[:_LONGEST_VALUE] for flag, value in filled.items()})
        mlflow.set_tags({"job_dir": storage.absolute(folder.path), "version": metrics["version"]})
        for part in metrics.keys() & {"eval", "test"}:
            mlflow.log_metrics(dict(_scores(part, metrics[part])))
        with tempfile.TemporaryDirectory() as copies:
            for file in filter(storage.exists, map(folder.file, _FILES)):
                with storage.open_binary(file) as source:
                    Path(copies, os.path.basename(file)).write_bytes(source.read())
            mlflow.log_artifacts(copies)
        with storage.local_folder(export) as local, tempfile.TemporaryDirectory() as model_files:
            mlflow.log_artifacts(local, "export")
            write_mlmodel(local, Path(model_files))
            mlflow.log_artifacts(model_files, "export")
    return run.info.run_id


def _scores(prefix: str, report: dict[str, Any]) -> Iterator[tuple[str, float]]:
    """Yield a report's scores under names that MLflow allows: `eval.auc` or `eval.TARGET.auc`."""
    for name, score in report.items():
        if isinstance(score, int | float):
            yield re.sub(r"[^\w .-]", "_", f"{prefix}.{name}")[-_LONGEST_NAME:], score
    for target, scores in report.get("targets", {}).items():
        yield from _scores(f"{prefix}.{target}", scores)
