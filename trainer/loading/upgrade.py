"""Opening the folder of a job that an earlier release began, in format version 1 or 2.

Today's profile settles other kinds, classes and vocabularies from the same files, so such a job's
digest cannot be compared with a new one. `read_data` reads the rows under the job's stored schema
instead, to tell whether they are its rows. If training must then go on, `for_training` decides
whether it can do so exactly.
"""

from collections.abc import Callable
from dataclasses import replace

from input_pipeline.column import Column
from input_pipeline.labels.filter import LabelFilter
from input_pipeline.options import ColumnOptions
from input_pipeline.schema import Schema
from input_pipeline.splits.plan import REVISION
from trainer.job.folder import Earlier, JobFolder
from trainer.job.options import TrainOptions
from trainer.loading.data import Data
from trainer.loading.held_out import Overlaps
from utils.frozen import Description
from utils.log import collected_notices, logging_level, notice

Read = Callable[[TrainOptions, Earlier | None], Data]  # `load_data`, for one job's tables.

# What these flags chose is in the stored schema and target, so a change would go unnoticed.
_SETTLING_FLAGS = (
    *(ColumnOptions.model_fields.keys() - {"schema_path"}),
    *("task_type", "condition", "na_values", "date_format", "decimal"),
)
# A correction may add or remove a few rows, such as a row of totals at the end of each file.
_SHARE_OF_ROWS_CORRECTED = 0.01
_COMMONEST_COMPARED = 3  # Rare categories are no longer all stored.


def read_data(folder: JobFolder, options: TrainOptions, read: Read) -> Data:
    """Read a job's data, as `read` does for a job of this release.

    An earlier release's job gets its stored facts back if its rows are read as they were then. If
    they are only nearly the same, the folder is told to train again. Any other rows are refused.
    """
    config, earlier = _old_config(folder), folder.earlier
    if not (config and earlier and earlier.schema):
        return read(options, earlier)
    as_run = _as_it_was_run(options, config, folder)
    # This reading only identifies the rows, so its notices are for neither the log nor the report.
    with logging_level("ERROR"), collected_notices():
        data = read(as_run, replace(earlier, keeps="schema", allows_overlaps=True))
    if data.facts["digest"] == config["data"]["digest"] and _has_shape_of(earlier.schema, data):
        renewed = {name: data.facts[name] for name in ("code", "target", "test_digest")}
        return replace(data, options=options, facts=config["data"] | renewed)
    data = _read_anew(options, earlier, read)
    # Format version 1 stored the statistics of all rows, and version 2 left a holdout's out.
    schemas = (data.profiled_schema, data.schema)
    if not any(_is_nearly_the_same(schema, earlier.schema) for schema in schemas):
        raise folder.another_job("on different data")
    folder.train_again("Its rows are now read differently, or a few have been edited")
    return data


def for_training(folder: JobFolder, data: Data, read: Read) -> Data:
    """The data to go on with. An earlier release's job may have to train again, with a notice."""
    config, earlier = _old_config(folder), folder.earlier
    if not (config and earlier and earlier.schema):
        return data
    if not folder.why_train_again:
        if not (reason := _why_train_again(data)):
            return read(data.options, replace(earlier, keeps="schema"))
        folder.train_again(reason)
        data = _read_anew(data.options, earlier, read)
    notice(
        f"{folder.path} holds a job of an earlier release. {folder.why_train_again}, so it is "
        "trained again. It keeps its classes, its inputs and its exports."
    )
    return data


def _old_config(folder: JobFolder) -> Description | None:
    """The stored `config.json`, if it is of format version 1 or 2, whose data has no `layout`."""
    config = folder.earlier_config
    return config if config and "layout" not in config["data"] else None


def _read_anew(options: TrainOptions, earlier: Earlier, read: Read) -> Data:
    return read(options, replace(earlier, keeps="interface", revision=REVISION))


def _as_it_was_run(options: TrainOptions, config: Description, folder: JobFolder) -> TrainOptions:
    """The options with the defaults of the job's release, where a sum of no rows was unknown.

    Refuses options that would have settled another schema or target.
    """
    if (options.duplicates, config["fill_gaps"]) == ("sum", "unknown"):
        options = options.model_copy(update={"fill_gaps": "unknown"})
    settings = options.model_dump(mode="json")
    for flag in sorted([*_SETTLING_FLAGS, "fill_gaps"]):
        if settings[flag] != config[flag]:
            raise folder.another_job(f"with --{flag} {config[flag]}, not {settings[flag]}")
    return options


def _has_shape_of(stored: Schema, data: Data) -> bool:
    """Whether the training table has a stored schema's columns, and ends where that one's did.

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
    """Whether two schemas describe one table, but for corrections to how it is read."""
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
    """Whether two columns share their least or their greatest value, or their largest counts.

    One end is enough, since a row of totals or a marker such as -9999 moves the other.
    """
    if column.quantiles and stored.quantiles:
        return any(column.quantiles[end] == stored.quantiles[end] for end in (0, -1))
    return column.counts[:_COMMONEST_COMPARED] == stored.counts[:_COMMONEST_COMPARED]


def _why_train_again(data: Data) -> str | None:
    """What keeps a job from going on exactly, although its rows are read as they were."""
    if data.options.task == "forecasting":
        return "A forecast's examples are now made differently"
    if data.options.searches:
        return "Its trials may hold training rows, and values that only one row has"
    withheld = data.plan.withheld
    if data.overlaps != Overlaps() or (withheld is not None and len(withheld)):
        return "It learned rows that also scored it"
    if data.plan.has_copies and data.plan.by == "chance":
        return "Its folds now keep the copies of a row together"
    return None
