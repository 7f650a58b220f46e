"""Loading a job's data: reading, checking and splitting its rows, before any training.

To *settle* something, such as how a column is read, is to decide it from the training data.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np

from input_pipeline.dataset.dataset import Capacity, Dataset, Tables
from input_pipeline.dataset.planning import plan_split
from input_pipeline.dataset.spool import ShuffledRows
from input_pipeline.framings.base import framing_class
from input_pipeline.labels.leaks import leaking_columns
from input_pipeline.labels.target import Target
from input_pipeline.learned_rows import LearnedRows
from input_pipeline.reading.block import Block
from input_pipeline.reading.table import Data as Source
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.splits.plan import SplitPlan, SplitRules
from models.heads.registry import head_for
from models.nodes.chronos import Chronos
from trainer.job.folder import EarlierRun
from trainer.job.options import TrainOptions
from trainer.loading.column_choice import ColumnChoice
from trainer.loading.earlier_model import EarlierModel
from trainer.loading.held_out import Overlaps, overlaps_of
from trainer.loading.in_memory import label_types
from trainer.loading.pretrained.source import load_pretrained
from trainer.loading.settling import Settler
from trainer.loading.several import require_labels_to_learn
from trainer.loading.tables import open_tables
from trainer.loading.warm_start import WarmStart, warm_start_for
from utils.errors import InputError
from utils.frozen import Description
from utils.log import notice
from utils.stopwatch import Stopwatch
from utils.user_code import fingerprints

_SAMPLE_ROWS = 128  # Bounds the time that checking an export takes.


@dataclass(frozen=True)
class Data:
    """A job's rows, with everything that was settled about them.

    Attributes:
        options: The job's options.
        tables: The opened tables.
        overlaps: The files that two of the training, validation and test paths both name.
        schema: The columns. If validation holds out whole groups or the latest times, their
            statistics leave out what those rows added.
        refit_schema: The columns for a model that learns the validation rows too.
        profiled_schema: The columns with the statistics of every row that the profile saw.
        target: What is predicted, with its classes' counts.
        capacity: How many rows the job may hold in memory.
        plan: The training and validation rows in memory, and their folds.
        held_rows: How many of the training rows are in memory.
        training_rows: How many training rows there are in all.
        test_rows: How many test rows there are.
        test: The test rows, in batches.
        validation_with_new_classes: All validation rows, if some are of classes that training
            lacks. The plan leaves those out, since no learner can take them, but they are scored.
        learned_rows: A sketch by which an export can tell rows that it has learned.
        every_row: All training rows on disk, if they do not fit in memory.
        sample: A few rows as they were written, on which the export is checked.
        facts: What the job folder keeps of the data, to tell it from other data.
        pretrained: The model that `--pretrained` names.
        pretrained_seconds: What that model will add to testing, the export and the report. It is
            0 until the model has been timed.
        column_choice: How `--max_columns` chose the columns.
        warm_start: What the job takes over from the model of `--warm_start_from`.
    """

    options: TrainOptions
    tables: Tables
    overlaps: Overlaps
    schema: Schema
    refit_schema: Schema
    profiled_schema: Schema
    target: Target
    capacity: Capacity
    plan: SplitPlan
    held_rows: int
    training_rows: int
    test_rows: int
    test: Iterable[Rows]
    validation_with_new_classes: Rows | None
    learned_rows: LearnedRows
    every_row: ShuffledRows | None
    sample: Block
    facts: Description
    pretrained: Chronos | None = None
    pretrained_seconds: float = 0
    column_choice: ColumnChoice | None = None
    warm_start: WarmStart | None = None

    @property
    def report_effort(self) -> float:
        """The share of the usual work for describing the model, of which no clock decides.

        A pretrained model is so slow to run that it gets the least.
        """
        return 0 if self.pretrained else 1

    def with_schema(self, stored: Schema) -> Self:
        """Return the data under the schema that its job began with."""
        same = self.refit_schema is self.schema
        return replace(self, schema=stored, refit_schema=stored if same else self.refit_schema)


def load_data(
    options: TrainOptions,
    source: Source,
    eval_source: Source | None,
    clock: Stopwatch,
    earlier: EarlierRun | None = None,
    *,
    comparable: bool = False,
    settler_class: type[Settler] = Settler,
    allows_overlaps: bool = False,
    earlier_model: EarlierModel | None = None,
    column_choice: ColumnChoice | None = None,
) -> Data:
    """Read every table once, so that a fault in any of them costs no training.

    Args:
        options: The job's options.
        source: The training data, as `Table` takes it.
        eval_source: The validation data, if the user gave any.
        clock: Records the time that each stage takes.
        earlier: What an earlier run of the job settled, so that the rows and the split stay.
        comparable: Whether the split must be that of other jobs on the same data.
        settler_class: What settles the schema and the target.
        allows_overlaps: Whether a file that is given for two of the tables goes into both.
        earlier_model: The model of `--warm_start_from`.
        column_choice: The columns that `--max_columns` keeps.
    """
    rules = SplitRules(
        options.seed,
        cross_validates=not options.family.is_network,
        comparable=comparable,
        whole_groups=options.has_queries,
        ignores_labels=not options.has_target,
    )
    with clock.stage("profile"):
        # This comes first, so that a wrong name costs no reading.
        pretrained = load_pretrained(options.pretrained) if options.pretrained else None
        overlaps = overlaps_of(source, eval_source, options.test_csv_path)
        left_out = Overlaps() if allows_overlaps else overlaps
        tables = open_tables(options, source, eval_source, left_out)
    types = label_types(source, options.target_names)
    settler = settler_class(
        tables, options, rules, types, earlier, clock, earlier_model, column_choice
    )
    dataset = framing_class(options.framing_name).fit(settler)
    if not dataset.training.offered:  # It counts all rows that were read, in memory or not.
        raise InputError(f"no labelled row has 'train' in the column {options.split_column!r}.")
    with clock.stage("read"):
        sample = tables.training.first_block().sample(_SAMPLE_ROWS)
        tables.require_unchanged()
        if column_choice and column_choice.never_validating:
            set_apart = np.array(column_choice.never_validating)
            dataset.never_validating = dataset.must_train_with(set_apart)
        warm_start = None
        if earlier_model:
            warm_start = warm_start_for(earlier_model, options, tables, dataset, rules)
        if warm_start and warm_start.learned is not None:
            dataset.never_validating = dataset.must_train_with(warm_start.learned)
        plan = plan_split(dataset, rules)
        require_labels_to_learn(dataset.target, plan)
        # `by_time` means that the framing has already set the newest rows apart for validation.
        schema = dataset.schema if dataset.by_time else plan.statistics(dataset.schema)
    # The classes' shares leave out the validation rows if the columns' statistics do.
    target = _counted_target(
        dataset, options, None if schema is dataset.schema else plan.validation
    )
    head = head_for(schema, target)
    head.check(options, dataset.schema)
    target = head.fitted_target(target, options, plan)
    # Where the target's own past is an input, it may well predict the target without being a leak.
    if schema.targets and not schema.framing.sees_past_labels:
        for prefix, rows in head.rows_by_prefix(plan.rows).items():
            name = prefix.removesuffix("/")  # The prefix is `TARGET/`, or empty for a lone target.
            _warn_of_leaks(schema, rows, repr(name) if prefix else "the target")
    facts = {
        "digest": dataset.digest.text(),
        "layout": dataset.digest.layout(),
        "test_digest": dataset.test_digest.text(),
        "capacity": asdict(dataset.capacity),
        "target": target.model_dump(mode="json"),
        # What a job from an older release keeps of it: its "schema", or only its "interface".
        "keeps": earlier.keeps if earlier else None,
        "code": fingerprints([*options.networks, options.metric or ""]),
    }
    if column_choice:
        facts["column_choice"] = column_choice.model_dump()
    # `withheld_rows` counts the training rows that were dropped since held-out rows repeat them.
    return Data(
        options=options,
        tables=tables,
        overlaps=overlaps,
        schema=schema,
        refit_schema=dataset.schema if plan.refits else schema,
        profiled_schema=dataset.schema,
        target=target,
        capacity=dataset.capacity,
        plan=plan,
        held_rows=len(dataset.training.rows()) - dataset.withheld_rows,
        training_rows=dataset.training.offered - dataset.withheld_rows,
        test_rows=dataset.test_rows,
        test=dataset.test,
        validation_with_new_classes=dataset.validation_with_new_classes,
        learned_rows=dataset.learned.sketch(has_copies=plan.has_copies),
        every_row=dataset.every_row,
        sample=sample,
        facts=facts,
        pretrained=pretrained,
        column_choice=column_choice,
        warm_start=warm_start,
    )


def _counted_target(dataset: Dataset, options: TrainOptions, left_out: Rows | None) -> Target:
    """Return the target with its classes' counts, their shares and their balancing factors.

    The shares and the factors do not count the rows that are `left_out`.
    """
    if names := dataset.target.targets:
        targets = {
            name: counts.target() for name, counts in zip(names, dataset.counts, strict=True)
        }
        return dataset.target.model_copy(update={"targets": targets})
    (counts,) = dataset.counts
    if options.class_balance == "none":
        counts.warn_if_skewed()
    return counts.target(options.class_balance, left_out)


def _warn_of_leaks(schema: Schema, rows: Rows, target: str) -> None:
    """Give a notice for each column that alone predicts the target, which `target` names."""
    for name in leaking_columns(schema, rows):
        notice(
            f"the column {name!r} alone predicts {target} almost perfectly. If it is not "
            "known when a prediction is needed, leave it out with --to_drop."
        )
