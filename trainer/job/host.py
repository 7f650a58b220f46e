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
        tuner: Reports to the platform's hyperparameter tuning. It is called after each evaluation,
            with the step's number and the scores, as the `evaluate` command reports them.
        is_trial: Whether a tuner compares the job with others, so that all must hold out the same
            validation rows.
    """

    checkpoints: str | None = None
    logs: str | None = None
    model: str | None = None
    tuner: Callable[[int, dict[str, Any]], None] | None = None
    is_trial: bool = False
