"""Combining a job's several target columns into one `Target`, and refusing what cannot suit it."""

import numpy as np

from input_pipeline.labels.target import Target
from input_pipeline.splits.plan import SplitPlan
from models.heads.options import DecisionOptions
from models.heads.registry import TASKS
from trainer.job.options import TrainOptions
from utils.errors import InputError
from utils.log import notice


def several_targets(targets: dict[str, Target], options: TrainOptions) -> Target:
    """Return the `Target` that holds these targets, by their names.

    Some flags suit only one task, as `--quantiles` suits regression. They are that task's `goals`.
    Such a flag applies to each target that it suits, and is refused if it suits none.
    """
    tasks = {target.task for target in targets.values()}
    suited = {flag for task in tasks for flag in TASKS[task].goals}
    for name, task in TASKS.items():
        if flags := options.changed_flags(x for x in task.goals if x not in suited):
            raise InputError(f"--{flags[0]} is for {name}, and no target is. Leave it out.")
    flags = options.changed_flags(DecisionOptions.model_fields)
    if flags and not any(len(target.classes) == 2 for target in targets.values()):
        raise InputError(f"--{flags[0]} needs a target with two classes. Leave it out.")
    if not options.task:
        listed = ", ".join(f"{target.task} for {name!r}" for name, target in targets.items())
        notice(f"the tasks are {listed}, judging by the targets. --data_type changes that.")
    return Target(task="several", targets=targets)


def require_labels_to_learn(target: Target, plan: SplitPlan) -> None:
    """Refuse a split in which a fold has under two training labels for some target."""
    for index, name in enumerate(target.targets):
        is_labelled = ~np.isnan(plan.rows.labels[:, index])
        if min(is_labelled[fold.train].sum() for fold in plan.folds) < 2:
            by = {"time": "the newest rows", "group": "a few groups"}.get(plan.by, "a few rows")
            raise InputError(
                f"{name!r} has labels only in {by}, which leaves too few to learn from once some "
                "validate. Label more rows, or train a job of its own."
            )
