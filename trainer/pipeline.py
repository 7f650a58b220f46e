"""One job, from the user's tables to the published export.

The stages are: join the job's other processes, if it has any; read the data; train; score; export;
and write the report. Of several processes, the chief does all of that, and the workers only read
and train. TensorFlow and the search are imported late, so that a fault in the data shows quickly.

The *export* is the folder of the servable model. The *search* tries many kinds of model and
combines the best. The *host* is the platform that runs the job, such as Vertex AI. `data.facts`
identify the data and how it was read, so that two runs or two processes can be compared.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow

from input_pipeline.reading.table import Data as Source
from input_pipeline.schema import Schema
from models.heads.evaluation import Report
from models.model import FittedModel
from models.registry import CUSTOM, family
from trainer.export.checksums import damaged_file
from trainer.export.description import ExportDescription
from trainer.export.export import Export
from trainer.export.opening import open_export
from trainer.export.publish import export_model, replace_export
from trainer.export.summary import TrainingSummary
from trainer.job.distribution.assembly import team_for
from trainer.job.distribution.cluster import Cluster
from trainer.job.distribution.dask_replicas import DaskReplicas
from trainer.job.folder import EarlierRun, JobFolder
from trainer.job.host import Host
from trainer.job.options import TrainOptions
from trainer.job.run import Run
from trainer.loading.column_choice import ColumnChoice
from trainer.loading.data import Data
from trainer.loading.earlier_model import EarlierModel
from trainer.loading.upgrade import JobReader
from trainer.tracking.runs import log_to_mlflow
from utils import storage
from utils.custom_metric import CustomMetric
from utils.errors import InputError, listing, require_trainer
from utils.formats import Damaged, write_stamped
from utils.log import collected_notices, logger, logging_level, notice, without_notices
from utils.resources import LIBRARY_BYTES, release_memory
from utils.stopwatch import Stopwatch

if TYPE_CHECKING:
    from trainer.fitting.outcome import Outcome


@dataclass(frozen=True)
class JobResult:
    """A finished job: its folder, the path of its export, and its `metrics.json`."""

    job_dir: str
    export: str
    metrics: Report


def run_job(
    options: TrainOptions,
    source: Source,
    eval_source: Source | None,
    clock: Stopwatch,
    host: Host | None = None,
) -> JobResult | None:
    """Run a job, or go on with the one in its folder. Only the chief returns a result.

    Args:
        options: The job's options.
        source: The training data, as `Table` takes it.
        eval_source: The validation data, if the user gave any.
        clock: Records the time that each stage takes. `--time_limit` counts from its start.
        host: What the platform asks of the job.
    """
    require_trainer("training")
    with ExitStack() as stack:
        stack.enter_context(logging_level(options.logging_level))
        notices = stack.enter_context(collected_notices())
        earlier_model = (
            EarlierModel.open(options.warm_start_from) if options.warm_start_from else None
        )
        if earlier_model:
            options = earlier_model.with_its_model(options)
        cluster = Cluster.of_environment()
        host = host or Host()
        # For a search, the job's processes may form a Dask cluster. All but the chief then only
        # serve as its workers.
        if replicas := DaskReplicas.of_environment(options):
            if not replicas.is_chief:
                replicas.follow()
                return None
            cluster = Cluster()
            options = stack.enter_context(replicas.lead(options))
        if reason := cluster.why_idle(options):
            notice(f"this {cluster.kind} replica has nothing to do, since {reason}.")
            return None
        if (options.memory_limit or LIBRARY_BYTES) < LIBRARY_BYTES:
            notice(
                f"TensorFlow alone needs about {LIBRARY_BYTES / 1e9:g} GB, so this --memory_limit "
                "bounds only the data."
            )
        team = stack.enter_context(team_for(options, cluster))
        run = Run(JobFolder(options, host), clock, team, host, notices)
        if team.is_chief:
            run.folder.open(stack)
        _load_user_code(options)
        reader = JobReader(
            source, eval_source, clock, comparable=host.is_trial, earlier_model=earlier_model
        )
        data = _read(reader, run, options)
        for flag in options.without_effect(data.target.task):
            notice(f"--{flag} has no effect on this {options.name} job.")
        if team.is_chief:
            return _run_chief(data, reader, run)
        _run_worker(data, reader, run)
        return None


def train_model(data: Data, run: Run) -> "Outcome":
    """Run the search, or train the one network that `--name` names."""
    from trainer.fitting.flow import fit_model

    return fit_model(data, run)


def _read(reader: JobReader, run: Run, options: TrainOptions) -> Data:
    """Read the job's data. With `--max_columns`, choose among its columns and read only those.

    A job that goes on keeps the choice that it began with.
    """
    if not options.max_columns:
        return reader.read_for(run.folder, options)
    earlier_config = run.folder.earlier_config
    if stored := earlier_config and earlier_config["data"].get("column_choice"):
        choice = ColumnChoice.model_validate(stored)
    else:
        from trainer.fitting.fewer_columns import choose_columns

        with without_notices():  # The second reading gives those of the columns that stay.
            all_columns = reader.read(options, None)
        with run.clock.stage("choose columns"):
            choice = choose_columns(all_columns, options.max_columns)
        del all_columns
    if choice.left_out:
        notice(f"--max_columns {options.max_columns} leaves out {listing(choice.left_out)}.")
    reader.column_choice = choice
    return reader.read_for(run.folder, options)


def _load_user_code(options: TrainOptions) -> None:
    """Import the user's own networks and metric, so that a fault in them shows early."""
    for name in options.networks:
        if family(name) is CUSTOM:
            CUSTOM.load().find_function(name)
    if isinstance(options.metric, CustomMetric):
        options.metric.load()


def _run_chief(data: Data, reader: JobReader, run: Run) -> JobResult:
    """Train and export, unless the folder's job has finished. Then serve the host's requests."""
    folder, host = run.folder, run.host
    if host.model:
        storage.make_folder(host.model)
    metrics = folder.finished(data.facts)
    if metrics and not _restore_export(data, folder, metrics):
        metrics = None
    was_finished = bool(metrics)
    if not was_finished:
        data = reader.for_training(folder, data)
        data = data.with_schema(folder.begin(data.facts, data.schema))
    # The workers wait for this message in `_run_worker`.
    brief = {"data": data.facts, "schema": data.schema.stored(), "finished": was_finished}
    run.team.broadcast(brief, [])
    if metrics:
        logger.info(f"{folder.path} has already finished. --overwrite trains it afresh.")
    else:
        metrics = _train_and_export(data, run)
        write_stamped(folder.file("metrics.json"), metrics)
    export = storage.join(folder.exports, str(metrics["version"]))
    if host.model:
        replace_export(export, host.model)
    if not was_finished:
        log_to_mlflow(data.options, folder, export, metrics)
    if host.tuner:
        training = metrics["training"]  # The final scores come after every step or trial.
        host.tuner(1 + training.get("steps", training.get("trials", 0)), metrics["eval"])
    return JobResult(folder.path, export, metrics)


def _run_worker(data: Data, reader: JobReader, run: Run) -> None:
    """Train along with the chief, on the same rows.

    A worker must split the rows as the chief does, or it would learn the validation rows.
    """
    brief, _ = run.team.broadcast({}, [])
    if brief["finished"]:
        return
    facts, schema = brief["data"], Schema.model_validate(brief["schema"])
    # The chief may hold another number of rows in memory, or keep parts of an older job. Then the
    # worker reads the data again in the chief's way.
    if any(facts[key] != data.facts[key] for key in ("capacity", "keeps")):
        data = reader.read(data.options, EarlierRun.of(facts, schema))
    # These two facts summarise the rows that were read.
    if any(facts[key] != data.facts[key] for key in ("digest", "layout")):
        raise InputError("this worker read other rows than the chief. Give all the same files.")
    train_model(data.with_schema(schema), run)


def _is_whole(export: str) -> bool:
    """Tell whether an export has all its files unchanged, and opens."""
    with storage.local_folder(export) as local:
        if damaged_file(local, absent_too=True):
            return False
        try:
            return bool(open_export(local))
        except InputError:
            return False


def _restore_export(data: Data, folder: JobFolder, metrics: Report) -> bool:
    """Write a finished job's export anew if it is damaged, and tell whether it is now whole.

    That takes the job's `model.npz`. Without it, training must go on from the checkpoints.
    """
    export = storage.join(folder.exports, str(metrics["version"]))
    if _is_whole(export):
        return True
    notice(f"{export} is damaged or gone, so it is exported again.")
    if not storage.exists(folder.model):
        return False
    try:
        model = FittedModel.load(folder.model)
    except Damaged:
        return False
    keys = "eval", "test", "baselines", "later"
    scores: Report = {key: metrics[key] for key in keys if key in metrics}
    summary = TrainingSummary.read(folder.summary)
    _export(model, data, folder, scores, lambda _: summary, metrics["version"])
    return True


def _export(
    model: FittedModel,
    data: Data,
    folder: JobFolder,
    scores: Report,
    summarise: Callable[[Export], TrainingSummary],
    version: int | None = None,
) -> tuple[int, Export]:
    """Publish the model under this version or the next, and return that and the loaded export.

    `summarise` makes the record of training that goes into the export.
    """
    target = model.head.calibrated_target(data.target)
    signature = data.options.export_format.lower()
    description = ExportDescription(model.schema, target, data.options.name, signature, scores)
    owner = storage.absolute(folder.path)
    return export_model(model, description, data.sample, folder.exports, owner, version, summarise)


def _train_and_export(data: Data, run: Run) -> Report:
    """Train, score, export and write the report. Returns the content of `metrics.json`."""
    clock, folder = run.clock, run.folder
    pyarrow.default_memory_pool().release_unused()
    later = None  # A random split may flatter a model of dated rows, so the newest are scored too.
    if data.plan.by == "chance" and data.schema.features("datetime"):
        with clock.stage("score later rows"):
            from trainer.fitting.later import later_score

            later = later_score(data)
    importance = None
    if data.options.searches:
        # This needs no trained model. It comes first, so that the search knows the time it took.
        with clock.stage("importance"), _failure_as_notice("measuring importance"):
            from trainer.fitting.column_worth import importance_for_search

            importance = importance_for_search(data)
    outcome = train_model(data, run)
    with clock.stage("export"):
        from trainer.fitting.records import write_backtests, write_out_of_fold, write_summary
        from trainer.fitting.scores import scores_of
        from trainer.report.page import write_report

    write_stamped(folder.file("calibration.json"), outcome.model.head.calibration)
    release_memory()
    with clock.stage("test" if data.test_rows else "evaluate"):
        metrics = scores_of(outcome, data)
    if data.column_choice:
        metrics["column_choice"] = data.column_choice.model_dump(exclude={"never_validating"})
    if later:
        metrics["later"] = later

    def summarise(export: Export) -> TrainingSummary:
        with _failure_as_notice("summarising the training"):
            return write_summary(folder, data, outcome, export, importance)
        return TrainingSummary()

    with clock.stage("export"):
        outcome.model.save(folder.model)
        write_out_of_fold(folder, outcome)
        write_backtests(folder, outcome)
        version, export = _export(outcome.model, data, folder, metrics, summarise)
    metrics |= {"training": outcome.facts, "version": version}
    with clock.stage("report"), _failure_as_notice("report.html"):
        write_report(folder, data, outcome, export, metrics, run.notices)
    return metrics | {"seconds": clock.seconds}


@contextmanager
def _failure_as_notice(what: str) -> Iterator[None]:
    """Turn an error in describing a model into a notice, so that a sound model is not lost."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        logger.debug("the traceback:", exc_info=True)
        notice(f"{what} failed, which does not affect the model: {error!r}")
