"""A training job's paths and its tuning reports, from the variables that Vertex AI sets."""

import os
import posixpath

from trainer.job.conflicts import first_conflict
from trainer.job.distribution.cluster import Cluster
from trainer.job.host import Host
from utils.errors import InputError
from utils.options import is_unset

_DATA = {
    "train_csv_path": "AIP_TRAINING_DATA_URI",
    "eval_csv_path": "AIP_VALIDATION_DATA_URI",
    "test_csv_path": "AIP_TEST_DATA_URI",
}


def with_vertex_environment(flags: dict[str, object]) -> tuple[dict[str, object], Host]:
    """Flags win over the variables. Outside Vertex AI nothing changes."""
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
    tuned = trial or _variable("CLOUD_ML_HP_METRIC_FILE")
    tuner = _Tuner(trial, str(flags.get("metric")).lower()) if tuned else None
    return _data_flags(flags) | flags, Host(checkpoints, logs, model, tuner, bool(trial))


def _variable(name: str) -> str | None:
    return os.environ.get(name) or None


def _data_flags(flags: dict[str, object]) -> dict[str, object]:
    """Vertex AI has divided the rows. A job that divides them itself needs all three parts."""
    found: dict[str, object] = {x: uri for x in _DATA if (uri := _variable(_DATA[x]))}
    traits = {
        "eval_csv_path",
        str(flags.get("task_type")).lower(),
        *flags.keys() & {"split_column"},
    }
    if found and first_conflict(traits):
        found = {"train_csv_path": list(dict.fromkeys(found.values()))}
    kind = _variable("AIP_DATA_FORMAT") or "csv"
    if kind.lower() in ("csv", "jsonl", "bigquery"):
        return found
    if "train_csv_path" in flags:
        return {}
    raise InputError(
        f"AIP_DATA_FORMAT is {kind!r}, and only csv, jsonl and bigquery are read. Create the data "
        "set from one of those, or pass --train_csv_path."
    )


class _Tuner:
    """Reports every score, so that a study may name any. The one that selects goes last."""

    def __init__(self, trial: str | None, metric: str) -> None:
        from hypertune import HyperTune

        self._service, self._order = HyperTune(), ("log_loss", "rmse", "inertia", metric)
        self._service.trial_id = trial or 0

    def __call__(self, step: int, report: dict[str, object]) -> None:
        scores = {name: score for name, score in report.items() if isinstance(score, float)}
        ranks = {name: rank for rank, name in enumerate(self._order)}
        for name in sorted(scores, key=lambda name: ranks.get(name, -1)):
            self._service.report_hyperparameter_tuning_metric(name, scores[name], step)
