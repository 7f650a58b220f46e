"""`TF_CONFIG`: which replicas a job has, and what this one is for."""

import json
import os
from dataclasses import dataclass, field
from typing import Self

from trainer.job.options import TrainOptions
from utils.errors import InputError

_TYPES = ("chief", "master", "worker", "ps", "evaluator")
_WHY_IDLE = {"ps": "every worker holds the whole model", "evaluator": "the chief evaluates"}


@dataclass(frozen=True)
class Cluster:
    """A job's replicas, which are its processes, as this one sees them. The default is one alone.

    The chief is the replica that leads the training and writes the results. A `ps` is a parameter
    server.

    Attributes:
        addresses: HOST:PORT of each replica that can train, the chief's first.
        rank: This replica's position among those, or None for a `ps` or an `evaluator`.
        kind: This replica's task type.
        trial: The id of the tuning trial that the job is, if it is one.
    """

    addresses: list[str] = field(default_factory=list)
    rank: int | None = 0
    kind: str = "chief"
    trial: str | None = None

    @classmethod
    def of_environment(cls) -> Self:
        """Read `TF_CONFIG`, and refuse one that is malformed."""
        try:
            config = json.loads(os.environ.get("TF_CONFIG") or "{}")
            pools, task = config.get("cluster") or {}, config.get("task") or {}
            kind, index = task.get("type", "chief"), int(task.get("index", 0))
            chiefs = pools.get("chief") or pools.get("master") or []
            addresses = [*chiefs, *pools.get("worker", [])]
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f'TF_CONFIG is not a JSON object with "cluster" and "task": {error}.'
            ) from None
        if kind not in _TYPES:
            raise InputError(f"TF_CONFIG has the task type {kind!r}. Use {', '.join(_TYPES)}.")
        trial = str(task.get("trial") or os.environ.get("CLOUD_ML_TRIAL_ID") or "") or None
        if kind in _WHY_IDLE:
            return cls(addresses, None, kind, trial)
        if not addresses:
            return cls(trial=trial)
        pool = pools.get("worker", []) if kind == "worker" else chiefs
        if not 0 <= index < len(pool):
            raise InputError(f"TF_CONFIG's task is {kind} {index}, which its cluster lacks.")
        if not all(isinstance(address, str) and ":" in address for address in addresses):
            raise InputError("TF_CONFIG's cluster must list each replica as HOST:PORT.")
        rank = len(chiefs) + index if kind == "worker" else index
        return cls(addresses, rank, kind, trial)

    def why_alone(self, options: TrainOptions) -> str | None:
        """Return why the chief of several replicas trains without the others, if it does."""
        if len(self.addresses) < 2:
            return None
        if options.searches:  # The job tries many models, in place of training one network.
            return f"--name {options.name} runs on one machine, or on a Dask cluster"
        if not options.family.is_network:
            return f"--name {options.name} runs on one machine"
        if options.distribute_strategy == "mirrored":
            return "--distribute_strategy mirrored uses one machine"
        return None

    def why_idle(self, options: TrainOptions) -> str | None:
        """Return why this replica has nothing to do, or None if it has work."""
        if self.rank is None:
            return _WHY_IDLE[self.kind]
        return self.why_alone(options) if self.rank else None
