"""The study of a Vertex AI tuning job: the flags that `--search_space` varies, and the goal.

A trial is one training job that Vertex AI runs, with one choice of values for those flags.
"""

from collections.abc import Sequence
from typing import Any

from models.heads.registry import TASKS
from models.options import ModelOptions
from trainer.job.option_groups import LoopOptions, SearchOptions
from trainer.job.options import TrainOptions
from trainer.vertex.staging import is_here
from utils.custom_metric import CustomMetric
from utils.errors import InputError, suggestion
from utils.metrics import HIGHER_IS_BETTER

_FORMS = "Write FLAG=LOW:HIGH, FLAG=LOW:HIGH:log or FLAG=A,B,C."
_MODEL_FLAGS = {*ModelOptions.flags(), *LoopOptions.flags(), *SearchOptions.flags()}
_FIXED_FLAGS = {"task_type", "condition", "n_classes", "candidates"}  # No study may vary these.
_TUNABLE = sorted({*_MODEL_FLAGS, "seed", "class_balance", "window"} - _FIXED_FLAGS)


def study_spec(space: Sequence[str], flags: dict[str, object]) -> dict[str, object]:
    """Return the API's `StudySpec` for the entries of `--search_space`.

    `flags` are the fixed training flags. Each value is checked as a trial would get it.
    """
    if not space:
        raise InputError(f"--search_space is required. {_FORMS}")
    entries = [entry for text in space for entry in text.split()]
    model_lists = [entry.removeprefix("name=") for entry in entries if entry.startswith("name=")]
    models = [model for text in model_lists for model in text.split(",")]
    # A user's own model is named FILE.py:FUNCTION, and a job in the cloud cannot read a local file.
    if local := [model for model in models if ".py:" in model and is_here(model)]:
        raise InputError(f"--search_space cannot upload {local[0]}. Put it in the bucket first.")
    trials = [flags | {"name": model} for model in models] or [flags]
    parameters = [_parameter(entry, trials) for entry in entries]
    names = [parameter["parameterId"] for parameter in parameters]
    for name in names:
        if name in flags or names.count(name) > 1:
            raise InputError(f"--{name} is in --search_space, so give it nowhere else.")
    options = TrainOptions.parse(trials[0])
    metric = options.metric or options.implied_metric
    if not metric and options.task:
        metric = TASKS[options.task].metrics[0]
    if not metric:
        raise InputError("tuning needs a score to aim for. Pass --metric or --task_type.")
    if isinstance(options.metric, CustomMetric):
        raise InputError("tuning cannot aim for a --metric of your own. Name a built-in one.")
    goal = "MAXIMIZE" if metric in HIGHER_IS_BETTER else "MINIMIZE"
    return {
        "metrics": [{"metricId": metric, "goal": goal}],
        "parameters": parameters,
        "measurementSelectionType": "LAST_MEASUREMENT",
    }


def _parameter(entry: str, trials: list[dict[str, object]]) -> dict[str, object]:
    """Return the API's `ParameterSpec` for one entry, such as `batch_size=32:512:log`.

    `trials` are the fixed flags, once with each model that is searched.
    """
    name, _, text = entry.partition("=")
    name = name.replace("-", "_")
    if name not in _TUNABLE:
        raise InputError(f"--search_space cannot vary {name!r}. {suggestion(name, _TUNABLE)}")
    is_range = ":" in text and "," not in text
    texts = text.removesuffix(":log").split(":" if is_range else ",")
    if len(texts) < 2 or (is_range and len(texts) > 2):
        raise InputError(f"--search_space cannot read {entry!r}. {_FORMS}")
    values = [_parsed_value(name, choice, trials) for choice in texts]
    numeric = all(type(value) in (int, float) for value in values)
    if not is_range and numeric:
        return {"parameterId": name, "discreteValueSpec": {"values": sorted(set(values))}}
    if not is_range:
        return {"parameterId": name, "categoricalValueSpec": {"values": list(dict.fromkeys(texts))}}
    log = text.endswith(":log")
    if not numeric or values[0] >= values[1] or (log and values[0] <= 0):
        raise InputError(
            f"--search_space {entry}: a range needs two rising numbers, above 0 if it is log."
        )
    kind = "integerValueSpec" if isinstance(values[0], int) else "doubleValueSpec"
    return {
        "parameterId": name,
        kind: {"minValue": values[0], "maxValue": values[1]},
        "scaleType": "UNIT_LOG_SCALE" if log else "UNIT_LINEAR_SCALE",
    }


def _parsed_value(name: str, text: str, trials: list[dict[str, object]]) -> Any:
    """Parse one value of a flag as each of the `trials` would. Refuse a flag that none uses."""
    parsed = [TrainOptions.parse(flags | {name: text}) for flags in trials]
    options = parsed[0]
    if all(name in trial.without_effect(trial.task) for trial in parsed):
        raise InputError(f"--search_space varies --{name}, which has no effect on {options.name}.")
    value = getattr(options, name)
    return value[0] if isinstance(value, tuple) else value
