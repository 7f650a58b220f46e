"""Running inside a Vertex AI job: taking paths from its variables, and reporting to a study."""

import os
import posixpath

from trainer.job.conflicts import first_conflict
from trainer.job.distribution.cluster import Cluster
from trainer.job.host import Host
from utils.errors import InputError
from utils.options import is_unset

_DATA_VARIABLES = {
    "train_csv_path": "AIP_TRAINING_DATA_URI",
    "eval_csv_path": "AIP_VALIDATION_DATA_URI",
    "test_csv_path": "AIP_TEST_DATA_URI",
}


def with_vertex_environment(flags: dict[str, object]) -> tuple[dict[str, object], Host]:
    """Return the training flags completed from Vertex AI's variables, and the job's `Host`.

    The `Host` has Vertex AI's folders for checkpoints, logs and the model, and the callback that
    reports scores to a tuning study.

    Flags win over the variables. Each trial of a tuning job gets a folder of its own within those
    that the flags name. Outside Vertex AI nothing changes.
    """
    flags = {name: value for name, value in flags.items() if not is_unset(value)}
    trial = Cluster.of_environment().trial
    checkpoints, logs = _variable("AIP_CHECKPOINT_DIR"), _variable("AIP_TENSORBOARD_LOG_DIR")
    for name in ("job_dir", "export_dir"):
        if trial and name in flags:
            flags[name] = posixpath.join(str(flags[name]), trial)
    if "job_dir" in flags:
        checkpoints = logs = None
    elif checkpoints:
        flags["job_dir"] = posixpath.dirname(checkpoints.rstrip("/")) or "."
    model = None if "export_dir" in flags else _variable("AIP_MODEL_DIR")
    is_tuned = trial or _variable("CLOUD_ML_HP_METRIC_FILE")
    tuner = _ScoreReporter(trial, str(flags.get("metric")).lower()) if is_tuned else None
    return _data_flags(flags) | flags, Host(checkpoints, logs, model, tuner, bool(trial))


def _variable(name: str) -> str | None:
    return os.environ.get(name) or None


def _data_flags(flags: dict[str, object]) -> dict[str, object]:
    """Return the flags for the three parts into which Vertex AI has divided a managed data set.

    A job that cannot take a validation file, and divides the rows itself, trains on all three.
    """
    uris = {flag: _variable(variable) for flag, variable in _DATA_VARIABLES.items()}
    paths: dict[str, object] = {flag: uri for flag, uri in uris.items() if uri}
    # `first_conflict` tells whether a validation file clashes with the task or a split column.
    traits = {"eval_csv_path", str(flags.get("task_type")).lower()}
    if "split_column" in flags:
        traits.add("split_column")
    if paths and first_conflict(traits):
        paths = {"train_csv_path": list(dict.fromkeys(paths.values()))}
    data_format = _variable("AIP_DATA_FORMAT") or "csv"
    if data_format.lower() in ("csv", "jsonl", "bigquery"):
        return paths
    if "train_csv_path" in flags:
        return {}
    raise InputError(
        f"AIP_DATA_FORMAT is {data_format!r}, and only csv, jsonl and bigquery are read. Create "
        "the data set from one of those, or pass --train_csv_path."
    )


class _ScoreReporter:
    """Reports each evaluation's scores to Vertex AI's tuning service.

    Every score is reported, so that a study may name any. The one that selects models goes last.
    """

    def __init__(self, trial: str | None, metric: str) -> None:
        from hypertune import HyperTune

        self._service = HyperTune()
        self._service.trial_id = trial or 0
        last_scores = ("log_loss", "rmse", "inertia", metric)
        self._ranks = {name: rank for rank, name in enumerate(last_scores)}

    def __call__(self, step: int, report: dict[str, object]) -> None:
        scores = {name: score for name, score in report.items() if isinstance(score, float)}
        for name in sorted(scores, key=lambda name: self._ranks.get(name, -1)):
            self._service.report_hyperparameter_tuning_metric(name, scores[name], step)
