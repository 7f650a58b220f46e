"""Reading a block's labels: class ids or amounts, for one target or several."""

from dataclasses import replace

import numpy as np

from input_pipeline.column import Column
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.labels.events import read_known_anomalies, with_events
from input_pipeline.labels.filter import LabelFilter
from input_pipeline.labels.target import MISSING, UNSEEN, Target
from input_pipeline.quantities.outliers import is_far
from input_pipeline.rows import Rows
from input_pipeline.values import category_keys
from utils.arrays import Array
from utils.metrics import DOMAINS

# An amount that lies this many widths of the usual range away from it gets a notice.
_FAR_LABEL_WIDTHS = 1000


def read_labels(reader: BlockReader, target: Target) -> tuple[Array, Array]:
    """Return each row's label, and whether it has one. Several targets get a column each.

    A class that training never saw gets the id after the last class, which no model can predict.
    """
    schema = reader.schema
    if not schema.targets:
        return read_known_anomalies(reader, target), np.ones(reader.block.rows, bool)
    if not target.targets:
        labels, labelled = _read_target(reader, schema.targets[0], target)
        if schema.query_names:
            fix = "A relevance is 0 for a row of no use, and higher for a better one."
            reader.refuse(schema.targets[0].name, labelled & (labels < 0), fix)
        if schema.with_role("label"):
            return with_events(reader, labels, labelled), labelled
        return labels, labelled
    columns = []
    for name, part in target.targets.items():
        labels, labelled = _read_target(reader, schema.named(name), part)
        columns.append(np.where(labelled, labels, np.nan))
    labels = np.stack(columns, axis=1)
    return labels, has_label(labels)


def has_label(labels: Array) -> Array:
    """Tell which rows have a label: a class id, an amount, or any of several targets' labels."""
    if labels.dtype.kind == "i":
        return labels >= 0
    return np.isfinite(labels).reshape(len(labels), -1).sum(axis=1) > 0


def unseen_labels(labels: Array, target: Target) -> Array:
    """Tell which of these labels are of a class that training never saw."""
    # A numeric target has no classes. It gets NaN, which equals no label.
    unseen_ids = [len(part.classes) or np.nan for part in target.by_prefix.values()]
    return labels == (unseen_ids if target.targets else unseen_ids[0])


def blanked(labels: Array, unwanted: Array) -> tuple[Array, Array]:
    """Return the labels without the `unwanted` ones, and whether each row still has any."""
    labels = np.where(unwanted, MISSING if labels.dtype.kind == "i" else np.nan, labels)
    return labels, has_label(labels)


def with_known_labels(rows: Rows, target: Target) -> Rows:
    """Return the rows without the labels of classes that training never saw."""
    unseen = unseen_labels(rows.labels, target)
    if not unseen.any():
        return rows
    labels, labelled = blanked(rows.labels, unseen)
    return replace(rows, labels=labels).take(np.flatnonzero(labelled))


def _read_target(reader: BlockReader, column: Column, target: Target) -> tuple[Array, Array]:
    """Return one target's labels and which rows have one, and count its faults in the reader."""
    cells = reader.block.columns[column.name]
    wanted = LabelFilter.of(target).kept(cells)
    reader.count("filtered", column.name, ~wanted)
    labels = reader.read(column)
    blank_fault = "partly labelled" if len(reader.schema.targets) > 1 else "unlabelled"
    if column.kind == "numeric":
        reader.count(blank_fault, column.name, wanted & np.isnan(labels))
        labelled = wanted & ~np.isnan(labels)
        _check_amounts(reader, column.name, target.objective, labels, labelled)
        reader.count("far", column.name, labelled & is_far(column, labels, _FAR_LABEL_WIDTHS))
        return np.where(wanted, labels, np.nan), labelled
    ids = target.class_ids(column, labels)
    reader.count(blank_fault, column.name, wanted & (ids == MISSING))
    knows_all_training_labels = column.distinct <= len(column.vocabulary)
    if target.merged and knows_all_training_labels:
        # All labels but the positive one are merged into one class, so a new one is negative too.
        is_new = ~np.isin(labels, category_keys(column, column.spellings))
        reader.count("new negative", column.name, wanted & is_new)
    reader.count("seen", column.name, wanted & (ids >= 0))
    reader.count("unseen", column.name, wanted & (ids == UNSEEN))
    ids = np.where(ids == UNSEEN, len(target.classes), ids)
    return np.where(wanted, ids, MISSING), wanted & (ids != MISSING)


def _check_amounts(
    reader: BlockReader, name: str, objective: str, labels: Array, labelled: Array
) -> None:
    """Refuse an amount that the objective cannot take, or that has no exposure behind it.

    An exposure is the time or amount at risk, such as the years for which a policy ran. It must be
    above 0, or may be 0 where the label is 0 too.
    """
    if domain := DOMAINS.get(f"{objective}_deviance"):
        is_allowed, description = domain
        fix = f"--objective {objective} needs a target that is {description}."
        reader.refuse(name, labelled & ~is_allowed(labels), f"{fix} Correct it, or choose another.")
    if column := reader.schema.with_role("exposure"):
        exposures = reader.read(column)
        is_possible = (exposures > 0) | ((exposures == 0) & (labels == 0))
        reader.refuse(column.name, labelled & ~is_possible, "Give the row an exposure above 0.")
