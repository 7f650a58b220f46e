"""How long a network trains, and at which steps it is evaluated."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from trainer.job.option_groups import LoopOptions
from utils.schedules import Schedule

# The default length is so many epochs, within these bounds on the steps, but at least one epoch.
_EPOCHS = 60
_FEWEST_STEPS, _MOST_STEPS = 3000, 100_000
# By default there is one evaluation for each epoch, within these bounds on their number.
_FEWEST_EVALUATIONS, _MOST_EVALUATIONS = 10, 100


@dataclass(frozen=True)
class StepPlan:
    """The steps of a network's training.

    Attributes:
        steps: How many there are, unless it stops early.
        limit: What set that number, in words, such as "--num_epochs 3".
        rows_per_step: The rows of one step, over all replicas and accumulated batches.
        evaluations: The steps after which to evaluate. They end with the last step.
        schedule: How the learning rate changes over the steps.
    """

    steps: int
    limit: str
    rows_per_step: int
    evaluations: list[int]
    schedule: Schedule

    @classmethod
    def of(cls, options: LoopOptions, rows: int, replicas: int = 1) -> Self:
        """Plan the training that the flags ask for, on so many rows.

        `replicas` is the number of devices that share each batch equally.
        """
        batch = replicas * math.ceil(min(options.batch_size, rows) / replicas)
        rows_per_step = batch * options.accumulate_steps
        epoch = rows / rows_per_step
        limits = {}
        if options.num_epochs:
            limits[f"--num_epochs {options.num_epochs:g}"] = options.num_epochs * epoch
        if options.train_steps:
            limits[f"--train_steps {options.train_steps}"] = options.train_steps
        if not limits:
            usual = min(max(_EPOCHS * epoch, _FEWEST_STEPS), _MOST_STEPS)
            limits["the default length"] = max(usual, epoch)
        limit = min(limits, key=limits.__getitem__)
        # Rounding first keeps a floating-point error from adding a step.
        steps = math.ceil(round(limits[limit], 6))
        usual_times = round(np.clip(steps / epoch, _FEWEST_EVALUATIONS, _MOST_EVALUATIONS))
        times = min(steps, options.eval_times or usual_times)
        evaluations = [steps * number // times for number in range(1, times + 1)]
        shape = options.lr_schedule or ("exponential" if options.lr_rate_decay else "cosine")
        schedule = Schedule(shape, steps, options.warmup_steps)
        return cls(steps, limit, rows_per_step, evaluations, schedule)
