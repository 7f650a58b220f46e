"""Profiling a table: inferring its schema from its training rows.

Each column gets a *role*, such as feature, target or weight, and one pass summarises its cells. A
column with a *notation*, such as a unit after each number, is summarised again without that. The
summary then decides the column's *kind*: numeric, datetime, categorical, text or ignored. Last come
its *formats*, such as a currency. If those change its values, its statistics are measured again.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from input_pipeline.column import Column
from input_pipeline.labels.filter import LabelFilter
from input_pipeline.options import ColumnOptions, Kind, ReadOptions, Role, names_in
from input_pipeline.profile.formats import FormatInference
from input_pipeline.profile.kinds import KindInference
from input_pipeline.profile.notation import Notation, likely_notation
from input_pipeline.profile.roles import column_roles
from input_pipeline.profile.table_survey import TableSurvey
from input_pipeline.profile.targets import infer_target_kind
from input_pipeline.profile.two_readings import ReadingHints
from input_pipeline.reading.block import MAX_COLUMNS, Block
from input_pipeline.reading.table import Table
from input_pipeline.schema import Schema, aliases
from utils.errors import InputError, listing

_QUANTITIES = ("numeric", "datetime")
# The quantiles stored for each column, in tables of up to so many columns. It bounds the schema.
_QUANTILES_UP_TO = {500: 513, 2000: 65, MAX_COLUMNS: 17}


@dataclass(frozen=True)
class Profile:
    """A table's schema, and the notices that explain it to the user."""

    schema: Schema
    notices: list[str]


def profile(
    table: Table,
    reading: ReadOptions,
    options: ColumnOptions,
    target_kind: Kind | None = None,
    labels: LabelFilter | None = None,
    chosen: Callable[[Block], Any] | None = None,
    group_kinds: Mapping[str, Kind] | None = None,
    *,
    prefers_amounts: bool = False,
    earlier: Schema | None = None,
    task_roles: Mapping[str, Role] | None = None,
) -> Profile:
    """Decide each column's role, kind, formats and statistics from the table's training rows.

    Args:
        target_kind: `numeric` or `categorical`. By default, what the target's cells suggest.
        labels: Only rows that pass this filter count.
        chosen: Only the rows that this function marks in a block, a batch of raw rows, count.
        group_kinds: The group columns' kinds in the job that this one continues. A group is read
            as categories unless that or `--schema` makes it numbers or dates.
        prefers_amounts: Whether a target of a few whole numbers holds amounts, not classes.
        earlier: Another job's schema, whose kinds and input names are kept. Default: `--schema`.
        task_roles: The roles that the task gives to some flags' columns, in place of the usual.
    """
    table.require_same_columns()
    roles = column_roles(table, options, task_roles)
    if earlier is None and options.schema_path:
        earlier = Schema.read(options.schema_path)
    earlier_inputs = {column.name: column for column in earlier.inputs} if earlier else {}
    kinds = {name: column.kind for name, column in earlier_inputs.items()} | options.data_type
    if target_kind:
        kinds |= dict.fromkeys(options.target_names, target_kind)
    groups, group_kinds = options.group_columns, dict(group_kinds or {})
    for name in groups:
        if name in earlier_inputs and name not in options.data_type:
            group_kinds[name] = earlier_inputs[name].kind

    fully_counted = {name for name, kind in kinds.items() if kind == "categorical"}
    fully_counted |= {*options.target_names, *groups, *names_in(options.event_column)}
    survey = TableSurvey(reading, options, labels or LabelFilter(), chosen, fully_counted)
    summaries, conventions, label_notices = survey.summarise(table, {})
    notices = table.notices() + _schema_changes(earlier, table, options) + label_notices

    hints = ReadingHints(conventions, table.delimiter, reading.decimal)
    quantiles = next(count for width, count in _QUANTILES_UP_TO.items() if len(roles) <= width)
    notations = {}
    for name, role in roles.items():
        if kinds.get(name, "numeric") in _QUANTITIES and name not in groups:
            notation = likely_notation(summaries[name], is_target=role == "target")
            if notation != Notation():
                notations[name] = notation
    plain_summaries = survey.summarise(table, notations).columns if notations else {}

    inputs = [name for name, role in roles.items() if role in ("feature", "key", "exposure")]
    input_aliases = aliases(inputs, {name: x.alias or name for name, x in earlier_inputs.items()})
    columns, stale = [], []
    for name, role in roles.items():
        kind, is_declared = kinds.get(name), name in options.data_type
        if role == "target" and kind not in ("numeric", "categorical", "ignored"):
            summary = plain_summaries.get(name, summaries[name])
            kind = infer_target_kind(name, summary, prefers_amounts=prefers_amounts)
        inference = KindInference(name, summaries[name], hints, quantiles)
        if name in notations and kind != "categorical":
            plain = KindInference(name, plain_summaries[name], hints, quantiles, notations[name])
            if kind == "numeric" or plain.infer_column_kind() in _QUANTITIES:
                inference = plain
        column = _column(inference, role, kind, options.time_column)
        if name in groups and name != options.time_column and column.kind in _QUANTITIES:
            column = _as_group(inference, column, group_kinds.get(name))
        if name in earlier_inputs and column.kind == "ignored" and not is_declared:
            column = column.model_copy(update={"reason": earlier_inputs[name].reason})
        column = column.model_copy(update={"role": role, "alias": input_aliases.get(name)})
        formats = FormatInference(column, inference.summary, is_declared=is_declared)
        columns.append(formats.column)
        notices += inference.notices + formats.notices
        if formats.notices:
            stale.append(formats.column)
    schema = Schema(
        rows=summaries[table.names[0]].rows,
        columns=columns,
        delimiter=table.delimiter,
        headerless=table.headerless,
        na_values=list(reading.na_values),
        date_format=reading.date_format,
    )
    return Profile(survey.remeasure(table, schema, stale) if stale else schema, notices)


def _column(
    inference: KindInference, role: Role, kind: Kind | None, time_column: str | None
) -> Column:
    """Return the column in the kind that its role needs, else in `kind`, else as inferred.

    Raises if a column must hold numbers or dates, but most of its cells cannot be read as those.
    """
    name, summary = inference.name, inference.summary
    if name == time_column:
        if kind not in _QUANTITIES:
            if kind:
                inference.notices.append(
                    f"--time_column must have an order, so {name!r} is not read as {kind}."
                )
            kind = "datetime" if summary.is_mostly("datetime") else "numeric"
    elif role == "exposure":
        kind = "numeric"
    elif role == "label":
        kind = "categorical"
    elif role == "key":
        return inference.ignored("it is the key")
    elif role == "query":
        # No model sees it, but queries are told apart as categories are: 3.1 may not be 3.10.
        style = inference.as_kind("categorical").style
        inference.notices.clear()
        return inference.ignored("it is the query").model_copy(update={"style": style})
    elif role in ("split", "dropped") or kind == "ignored":
        return inference.ignored("it was left out by request")
    elif role == "weight":
        kind = "numeric"
    if kind is None:
        return inference.inferred()
    unreadable = summary.examples.get(f"not {kind}")
    if unreadable and not summary.is_mostly(kind, 0.5):
        needs = "numbers" if kind == "numeric" else "dates"
        flags = "--task_type or --name" if role == "target" else "--data_type or --na_values"
        raise InputError(
            f"the column {name!r} must hold {needs}, but most cells are like {unreadable}. "
            f"Check {flags if kind == 'numeric' else '--date_format'}."
        )
    return inference.as_kind(kind)


def _as_group(inference: KindInference, column: Column, earlier_kind: Kind | None) -> Column:
    """Make a group column of numbers or dates categorical, unless an earlier job did not."""
    if earlier_kind != column.kind:
        inference.notices.clear()
        return inference.as_kind("categorical")
    inference.notices.append(
        f"the group {column.name!r} stays {column.kind}, as in the earlier job, so models take it "
        f"for a quantity. In a new job, --data_type \"{{{column.name!r}: 'object'}}\" mends that."
    )
    return column


def _schema_changes(earlier: Schema | None, table: Table, options: ColumnOptions) -> list[str]:
    """Return notices of the inputs that the table has gained or lost since an earlier schema."""
    if earlier is None:
        return []
    notices, source = [], "--schema" if options.schema_path else "the earlier model"
    if new := [name for name in table.names if name not in (*earlier.names, *options.to_drop)]:
        notices.append(f"{listing(new)}: not in {source}, so clients must now send it too.")
    remaining = set(table.names) - set(options.to_drop)
    if gone := [column.name for column in earlier.inputs if column.name not in remaining]:
        notices.append(f"{listing(gone)}: in {source}, but no longer an input.")
    return notices
