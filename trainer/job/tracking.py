"""A finished job as an MLflow run, where `MLFLOW_TRACKING_URI` is set."""

import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trainer.job.folder import JobFolder
from trainer.job.options import TrainOptions
from utils import storage
from utils.errors import require_extra
from utils.log import logger, notice

_FILES = ("report.html", "metrics.json", "leaderboard.json", "config.json")
_LONGEST_VALUE, _LONGEST_NAME = 6000, 250  # MLflow's limits.


def log_to_mlflow(
    options: TrainOptions, folder: JobFolder, export: str, metrics: dict[str, Any]
) -> None:
    """The job has succeeded by now, so a failure here is only a notice."""
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        return
    try:
        require_extra("MLFLOW_TRACKING_URI asks for MLflow", "mlflow", "mlflow")
        logger.info(f"logged to MLflow as run {_logged(options, folder, export, metrics)}")
    except Exception as error:  # Each of MLflow's stores has errors of its own.
        notice(f"the job is whole, but MLflow has not got all of it: {error}")


def _logged(options: TrainOptions, folder: JobFolder, export: str, metrics: dict[str, Any]) -> str:
    """Within a run of the caller's, the job's is nested."""
    import mlflow

    given = options.model_dump(mode="json", by_alias=True)
    name = None if os.environ.get("MLFLOW_RUN_ID") else os.path.basename(folder.path.rstrip("/"))
    with mlflow.start_run(run_name=name, nested=bool(mlflow.active_run())) as run:
        settings = {x: own for x, own in given.items() if own not in (None, [], {})}
        mlflow.log_params({x: str(own)[:_LONGEST_VALUE] for x, own in settings.items()})
        mlflow.set_tags({"job_dir": storage.absolute(folder.path), "version": metrics["version"]})
        parts = (part for part in ("eval", "test") if part in metrics)
        mlflow.log_metrics(
            {x: score for part in parts for x, score in _scores(part, metrics[part])}
        )
        with tempfile.TemporaryDirectory() as copies:
            for file in filter(storage.exists, map(folder.file, _FILES)):
                with storage.open_binary(file) as source:
                    Path(copies, os.path.basename(file)).write_bytes(source.read())
            mlflow.log_artifacts(copies)
        with storage.local_folder(export) as local:
            mlflow.log_artifacts(local, "export")
    return run.info.run_id


def _scores(prefix: str, report: dict[str, Any]) -> Iterator[tuple[str, float]]:
    """As `eval.auc`, or `eval.TARGET.auc`, in the characters that MLflow allows."""
    for name, score in report.items():
        if isinstance(score, int | float):
            yield re.sub(r"[^\w .-]", "_", f"{prefix}.{name}")[-_LONGEST_NAME:], score
    for name, own in report.get("targets", {}).items():
        yield from _scores(f"{prefix}.{name}", own)
