"""Opening the folder of a job that an earlier release began, in format version 1 or 2.

Today's profile settles other kinds, classes and vocabularies from the same files, so such a job's
digest cannot be compared with a new one. `read_data` reads the rows under the job's stored schema
instead, to tell whether they are its own. If training must then go on, `for_training` decides
whether it can do so exactly. No other part of a job knows a format version.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from input_pipeline.label_filter import LabelFilter
from input_pipeline.reading.block import Block
from input_pipeline.splits.plan import REVISION
from trainer.job.folder import Earlier, JobFolder
from trainer.job.options import TrainOptions
from trainer.loading.data import Data
from trainer.loading.held_out import Overlaps
from utils.frozen import Description
from utils.log import collected_notices, logging_level, notice

Read = Callable[[TrainOptions, Earlier | None], Data]  # `load_data`, for one job's tables.


def read_data(folder: JobFolder, options: TrainOptions, read: Read) -> Data:
    """Read a job's data. An earlier release's job gets its stored facts if the data is its own."""
    config, earlier = _old_config(folder), folder.earlier
    if not (config and earlier and earlier.schema):
        return read(options, earlier)
    with _quietly():
        data = read(_as_it_was_run(options, config, folder), replace(earlier, keeps="schema"))
    facts = config["data"] | {name: data.facts[name] for name in ("code", "target")}
    if data.facts["digest"] == facts["digest"]:
        if data.tables.validation and _profiled_rows(data) != earlier.schema.rows:
            raise folder.another_job("on different data")
        facts["test_digest"] = data.facts["test_digest"]
    else:
        raise folder.another_job("on different data")
    return replace(data, options=options, facts=facts)


def for_training(folder: JobFolder, data: Data, read: Read) -> Data:
    """The data to go on with. An earlier release's job may have to train again, with a notice."""
    config, earlier = _old_config(folder), folder.earlier
    if not (config and earlier and earlier.schema):
        return data
    reason = _why_train_again(data, config)
    if not reason:
        return read(data.options, replace(earlier, keeps="schema"))
    notice(
        f"{folder.path} holds a job of an earlier release. {reason}, so it is trained again. It "
        "keeps its classes, its inputs and its exports."
    )
    folder.train_again()
    return read(data.options, replace(earlier, keeps="interface", revision=REVISION))


def _old_config(folder: JobFolder) -> Description | None:
    """The stored `config.json`, if it is of format version 1 or 2, whose data has no `layout`."""
    config = folder.earlier_config
    return config if config and "layout" not in config["data"] else None


def _as_it_was_run(options: TrainOptions, config: Description, folder: JobFolder) -> TrainOptions:
    """The options with the defaults of the job's release, where a sum of no rows was unknown."""
    before = config["fill_gaps"]
    if options.fill_gaps != before and (options.duplicates, before) != ("sum", "unknown"):
        raise folder.another_job(f"with --fill_gaps {before}, not {options.fill_gaps}")
    return options.model_copy(update={"fill_gaps": before})


def _profiled_rows(data: Data) -> int:
    """The training table's rows, as a schema counts them. Old digests do not say where they end."""
    options = data.options
    labels = LabelFilter(options.keep_labels, options.drop_labels)

    def count(block: Block) -> int:
        if not labels:
            return block.rows
        return int(labels.kept(block.columns[str(options.target_var)]).sum())

    return sum(data.tables.training.map(count))


def _why_train_again(data: Data, config: Description) -> str | None:
    if data.options.searches:
        return "Its trials may hold training rows, and values that only one row has"
    if data.options.task == "forecasting":
        return "A forecast's examples are now made differently"
    if data.overlaps != Overlaps() or len(data.plan.withheld):
        return "It learned rows that also scored it"
    if data.plan.has_copies and data.plan.by == "chance":
        return "Its folds now keep the copies of a row together"
    return None


@contextmanager
def _quietly() -> Iterator[None]:
    """Keep a reading's notices from the user and from the report, since it only identifies rows."""
    with logging_level("ERROR"), collected_notices():
        yield
