"""The second half of the upgrade step: going on with a job of format version 1 or 2.

Every job's data is read through `JobReader`, which for a job of today's format is just `load_data`.

The first half, `input_pipeline/upgrade.py`, converts an old job's files as they are opened.

A job's *facts* are what its folder stores about its data, such as the *digest*, a hash of the rows.
To *settle* is to decide the columns' kinds, the classes and the vocabularies, from a pass over the
table that is called the profile.

Today's profile settles those differently from the same files, so an old job's digest cannot be
compared with a new one. The old job's rows are read under its stored schema instead, to tell
whether they are the same. If training must then go on, it does so in one of two ways, which
`config.json` records as `keeps` for all later runs:

- It keeps its whole `schema`, and goes on exactly from its checkpoints.
- It keeps only its `interface`, and trains again. The interface is what a model's clients rely on:
  the columns' kinds, the inputs' names and the classes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from input_pipeline.column import Column
from input_pipeline.labels.filter import LabelFilter
from input_pipeline.labels.target import Target
from input_pipeline.options import ColumnOptions, Kind
from input_pipeline.profile.profiler import Profile
from input_pipeline.reading.block import Block
from input_pipeline.reading.table import Data as Source
from input_pipeline.schema import Schema
from trainer.job.folder import EarlierRun, JobFolder
from trainer.job.options import TrainOptions
from trainer.loading.column_choice import ColumnChoice
from trainer.loading.data import Data, load_data
from trainer.loading.earlier_model import EarlierModel
from trainer.loading.held_out import Overlaps
from trainer.loading.in_memory import rereadable
from trainer.loading.settling import Settler
from utils.arrays import Array
from utils.frozen import Description
from utils.log import collected_notices, logging_level, notice
from utils.stopwatch import Stopwatch

# What these flags chose is in the stored schema and target, so a change would go unnoticed.
_SETTLING_FLAGS = (
    *(ColumnOptions.model_fields.keys() - {"schema_path"}),
    *("task_type", "condition", "na_values", "date_format", "decimal", "fill_gaps"),
)
_INTERFACE_OF_A_TARGET = {"classes", "merged", "dtype", "never_negative"}
# A correction may add or remove a few rows, such as a row of totals at the end of each file.
_SHARE_OF_ROWS_CORRECTED = 0.01
# The counts of only so many categories are compared, since rare ones are no longer all stored.
_COMMONEST_COMPARED = 3


class JobReader:
    """Reads a job's training and validation data, with regard to what its folder already holds.

    Args:
        source: The training data, as `Table` takes it.
        eval_source: The validation data, if the user gave any.
        clock: Records the time that reading takes.
        comparable: Whether the split must be that of other jobs on the same data.
        earlier_model: The model of `--warm_start_from`.

    Attributes:
        column_choice: The choice of `--max_columns`, once that is made. Later readings follow it.
    """

    def __init__(
        self,
        source: Source,
        eval_source: Source | None,
        clock: Stopwatch,
        *,
        comparable: bool = False,
        earlier_model: EarlierModel | None = None,
    ) -> None:
        self._sources = rereadable(source, eval_source)
        self._clock = clock
        self._comparable = comparable
        self._earlier_model = earlier_model
        self.column_choice: ColumnChoice | None = None

    def read(
        self, options: TrainOptions, earlier: EarlierRun | None, *, allows_overlaps: bool = False
    ) -> Data:
        """Load the data, and keep whatever an `earlier` run says that the job keeps."""
        return load_data(
            options,
            *self._sources,
            self._clock,
            earlier,
            comparable=self._comparable,
            settler_class=_KeepingSettler if earlier and earlier.keeps else Settler,
            allows_overlaps=allows_overlaps,
            earlier_model=self._earlier_model,
            column_choice=self.column_choice,
        )

    def read_for(self, folder: JobFolder, options: TrainOptions) -> Data:
        """Load the data of a run in this folder.

        An old job gets its stored facts back if its rows are read as they were then. If they are
        only nearly the same, the folder is told to train again. Any other rows are refused.
        """
        config, earlier = _old_config(folder), folder.earlier
        if not (config and earlier and earlier.schema):
            return self.read(options, earlier)
        as_run = _as_it_was_run(options, config, folder)
        # This reading only identifies the rows, so its notices are for neither the log nor the
        # report. Old jobs took a file that two path flags name into both tables.
        with logging_level("ERROR"), collected_notices():
            data = self.read(as_run, replace(earlier, keeps="schema"), allows_overlaps=True)
        if data.facts["digest"] == config["data"]["digest"] and _has_shape_of(earlier.schema, data):
            renewed = {name: data.facts[name] for name in ("code", "target", "test_digest")}
            return replace(data, options=options, facts=config["data"] | renewed)
        data = self.read(options, replace(earlier, keeps="interface"))
        # Format version 1 stored the statistics of all rows, and version 2 left a holdout's out.
        schemas = (data.profiled_schema, data.schema)
        if not any(_is_nearly_the_same(schema, earlier.schema) for schema in schemas):
            raise folder.another_job("on different data")
        folder.why_train_again = "Its rows are now read differently, or a few have been edited"
        return data

    def for_training(self, folder: JobFolder, data: Data) -> Data:
        """Turn the result of `read_for` into the data to train on.

        An old job that cannot go on exactly is told to train again, with a notice.
        """
        config, earlier = _old_config(folder), folder.earlier
        if not (config and earlier and earlier.schema):
            return data
        if not folder.why_train_again:
            folder.why_train_again = _why_train_again(data)
            keeps = "interface" if folder.why_train_again else "schema"
            data = self.read(data.options, replace(earlier, keeps=keeps))
        if folder.why_train_again:
            notice(
                f"{folder.path} holds a job of an earlier release. {folder.why_train_again}, so "
                "it is trained again. It keeps its classes, its inputs and its exports."
            )
        return data

    def read_for_session(self, folder: JobFolder, options: TrainOptions) -> Data:
        """Load the data of a `TrainingSession`, which keeps its weights and cannot train again."""
        data = self.read_for(folder, options)
        if folder.why_train_again:
            raise folder.another_job("whose rows an earlier release read differently")
        if _old_config(folder) and _had_another_split(data):
            notice(
                f"{folder.path} holds a job of an earlier release, which set other rows aside for "
                "validation. For honest scores and intervals, pass eval_data when you export."
            )
        return data


@dataclass(frozen=True)
class _KeepingSettler(Settler):
    """The `Settler` of a job that keeps its stored schema or interface."""

    earlier: EarlierRun

    @cached_property
    def label_filter(self) -> LabelFilter:
        ignores_case = self.earlier.target.filter_ignores_case
        return LabelFilter(self.options.keep_labels, self.options.drop_labels, ignores_case)

    def profile(
        self, chosen: Callable[[Block], Array] | None = None, kinds: dict[str, Kind] | None = None
    ) -> Profile:
        """Return the stored schema if the job keeps that, else a new one with its interface."""
        stored = self.earlier.schema
        if not stored:
            return super().profile(chosen, kinds)
        if self.earlier.keeps == "schema":
            return Profile(stored, [])
        names = self.tables.training.names
        stored_kinds = {
            column.name: column.kind for column in stored.columns if column.name in names
        }
        profiled = super().profile(chosen, stored_kinds | self.options.data_type | (kinds or {}))
        return _with_interface(profiled, stored)

    def _settle_target(self, schema: Schema, name: str | None, *, are_counts: bool) -> Target:
        target = super()._settle_target(schema, name, are_counts=are_counts)
        stored = self.earlier.target.targets.get(name or "", self.earlier.target)
        interface = stored.model_dump(include=_INTERFACE_OF_A_TARGET, exclude_unset=True)
        return target.model_copy(update=interface)

    @property
    def _forgets_singletons(self) -> bool:
        return self.earlier.keeps != "schema"  # Stored weights need every category.


def _with_interface(profiled: Profile, stored: Schema) -> Profile:
    """Return a new profile with a stored schema's aliases, ignored columns and class columns.

    A column that stays as it was stored loses the notices of how it would be read today.
    """
    stored_columns = {column.name: column for column in stored.columns}
    columns, notices = [], profiled.notices
    for column in profiled.schema.columns:
        old = stored_columns.get(column.name, column)
        if old.kind == "ignored" or (old.role == "target" and old.kind == "categorical"):
            rare_counts = old.rare_counts or [1] * len(old.rare or [])  # Version 2 had no counts.
            columns.append(old.model_copy(update={"rare_counts": rare_counts}))
            notices = [text for text in notices if f"the column {old.name!r}" not in text]
        else:
            columns.append(column.model_copy(update={"alias": old.alias}))
    return Profile(profiled.schema.model_copy(update={"columns": columns}), notices)


def _old_config(folder: JobFolder) -> Description | None:
    """Return the folder's `config.json` if its digest is of format version 1 or 2."""
    config = folder.earlier_config
    return config if config and config["data"]["layout"] is None else None


def _as_it_was_run(options: TrainOptions, config: Description, folder: JobFolder) -> TrainOptions:
    """Return the options with the defaults of the job's release.

    There, `--duplicates sum` left the target unknown at a time step without rows.
    Refuses options that would have settled another schema or target.
    """
    if (options.duplicates, config["fill_gaps"]) == ("sum", "unknown"):
        options = options.model_copy(update={"fill_gaps": "unknown"})
    settings = options.model_dump(mode="json")
    for flag in sorted(_SETTLING_FLAGS):
        if settings[flag] != config[flag]:
            raise folder.another_job(f"with --{flag} {config[flag]}, not {settings[flag]}")
    return options


def _has_shape_of(stored: Schema, data: Data) -> bool:
    """Tell whether the training table has a stored schema's columns and its number of rows.

    An old digest does not say where the training table ends and the validation table begins.
    """
    table, labels = data.tables.training, LabelFilter.of(data.target)
    if list(table.names) != stored.names:
        return False
    if not data.tables.validation:
        return True
    if not labels:
        return sum(table.map(lambda block: block.rows)) == stored.rows
    target = stored.targets[0].name
    return sum(table.map(lambda block: labels.kept(block.columns[target]).sum())) == stored.rows


def _is_nearly_the_same(schema: Schema, stored: Schema) -> bool:
    """Tell whether two schemas describe one table, but for corrections to how it is read.

    They need the same column names, nearly as many rows, and at least half of the columns that
    have statistics must agree in those.
    """
    most_corrected = 1 + _SHARE_OF_ROWS_CORRECTED * stored.rows
    if schema.names != stored.names or abs(schema.rows - stored.rows) > most_corrected:
        return False
    agreements = [
        _agrees(schema.named(column.name), column)
        for column in stored.columns
        if column.quantiles or (column.counts and column.role != "target")  # Classes are kept.
    ]
    return sum(agreements) >= len(agreements) / 2


def _agrees(column: Column, stored: Column) -> bool:
    """Tell whether two columns share their least or greatest value, or their largest counts.

    One end is enough, since a row of totals or a marker such as -9999 moves the other.
    """
    if column.quantiles and stored.quantiles:
        return any(column.quantiles[end] == stored.quantiles[end] for end in (0, -1))
    return column.counts[:_COMMONEST_COMPARED] == stored.counts[:_COMMONEST_COMPARED]


def _why_train_again(data: Data) -> str | None:
    """Return what keeps an old job from going on exactly, although its rows are the same."""
    if data.schema.framing.steps_ahead:
        return "The examples of its steps ahead are now made differently"
    if data.options.searches:
        return "Its trials may hold training rows, and values that only one row has"
    if data.overlaps != Overlaps() or len(data.plan.withheld):
        return "It learned rows that also scored it"
    if data.plan.has_copies and data.plan.by == "chance":
        return "Its folds now keep the copies of a row together"
    if _had_another_split(data):
        return "Its validation rows are now chosen differently"
    return None


def _had_another_split(data: Data) -> bool:
    """Tell whether an old job, given with its stored facts, split its rows by rules that are gone.

    Those of split revision 1 drew other random numbers, did not stratify groups, left no gap of
    a horizon before the validation rows, and balanced classes by counts that included those.
    """
    if data.facts.get("split_revision", 1) > 1:
        return False
    if data.plan.by in ("chance", "group") or data.options.horizon:
        return True
    return data.plan.by == "time" and data.options.class_balance != "none"
