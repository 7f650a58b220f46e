"""How long the loop runs, and at which steps it evaluates."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from trainer.job.option_groups import LoopOptions
from utils.schedules import Schedule

_EPOCHS = 60
_FEWEST_STEPS, _MOST_STEPS = 3000, 100_000


@dataclass(frozen=True)
class StepPlan:
    """`limit` names what set `steps`. The last of `evaluations` is the last step."""

    steps: int
    limit: str
    rows_a_step: int
    evaluations: list[int]
    schedule: Schedule

    @classmethod
    def of(cls, options: LoopOptions, rows: int, replicas: int = 1) -> Self:
        batch = replicas * math.ceil(min(options.batch_size, rows) / replicas)
        rows_a_step = batch * options.accumulate_steps
        epoch = rows / rows_a_step
        limits = {}
        if options.num_epochs:
            limits[f"--num_epochs {options.num_epochs:g}"] = options.num_epochs * epoch
        if options.train_steps:
            limits[f"--train_steps {options.train_steps}"] = options.train_steps
        if not limits:
            usual = min(max(_EPOCHS * epoch, _FEWEST_STEPS), _MOST_STEPS)
            limits["the default length"] = max(usual, epoch)
        limit = min(limits, key=limits.__getitem__)
        steps = math.ceil(round(limits[limit], 6))
        times = min(steps, options.eval_times or round(np.clip(steps / epoch, 10, 100)))
        shape = options.lr_schedule or ("exponential" if options.lr_rate_decay else "cosine")
        return cls(
            steps,
            limit,
            rows_a_step,
            [steps * number // times for number in range(1, times + 1)],
            Schedule(shape, steps, options.warmup_steps),
        )
