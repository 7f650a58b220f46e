"""Settling several targets, and refusing what cannot go with them."""

from input_pipeline.labels import Target
from models.heads.options import DecisionOptions
from models.heads.registry import TASKS
from trainer.job.options import TrainOptions
from utils.errors import InputError
from utils.log import notice


def several_targets(targets: dict[str, Target], options: TrainOptions) -> Target:
    """A flag applies to each target that it suits, and there must be one."""
    tasks = {target.task for target in targets.values()}
    for name in TASKS.keys() - tasks:
        unmet = [f"--{flag}" for flag in options.given(TASKS[name].goals)]
        for flag in unmet + [f"--metric {options.metric}"] * (
            options.metric in TASKS[name].metrics
        ):
            raise InputError(f"{flag} is for {name}, and no target is. Leave it out.")
    if not any(len(target.classes) == 2 for target in targets.values()):
        for flag in options.given(DecisionOptions.model_fields):
            raise InputError(f"--{flag} needs a target with two classes. Leave it out.")
    if not options.task:
        each = ", ".join(f"{target.task} for {name!r}" for name, target in targets.items())
        notice(f"the tasks are {each}, judging by the targets. --data_type changes that.")
    return Target(task="several", targets=targets)
