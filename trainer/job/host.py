"""What the platform that runs a job, such as Vertex AI, asks of it. A laptop asks nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Host:
    """The requests of the platform that runs a job.

    Attributes:
        checkpoints: A folder for checkpoints, in place of the one in the job folder.
        logs: A folder for TensorBoard's files, in place of the one in the job folder.
        model: A folder that gets a copy of the export.
        tuner: Is called after each evaluation, with its step and a report as `evaluate` gives it.
        is_trial: Whether a tuner compares the job with others, so all must have one split.
    """

    checkpoints: str | None = None
    logs: str | None = None
    model: str | None = None
    tuner: Callable[[int, dict[str, Any]], None] | None = None
    is_trial: bool = False
