"""Refusing a job that cannot keep the promise of `--increasing` or `--decreasing`.

Those flags promise that the prediction never falls, or never rises, as a column grows.
"""

from input_pipeline.labels.target import Target
from input_pipeline.schema import Schema
from trainer.job.options import TrainOptions
from utils.errors import InputError, suggestion

# How the messages put a column's role and kind.
_ROLES = {"target": "is the target", "dropped": "is left out by --to_drop"}
_KINDS = {"categorical": "categories", "text": "text"}


def require_monotone_possible(options: TrainOptions, schema: Schema, target: Target) -> None:
    """Raise an `InputError` that names the first flag or column in the way."""
    for flag, names in (("--increasing", options.increasing), ("--decreasing", options.decreasing)):
        if names and (fault := _fault_of_job(options, target)):
            raise InputError(f"{flag} {fault}")
        for name in names:
            if fault := _fault_of_column(name, options, schema):
                raise InputError(f"{flag} names {name!r}, which {fault}")


def _fault_of_job(options: TrainOptions, target: Target) -> str | None:
    """Return the end of a sentence on why the prediction cannot rise or fall, if it cannot."""
    if not options.has_target:
        return f"needs a prediction, and {target.task} has none. Leave it out."
    if len(target.classes) > 2:
        return (
            f"needs an amount or two classes, but {options.target_var!r} has "
            f"{len(target.classes):,} classes. Name the positive one with --condition."
        )
    return None


def _fault_of_column(name: str, options: TrainOptions, schema: Schema) -> str | None:
    """Return the end of a sentence on why a flag cannot name this column, if it cannot."""
    if name not in schema.names:
        known = [column.name for column in schema.features("numeric", "datetime")]
        return f"is not a column. {suggestion(name, known or schema.names)}"
    if name in options.increasing and name in options.decreasing:
        return "--decreasing names too. Choose one direction."
    column = schema.named(name)
    if column.role != "feature":
        role = _ROLES.get(column.role, f"is the {column.role} column")
        return f"{role}. Name a column that the model learns from."
    if column.kind == "ignored":
        reason = f", since {column.reason}" if column.reason else ""
        return f"is left out{reason}. To learn from it, give it a kind with --data_type."
    if column.kind in _KINDS:
        return (
            f"is read as {_KINDS[column.kind]}, and so has no order. If it holds numbers or dates, "
            "say so with --data_type."
        )
    return None
