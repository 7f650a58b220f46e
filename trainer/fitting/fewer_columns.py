"""`--max_columns`: choosing the columns that a model can least do without, by backward elimination.

Each step trains quick trees, measures on validation rows how much accuracy is lost without each
column, and leaves out those that lose least. Of two columns that say the same, both seem cheap at
first, but once one has gone the other shows its worth.
"""

from dataclasses import replace

import numpy as np

from input_pipeline.framings.base import framing_of
from input_pipeline.framings.related.selection import rows_for_selection
from input_pipeline.splits.plan import SplitPlan, SplitRules
from input_pipeline.values import cells_by_name, values_of
from trainer.export.summary import Importance
from trainer.fitting.column_worth import HeldOutModels
from trainer.loading.column_choice import ChoiceStep, ColumnChoice
from trainer.loading.data import Data
from utils.errors import InputError, listing

# A step keeps this share of the columns, except that the last few above the limit go one at a time.
# The steps below the limit only complete the report's curve.
_KEPT_SHARE, _KEPT_SHARE_BELOW_LIMIT, _CAREFUL_STEPS = 0.65, 0.5, 4
# With fewer, some columns would suit the validation rows by luck, and flatter the job's score.
_VALIDATION_ROWS_PER_COLUMN = 30


def choose_columns(data: Data, limit: int) -> ColumnChoice:
    """Leave out columns step by step, and return the record of what each step cost."""
    names = [column.name for column in data.schema.features()]
    exposure = data.schema.with_role("exposure")
    required = [*data.target.directions, *([exposure.name] if exposure else [])]
    fewest = max(len(required), 2 if exposure else 1)  # An exposure alone is nothing to learn from.
    if limit < fewest:
        raise InputError(
            f"--max_columns {limit} is too few, since other flags need {listing(required)}. Give "
            f"at least {fewest}."
        )
    never_validating: list[int] = []
    if len(data.plan.validation) < _VALIDATION_ROWS_PER_COLUMN * len(names):
        data, never_validating = _on_rows_set_apart(data)
    steps: list[ChoiceStep] = []
    kept: list[str] = []
    # An export also takes columns that it cannot use, such as identifiers. They go at once.
    left_out = [x.name for x in data.schema.inputs if x.role == "feature" and x.name not in names]
    while True:
        models = HeldOutModels.quick(_with_columns(data, names))
        steps.append(ChoiceStep(columns=len(names), score=models.score(), left_out=left_out))
        if len(names) <= limit and not kept:
            kept = names
        if len(names) <= fewest:
            break
        ranking = [*required, *(x for x in _ranking(models.importance()) if x not in required)]
        count = max(fewest, _next_count(len(names), limit))
        names, left_out = ranking[:count], ranking[count:]
    return ColumnChoice(
        metric=models.head.metric,
        limit=limit,
        steps=steps,
        names=kept,
        never_validating=never_validating,
    )


def _on_rows_set_apart(data: Data) -> tuple[Data, list[int]]:
    """Return the data with a split of only some rows, and those rows' positions in the table.

    They are a half of the rows that the job would split by chance, or else its training rows.
    """
    plan, seed = data.plan, data.options.seed
    if plan.by in ("time", "user"):
        rows, positions = plan.rows.take(plan.training), []
    else:
        rows = rows_for_selection(plan.rows, seed)
        assert rows.sources is not None
        positions = rows.sources.tolist()
    rules = SplitRules(seed, cross_validates=True, whole_groups=data.options.has_queries)
    return replace(data, plan=SplitPlan.of(rows, rules)), positions


def _next_count(count: int, limit: int) -> int:
    """Return how many columns the step after one of `count` columns keeps."""
    if count <= limit:
        return int(count * _KEPT_SHARE_BELOW_LIMIT)
    return min(count - 1, max(limit + _CAREFUL_STEPS, int(count * _KEPT_SHARE)))


def _ranking(by_prefix: dict[str, Importance]) -> list[str]:
    """Return the columns, the most important first. Each of several targets has an equal say."""
    shares: dict[str, float] = {}
    for importance in by_prefix.values():
        total = np.abs(list(importance.effects.values())).sum() or 1
        for name, effect in importance.effects.items():
            shares[name] = shares.get(name, 0) + effect / total
    return sorted(shares, key=lambda name: -shares[name])


def _with_columns(data: Data, names: list[str]) -> Data:
    """Return the job's rows in memory and their split, as if they had only these features."""
    dropped = {column.name for column in data.schema.features()} - set(names)
    columns = [
        column.model_copy(update={"role": "dropped"}) if column.name in dropped else column
        for column in data.schema.columns
    ]
    schema, rows = data.schema.with_columns(columns), data.plan.rows
    if exposure := framing_of(data.schema).exposure:
        rows = exposure.amounts(rows)  # The framing makes them rates again.
    values = values_of(schema, cells_by_name(data.schema, rows.values.source_rows()))
    rows = framing_of(schema).labelled_examples(replace(rows, values=values), "")
    return replace(data, schema=schema, plan=replace(data.plan, rows=rows))
