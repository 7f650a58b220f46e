"""The options of `train` that belong to the job itself, in groups.

Each group is a section of `--help`, and its docstring is the title of that section.
"""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer, PlainValidator

from models import registry
from models.heads.registry import TASKS
from utils.custom_metric import CustomMetric
from utils.options import Options, Text, Texts, one_of, option

METRIC_NAMES = list(dict.fromkeys(metric for task in TASKS.values() for metric in task.metrics))
_SCHEDULES = ("constant", "exponential", "linear", "cosine")
_BALANCES = ("none", "adjust", "reweight", "resample")
_STRATEGIES = ("mirrored", "multi_worker")
_LEVELS = ("DEBUG", "INFO", "WARN", "WARNING", "ERROR", "FATAL")


def _is_one_path(text: str) -> bool:
    """Tell whether a text is one FILE.py:FUNCTION, perhaps with spaces, and not several names."""
    words = text.split()
    return ".py:" in text and not any(x in registry.FAMILIES or ":" in x for x in words[:-1])


def _candidates(value: Any) -> list[str]:
    """Validate `--candidates`: a list of networks, or their names with spaces between them."""
    words = []
    for text in map(str, value if isinstance(value, list | tuple) else [value]):
        words += [text] if _is_one_path(text) else text.split()
    names = list(dict.fromkeys(map(registry.family_name, words)))
    for name in names:
        family = registry.family(name)
        # Refuse the search itself, and a family whose task has no target, such as clustering.
        if family is registry.SEARCH or (family.task and not TASKS[family.task].target_kind):
            raise ValueError(f"{name} cannot be a candidate. Name networks that learn the target.")
    return names


def _metric(value: Any) -> str:
    """Validate `--metric`: a built-in metric's name, FILE.py:FUNCTION, or a function.

    A `CustomMetric` is a string too, so the result can always be stored as a name.
    """
    if isinstance(value, CustomMetric):
        return value
    if callable(value):
        return CustomMetric.of(value)
    return CustomMetric(value) if ":" in str(value) else one_of(METRIC_NAMES)(value)


Metric = Annotated[str, PlainValidator(_metric), PlainSerializer(str)]


def _two_bounds(value: Any) -> list[int]:
    """Validate `--shot_bounds`: two numbers, in a list or in text."""
    # The pattern finds whatever stands between spaces, commas, quotes and brackets.
    bounds = [int(float(text)) for text in re.findall(r"[^\s,'\[\]()]+", str(value))]
    if bounds and (len(bounds) != 2 or not 0 <= bounds[0] <= bounds[1]):
        raise ValueError("Give two rising numbers, such as 20 100.")
    return bounds


class DataOptions(Options):
    """Data"""

    train_csv_path: Texts = option((), "Training files, folders, globs or bq:// tables.")
    eval_csv_path: Texts = option((), "Validation rows. Default: split from the training rows.")
    test_csv_path: Texts = option((), "Rows that are scored once, after every choice is made.")
    gcs_path: bool = option(False, "Accepted for older scripts. Each path's scheme decides.")


class RetrainingOptions(Options):
    """Retraining"""

    warm_start_from: Text | None = option(
        None,
        "An earlier job folder or export to start from. Its columns' kinds and input names are "
        "kept. A search first tries the earlier settings, and a network starts from its weights.",
    )
    max_columns: int | None = option(
        None, "The most input columns that the export takes. Validation chooses them.", ge=1
    )


class ShotOptions(Options):
    """Rare classes"""

    shot_bounds: Annotated[tuple[int, ...], BeforeValidator(_two_bounds)] = option(
        (),
        "Classes with under LOW training rows are few-shot, and over HIGH many-shot. "
        "Default: 20 100.",
    )


class BalanceOptions(ShotOptions):
    """Rare classes"""

    class_balance: Annotated[str, BeforeValidator(one_of(_BALANCES))] = option(
        "none", "none; adjust, which changes only the decision; reweight; or resample."
    )


class LoopOptions(Options):
    """Training loop"""

    num_epochs: float | None = option(
        None, "Passes over the rows. Default: 60, within 3,000 to 100,000 steps.", gt=0
    )
    train_steps: int | None = option(None, "Steps. With --num_epochs, the first to end.", ge=1)
    batch_size: int = option(128, "Rows a batch, over all workers and devices.", ge=1)
    accumulate_steps: int = option(1, "Batches whose gradients are averaged into one step.", ge=1)
    buffer_size: int = option(1000, "Batches read ahead, and run in one compiled call.", ge=1)
    lr_schedule: Annotated[str, BeforeValidator(one_of(_SCHEDULES))] | None = option(
        None, "constant, exponential, linear or cosine. Default: cosine."
    )
    lr_rate_decay: bool = option(False, "Use the exponential schedule: rate * 0.9^(step / 2500).")
    warmup_steps: int = option(0, "Steps over which the rate first rises from zero.", ge=0)
    eval_steps: int | None = option(
        None, "The most batches in an evaluation. Default: every row once.", ge=1
    )
    eval_freq: float = option(0, "The least seconds between evaluations.", ge=0)
    eval_times: int | None = option(
        None, "Evaluations over the run. Default: one an epoch, within 10 to 100.", ge=1
    )
    early_stopping: bool = option(True, "Stop when validation stalls, and keep the best weights.")
    patience: int = option(20, "Evaluations without a gain before stopping early.", ge=1)
    save_summary_steps: int = option(100, "Steps between TensorBoard summaries.", ge=1)
    log_step_count_steps: int = option(1000, "Steps between log lines.", ge=1)
    save_checkpoints_steps: int | None = option(None, "Steps between checkpoints.", ge=1)
    save_checkpoints_secs: float | None = option(
        None, "Seconds between checkpoints. Default: 60.", gt=0
    )
    keep_checkpoint_max: int = option(5, "How many recent checkpoints stay. 0 keeps all.", ge=0)
    keep_checkpoint_every_n_hours: float | None = option(
        None, "Also keep one checkpoint for good this often.", gt=0
    )
    distribute_strategy: Annotated[str, BeforeValidator(one_of(_STRATEGIES))] | None = option(
        None, "mirrored (this machine's GPUs) or multi_worker. Default: as TF_CONFIG describes."
    )


class SearchOptions(Options):
    """Search (auto, boostedtrees and realmlp)"""

    time_limit: float | None = option(
        None, "Seconds from start-up to the published export. Default: by the data's size.", gt=0
    )
    max_trials: int | None = option(
        None, "The most candidates. Without --time_limit, the seed then decides the model.", ge=1
    )
    candidates: Annotated[tuple[str, ...], BeforeValidator(_candidates)] = option(
        (),
        "Networks that the search tries first, and may put in its ensemble: any that --name takes.",
    )
    max_latency_ms: float | None = option(
        None,
        "The longest that one CSV line may take through the SavedModel, on this machine.",
        gt=0,
    )


class JobOptions(Options):
    """Job and export"""

    job_dir: Text | None = option(None, "The job's folder. Default: a new jobs/<timestamp>.")
    overwrite: bool = option(False, "Start afresh in a used job folder. Its exports stay.")
    seed: int = option(0, "Decides splits, initial weights and row order.", ge=0, lt=2**31)
    metric: Metric | None = option(
        None,
        f"What to select by: {', '.join(METRIC_NAMES)}; or FILE.py:FUNCTION for your own. "
        "Default: the task's own, such as log_loss.",
    )
    export_dir: Text | None = option(None, "Where exports go. Default: export/ in the job folder.")
    export_format: Annotated[str, BeforeValidator(one_of(["JSON", "CSV"]))] = option(
        "JSON", "JSON or CSV: which signature is also serving_default."
    )
    logging_level: Annotated[str, BeforeValidator(one_of(_LEVELS))] = option(
        "INFO", "DEBUG, INFO, WARN, ERROR or FATAL."
    )
