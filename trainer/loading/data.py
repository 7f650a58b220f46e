"""A job's rows, read, checked and split."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Self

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
from input_pipeline.splits.plan import REVISION, SplitPlan, SplitRules
from models.heads.registry import head_for
from trainer.job.folder import Earlier
from trainer.job.options import TrainOptions
from trainer.loading.held_out import Overlaps, overlaps_of
from trainer.loading.in_memory import label_types
from trainer.loading.settling import Settler
from trainer.loading.several import require_labels_to_learn
from trainer.loading.tables import open_tables
from utils.errors import InputError
from utils.frozen import Description
from utils.log import notice
from utils.stopwatch import Stopwatch
from utils.user_code import fingerprints

_SAMPLE_ROWS = 128


@dataclass(frozen=True)
class Data:
    """The `plan` holds `held_rows` of the `training_rows`: as many as fit.

    `schema` has the statistics that a validated model may know, and `refit_schema` those for one
    that learns the validation rows too. `facts` are what the job folder keeps of the data.
    `sample` has some rows as they were written. If the others do not fit, a search has
    `every_row` on disk, and a network reads the `tables` again. `overlaps` are the files that
    two of the path flags name.

    The plan leaves out validation rows of classes that training lacks, since no learner can take
    them. If there are any, `validation_with_new_classes` has all the validation rows, to be scored.
    """

    options: TrainOptions
    tables: Tables
    overlaps: Overlaps
    schema: Schema
    refit_schema: Schema
    profiled_schema: Schema  # With the statistics of every row that the profile saw.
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

    def with_schema(self, stored: Schema) -> Self:
        """The data under the schema that its job began with."""
        same = self.refit_schema is self.schema
        return replace(self, schema=stored, refit_schema=stored if same else self.refit_schema)


def load_data(
    options: TrainOptions,
    source: Source,
    eval_source: Source | None,
    clock: Stopwatch,
    earlier: Earlier | None = None,
    *,
    comparable: bool = False,
) -> Data:
    """Reads every table once before training starts, so that a fault in any costs no training.

    A job that goes on passes what it settled `earlier`, and so gets the same rows and split.
    """
    revision = earlier.revision if earlier else REVISION
    rules = SplitRules(options.seed, options.searches, comparable, revision)

    with clock.stage("profile"):
        overlaps = overlaps_of(source, eval_source, options.test_csv_path)
        left_out = Overlaps() if earlier and earlier.allows_overlaps else overlaps
        tables = open_tables(options, source, eval_source, left_out)
    types = label_types(source, options.target_names)
    settler = Settler(tables, options, rules, types, earlier, clock)
    dataset = framing_class(options.framing_name).fit(settler)
    if not dataset.training.offered:
        raise InputError(f"no labelled row has 'train' in the column {options.split_column!r}.")
    with clock.stage("read"):
        sample = tables.training.first_block().sample(_SAMPLE_ROWS)
        tables.require_unchanged()
        plan = plan_split(dataset, rules)
        require_labels_to_learn(dataset.target, plan)
        schema = dataset.schema if dataset.by_time else plan.statistics(dataset.schema)
    target = _with_shares(
        dataset, options, plan if schema is not dataset.schema and revision > 1 else None
    )
    (head := head_for(schema, target)).check(options, dataset.schema)
    if schema.targets and not schema.framing.sees_past_labels:
        for prefix, rows in head.rows_by_prefix(plan.rows).items():
            _warn_of_leaks(schema, rows, repr(prefix[:-1]) if prefix else "the target")
    facts = {
        "digest": dataset.digest.text(),
        "layout": dataset.digest.layout(),
        "test_digest": dataset.test_digest.text(),
        "capacity": asdict(dataset.capacity),
        "target": target.model_dump(mode="json"),
        "split_revision": revision,
        "keeps": earlier.keeps if earlier else None,
        "code": fingerprints([*options.networks, options.metric or ""]),
    }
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
    )


def _with_shares(dataset: Dataset, options: TrainOptions, without: SplitPlan | None) -> Target:
    """The target with its classes' counts, shares and factors. The last two may leave out the
    validation rows of a plan.
    """
    if names := dataset.target.targets:
        targets = {
            name: counts.target() for name, counts in zip(names, dataset.counts, strict=True)
        }
        return dataset.target.model_copy(update={"targets": targets})
    (counts,) = dataset.counts
    if options.class_balance == "none":
        counts.warn_if_skewed()
    return counts.target(options.class_balance, without.validation if without else None)


def _warn_of_leaks(schema: Schema, rows: Rows, target: str) -> None:
    for name in leaking_columns(schema, rows):
        notice(
            f"the column {name!r} alone predicts {target} almost perfectly. If it is not "
            "known when a prediction is needed, leave it out with --to_drop."
        )
