"""Profiling a table into a schema."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from input_pipeline.column import Column, Role
from input_pipeline.decoding.split_column import marks_of
from input_pipeline.labels.filter import LabelFilter
from input_pipeline.options import ColumnOptions, Kind, ReadOptions
from input_pipeline.profile.formats import FormatInference, remeasured, spreads_of
from input_pipeline.profile.kinds import KindInference
from input_pipeline.profile.summary import ColumnSummary
from input_pipeline.profile.survey import Dressing, Rules, summarise
from input_pipeline.profile.targets import target_kind as kind_of_target
from input_pipeline.reading.block import MAX_COLUMNS, Block, Conventions
from input_pipeline.reading.table import Table
from input_pipeline.rows import TRAIN
from input_pipeline.schema import Schema, aliases
from input_pipeline.sketches import Spread
from utils.errors import InputError, listing

_MOST_INFERRED_CLASSES = 20
_QUANTITIES = ("numeric", "datetime")
_QUANTILES_UP_TO = {500: 513, 2000: 65, MAX_COLUMNS: 17}  # By columns, to bound the schema's size.


@dataclass(frozen=True)
class Profile:
    schema: Schema
    notices: list[str]


def profile(
    table: Table,
    reading: ReadOptions,
    options: ColumnOptions,
    target_kind: Kind | None = None,
    labels: LabelFilter | None = None,
    chosen: Callable[[Block], Any] | None = None,
    group_kind: Kind | None = None,
    *,
    prefers_amounts: bool = False,
) -> Profile:
    """A target is `numeric` or `categorical`: as given, else as its cells suggest.

    If the job `prefers_amounts`, a few whole numbers are amounts too.

    Only training rows count: those that the split column, `labels` and `chosen` all allow. A group
    is never a quantity, unless `--schema` or a job that goes on, by its `group_kind`, says so.
    """
    table.require_same_columns()
    roles = column_roles(table, options)
    earlier = Schema.read(options.schema_path) if options.schema_path else None
    kept = {column.name: column for column in earlier.inputs} if earlier else {}
    kinds: dict[str, Kind] = {name: column.kind for name, column in kept.items()}
    kinds |= options.data_type
    kinds |= dict.fromkeys(options.target_names, target_kind) if target_kind else {}

    if (group := options.group_column) in kept and group not in options.data_type:
        group_kind = kept[group].kind
    counted = {
        *options.target_names,
        group or "",
        *(name for name in kinds if kinds[name] == "categorical"),
    }
    rules = Rules(reading, counted, {})
    survey = _Survey(rules, options, labels or LabelFilter(), chosen)
    rows, conventions, summaries, unmatched = survey.of(table)
    notices = table.notices() + (_changes(earlier, table, options) if earlier else [])
    notices += unmatched
    inputs = [name for name in table.names if roles[name] in ("feature", "key", "exposure")]
    names = aliases(inputs, {name: column.alias or name for name, column in kept.items()})
    columns = []
    quantiles = next(count for most, count in _QUANTILES_UP_TO.items() if len(roles) <= most)
    facts = rows, conventions, table.delimiter, reading.decimal, quantiles
    inferences = {name: KindInference(name, summaries[name], *facts) for name in table.names}
    dressings = {
        name: inferences[name].likely_dressing(is_target=roles[name] == "target")
        for name in table.names
        if kinds.get(name, "numeric") in _QUANTITIES and name != group
    }
    bare, stale = _undressed(inferences, dressings, survey, table), []
    for name in table.names:
        inference, kind = bare.get(name, inferences[name]), kinds.get(name)
        if roles[name] == "target" and kind not in ("numeric", "categorical", "ignored"):
            declared = inference.summary.tallies["declared categorical"] and not prefers_amounts
            most = 0 if prefers_amounts else _MOST_INFERRED_CLASSES
            kind = "categorical" if declared else kind_of_target(inference, most)
        if kind == "categorical" or (
            name in bare and kind != "numeric" and inference.infer_column_kind() not in _QUANTITIES
        ):
            inference = inferences[name]
        column = _column(inference, roles[name], kind, options)
        if name == group != options.time_column and column.kind in ("numeric", "datetime"):
            column = _as_group(inference, column, group_kind)
        if name in kept and column.kind == "ignored" and name not in options.data_type:
            column = column.model_copy(update={"reason": kept[name].reason})
        column = column.model_copy(update={"role": roles[name], "alias": names.get(name)})
        formats = FormatInference(column, inference, is_declared=name in options.data_type)
        columns.append(formats.column)
        if formats.is_stale:
            stale.append(formats.column)
        notices += inference.notices
    schema = Schema(
        rows=rows,
        columns=columns,
        delimiter=table.delimiter,
        headerless=table.headerless,
        na_values=list(reading.na_values),
        date_format=reading.date_format,
    )
    return Profile(survey.remeasure(table, schema, stale), notices)


def column_roles(table: Table, options: ColumnOptions) -> dict[str, Role]:
    table.require([name for name in options.target_names if name], "for --target_var")
    for flag in (f"{name}_column" for name in ("key", "weight", "exposure", "group", "time")):
        if name := getattr(options, flag):
            table.require([name], f"for --{flag}")
    table.require([options.split_column] if options.split_column else [], "for --split_column")
    table.require(options.data_type, "for --data_type")
    dropped = [
        name
        for given in options.to_drop
        for name in (given.split() if _is_several(given, table.names) else [given])
    ]
    table.require(dropped, "for --to_drop")
    roles: dict[str | None, Role] = {
        options.key_column: "key",
        **dict.fromkeys(options.target_names, "target"),
        options.weight_column: "weight",
        options.exposure_column: "exposure",
        options.split_column: "split",
    }
    if clash := [name for name in dropped if name in roles]:
        raise InputError(f"--to_drop names {clash[0]!r}, which is the {roles[clash[0]]} column.")
    return {
        name: roles.get(name, "dropped" if name in dropped else "feature") for name in table.names
    }


def _is_several(given: str, names: list[str]) -> bool:
    return given not in names and any(piece in names for piece in given.split())


@dataclass(frozen=True)
class _Survey:
    rules: Rules
    options: ColumnOptions
    labels: LabelFilter
    chosen: Callable[[Block], Any] | None

    def of(self, table: Table) -> tuple[int, Conventions, dict[str, ColumnSummary], list[str]]:
        """The last are notices of labels that matched nothing."""
        total, matched, any_row = None, set[str](), False
        for found, labels in table.map(self._summarised):
            matched, any_row = matched | labels, True
            if total and found:
                merged = {name: summary + found[2][name] for name, summary in total[2].items()}
                found = [total[0] + found[0], total[1], merged]
            total = found or total
        unmatched = self.labels.notices(matched)
        if total:
            return total[0], total[1], total[2], unmatched
        if any_row and self.labels:
            raise InputError(
                " ".join(["--keep_labels and --drop_labels leave no row.", *unmatched])
            )
        if self.options.split_column:
            raise InputError(f"no row has 'train' in the column {self.options.split_column!r}.")
        raise InputError(f"{table.name} has a header but no rows.")

    def remeasure(self, table: Table, schema: Schema, stale: list[Column]) -> Schema:
        """Return the schema with new statistics for the `stale` columns. That takes a pass."""
        if not stale:
            return schema
        parts = list(
            table.map(partial(self._spreads, schema.model_copy(update={"columns": stale})))
        )
        fresh = {
            x.name: remeasured(x, [part[x.name] for part in parts], schema.rows) for x in stale
        }
        return schema.model_copy(update={"columns": [fresh.get(x.name, x) for x in schema.columns]})

    def _spreads(self, schema: Schema, block: Block) -> dict[str, tuple[Spread, int]]:
        return spreads_of(schema, self._training_rows(block)[0])

    def _summarised(self, block: Block) -> tuple[list[Any] | None, set[str]]:
        block, matched = self._training_rows(block)
        return summarise(block, self.rules) if block.rows else None, matched

    def _training_rows(self, block: Block) -> tuple[Block, set[str]]:
        """The rows that count, and the labels of the filter that matched some row."""
        masks, matched = [self.chosen(block)] if self.chosen else [], set[str]()
        if self.options.split_column:
            masks.append(marks_of(block.columns[self.options.split_column]) == TRAIN)
        if self.labels:
            cells = block.columns[str(self.options.target_var)]
            masks, matched = [*masks, self.labels.kept(cells)], self.labels.matched(cells)
        return block.only(np.all(masks, axis=0)) if masks else block, matched


def _undressed(
    inferences: dict[str, KindInference],
    dressings: dict[str, Dressing],
    survey: _Survey,
    table: Table,
) -> dict[str, KindInference]:
    """The columns that have a unit or words for a gap, without those. That takes a pass."""
    dressings = {name: dressing for name, dressing in dressings.items() if dressing != Dressing()}
    if not dressings:
        return {}
    summaries = replace(survey, rules=replace(survey.rules, dressings=dressings)).of(table)[2]
    return {
        name: replace(inferences[name], summary=summaries[name], dressing=dressing, notices=[])
        for name, dressing in dressings.items()
    }


def _column(
    inference: KindInference, role: Role, kind: Kind | None, options: ColumnOptions
) -> Column:
    if inference.name == options.time_column:
        if kind not in ("numeric", "datetime"):
            refusal = (
                f"--time_column must have an order, so {inference.name!r} is not read as {kind}."
            )
            inference.notices += [refusal] * bool(kind)
            kind = "datetime" if inference.is_mostly("datetime") else "numeric"
    elif role == "exposure":
        kind = "numeric"
    elif role in ("key", "split", "dropped") or kind == "ignored":
        return inference.ignored("it was left out by request" if role != "key" else "it is the key")
    elif role == "weight":
        kind = "numeric"
    if kind is None:
        return inference.inferred()
    unread = inference.summary.examples.get(f"not {kind}")
    if unread and not inference.is_mostly(kind, 0.5):
        needs = "numbers" if kind == "numeric" else "dates"
        fix = "--task_type or --name" if role == "target" else "--data_type or --na_values"
        raise InputError(
            f"the column {inference.name!r} must hold {needs}, but most cells are like {unread}. "
            f"Check {fix if kind == 'numeric' else '--date_format'}."
        )
    return inference.as_kind(kind)


def _as_group(inference: KindInference, column: Column, earlier: Kind | None) -> Column:
    if column.role != "feature":
        return column
    if earlier != column.kind:
        inference.notices.clear()
        return inference.as_kind("categorical")
    inference.notices.append(
        f"the group {column.name!r} stays {column.kind}, as in the earlier job, so models take it "
        f"for a quantity. In a new job, --data_type \"{{{column.name!r}: 'object'}}\" mends that."
    )
    return column


def _changes(earlier: Schema, table: Table, options: ColumnOptions) -> list[str]:
    new = [name for name in table.names if name not in (*earlier.names, *options.to_drop)]
    gone = [column.name for column in earlier.inputs if column.name not in table.names]
    notices = [f"{listing(new)}: not in --schema, so clients must now send it too."] * bool(new)
    return notices + [f"{listing(gone)}: in --schema, but no longer an input."] * bool(gone)
