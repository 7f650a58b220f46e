"""Deciding what a job takes from the model of `--warm_start_from`, so that validation stays true.

A search takes only its members' settings. A network also takes its weights, and those remember the
rows that they learned. So such rows must not validate. The earlier export's sketch of its training
rows tells them, and errs only towards calling a new row learned.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from input_pipeline.dataset.dataset import Dataset, Tables
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.decoding.row_reader import row_fingerprints
from input_pipeline.labels.target import Target
from input_pipeline.reading.block import Block
from input_pipeline.reading.table import Table
from input_pipeline.schema import Schema
from input_pipeline.splits.plan import SplitPlan, SplitRules
from models.model import FittedModel
from models.options import ModelOptions
from trainer.job.options import TrainOptions
from trainer.loading.earlier_model import EarlierModel
from utils.arrays import Array
from utils.errors import InputError, listing
from utils.frozen import Description
from utils.log import notice

_FEWEST_VALIDATION_ROWS = 30
# If so many of the earlier rows are here again, there are no others to speak of.
_NEARLY_ALL = 0.99


@dataclass(frozen=True)
class WarmStart:
    """What a job takes over from an earlier model, beside its flags and its columns' kinds.

    Attributes:
        members: For a search, the leaderboard's entries of the earlier ensemble.
        network: For a network, the model whose weights it starts from.
        learned: The positions in the training table of the rows that those weights may have
            learned.
        has_other_rows: Whether those weights have also learned rows that this job does not have.
    """

    members: list[Description]
    network: FittedModel | None = None
    learned: Array | None = None
    has_other_rows: bool = False


class _OnlySettings(Exception):
    """The earlier weights cannot be used. The message says why, and calls them "they"."""


def warm_start_for(
    earlier: EarlierModel,
    options: TrainOptions,
    tables: Tables,
    dataset: Dataset,
    rules: SplitRules,
) -> WarmStart:
    """Decide what the job takes, with a notice if a network has to do without the weights."""
    earlier.require_task(dataset.target.task)
    _note_columns_left_out(earlier, options, dataset.schema)
    if not options.family.is_network:
        if options.searches and not earlier.members:
            notice(f"{earlier.path} lists no ensemble, so only its columns' kinds are kept.")
        return WarmStart(earlier.members)
    try:
        return _with_weights(earlier, options, tables, dataset, rules)
    except _OnlySettings as reason:
        notice(f"the network takes the settings of {earlier.path}, but not its weights: {reason}.")
        return WarmStart([])


def _note_columns_left_out(earlier: EarlierModel, options: TrainOptions, schema: Schema) -> None:
    """Name the columns that are left out only because the earlier model did not learn from them."""
    dropped = {x.name for x in schema.columns if x.role == "dropped"} - set(options.to_drop)
    if names := [
        x.name for x in earlier.schema.columns if x.name in dropped and x.role != "feature"
    ]:
        notice(
            f"{listing(names)}: left out, as by {earlier.path}. To learn from such a column, give "
            "its kind in --data_type."
        )


def _with_weights(
    earlier: EarlierModel,
    options: TrainOptions,
    tables: Tables,
    dataset: Dataset,
    rules: SplitRules,
) -> WarmStart:
    """Return the start from the earlier weights, or raise if that would not be sound."""
    sketch = earlier.learned_rows
    takes_sequences = earlier.schema.framing.example_shape or dataset.schema.framing.example_shape
    # A row is known by its cells and its label, and a censored row's duration keeps growing.
    has_growing_labels = earlier.schema.with_role("label")
    if sketch is None or takes_sequences or has_growing_labels:
        raise _OnlySettings("nothing tells which of these rows they have learned")
    if earlier.network is None or options.name != earlier.flags["name"]:
        raise _OnlySettings(f"that export holds none that {options.name} can take over")
    earlier_layout = _layout(ModelOptions.parse(earlier.flags), earlier.target)
    if _layout(options, dataset.target) != earlier_layout:
        raise _OnlySettings("its layers, its classes or its loss are not the same")

    fingerprints = _fingerprints(tables.training, earlier.schema)
    held_out = [_fingerprints(x, earlier.schema) for x in (tables.validation, tables.test) if x]
    if options.split_column:
        marked = [dataset.validation.rows()] if dataset.validation.offered else []
        marked += [] if tables.test else dataset.test
        held_out += [fingerprints[rows.sources] for rows in marked]
    if any(sketch.learned_share(sketch.matches(rows)) for rows in held_out):
        raise _OnlySettings("they have learned some of the validation or test rows")
    learned = np.flatnonzero(sketch.may_hold(fingerprints))
    if not (dataset.validation.offered or _can_validate(dataset, rules, learned)):
        raise _OnlySettings("they have learned so many of the rows that too few could validate it")
    repeated_rows = len(fingerprints) * (sketch.learned_share(sketch.matches(fingerprints)) or 0)
    has_other_rows = repeated_rows < _NEARLY_ALL * earlier.schema.rows
    return WarmStart([], earlier.network, learned, has_other_rows)


def _layout(options: ModelOptions, target: Target) -> tuple[object, ...]:
    """Return what two networks must agree in for one's weights to mean the same in the other."""
    outputs = [(name, part.classes, part.objective) for name, part in target.by_prefix.items()]
    return options.layer_widths, options.activation_fn, options.degree, outputs


def _fingerprints(table: Table, schema: Schema) -> Array:
    """Hash each of a table's rows as the job with this schema hashed its training rows."""
    needed = [column.name for column in (*schema.features(), *schema.label_columns)]
    if absent := [name for name in needed if name not in table.names]:
        raise _OnlySettings(
            f"without {listing(absent)}, nothing tells which rows they have learned"
        )
    return np.concatenate(list(table.map(partial(_block_fingerprints, schema))))


def _block_fingerprints(schema: Schema, block: Block) -> Array:
    return row_fingerprints(BlockReader(block, schema))


def _can_validate(dataset: Dataset, rules: SplitRules, learned: Array) -> bool:
    """Tell whether enough rows can validate, if those at these positions must train."""
    try:
        plan = SplitPlan.of(dataset.training.rows(), rules, dataset.must_train_with(learned))
    except InputError:
        return False
    return len(plan.validation) >= _FEWEST_VALIDATION_ROWS
