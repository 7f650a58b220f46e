"""What the platform that runs a job asks of it. A laptop asks nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Host:
    """`checkpoints` and `logs` replace the job folder's own. `model` gets a copy of the export.

    `tuner` hears each evaluation: its step, and a report as `evaluate` gives it. A job that
    `is_trial` is compared with others, so all must validate on the same rows.
    """

    checkpoints: str | None = None
    logs: str | None = None
    model: str | None = None
    tuner: Callable[[int, dict[str, Any]], None] | None = None
    is_trial: bool = False
