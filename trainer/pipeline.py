"""One job, from the user's tables to the published export."""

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
from trainer.job.tracking import log_to_mlflow
from trainer.loading.data import Data
from trainer.loading.upgrade import JobReader
from utils import storage
from utils.custom_metric import CustomMetric
from utils.errors import InputError, require_trainer
from utils.formats import Damaged, write_stamped
from utils.log import collected_notices, logger, logging_level, notice
from utils.resources import LIBRARY_BYTES, release_memory
from utils.stopwatch import Stopwatch

if TYPE_CHECKING:
    from trainer.fitting.outcome import Outcome


@dataclass(frozen=True)
class Result:
    job_dir: str
    export: str
    metrics: Report


def run_job(
    options: TrainOptions,
    source: Source,
    eval_source: Source | None,
    clock: Stopwatch,
    host: Host | None = None,
) -> Result | None:
    """The sources are whatever `Table` takes. Of several replicas, only the chief has a result."""
    require_trainer("training")
    with ExitStack() as stack:
        stack.enter_context(logging_level(options.logging_level))
        notices = stack.enter_context(collected_notices())
        cluster, host = Cluster.of_environment(), host or Host()
        if replicas := DaskReplicas.of_environment(options):
            if not replicas.is_chief:
                replicas.follow()
                return None
            cluster, options = Cluster(), stack.enter_context(replicas.lead(options))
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
        for name in (name for name in options.networks if family(name) is CUSTOM):
            CUSTOM.load().find_function(name)
        if isinstance(options.metric, CustomMetric):
            options.metric.load()
        reader = JobReader(source, eval_source, clock, comparable=host.is_trial)
        data = reader.read_for(run.folder, options)
        for flag in options.without_effect(data.target.task):
            notice(f"--{flag} has no effect on this {options.name} job.")
        if team.is_chief:
            return _lead(data, reader, run)
        _follow(data, reader, run)
        return None


def train_model(data: Data, run: Run) -> "Outcome":
    from trainer.fitting.flow import fit_model

    return fit_model(data, run)


def _lead(data: Data, reader: JobReader, run: Run) -> Result:
    folder, host = run.folder, run.host
    if host.model:
        storage.make_folder(host.model)
    metrics = folder.finished(data.facts)
    if metrics and not _is_whole(export := storage.join(folder.exports, str(metrics["version"]))):
        notice(f"{export} is damaged or gone, so it is exported again.")
        metrics = _export_again(data, folder, metrics)
    if not metrics:
        data = reader.for_training(folder, data)
        data = data.with_schema(folder.begin(data.facts, data.schema))
    brief = {"data": data.facts, "schema": data.schema.stored(), "finished": bool(metrics)}
    run.team.broadcast(brief, [])
    if metrics:
        logger.info(f"{folder.path} has already finished. --overwrite trains it afresh.")
    else:
        metrics = _train_and_export(data, run)
        write_stamped(folder.file("metrics.json"), metrics)
    export = storage.join(folder.exports, str(metrics["version"]))
    if host.model:
        replace_export(export, host.model)
    if not brief["finished"]:
        log_to_mlflow(data.options, folder, export, metrics)
    if host.tuner:
        training = metrics["training"]
        host.tuner(1 + training.get("steps", training.get("trials")), metrics["eval"])
    return Result(folder.path, export, metrics)


def _follow(data: Data, reader: JobReader, run: Run) -> None:
    """A worker must split the rows as the chief does, or it would learn the validation rows."""
    brief, _ = run.team.broadcast({}, [])
    if brief["finished"]:
        return
    facts, schema = brief["data"], Schema.model_validate(brief["schema"])
    if any(facts[key] != data.facts[key] for key in ("capacity", "keeps")):
        data = reader.read(data.options, EarlierRun.of(facts, schema))
    if any(facts[key] != data.facts[key] for key in ("digest", "layout")):
        raise InputError("this worker read other rows than the chief. Give all the same files.")
    train_model(data.with_schema(schema), run)


def _is_whole(export: str) -> bool:
    with storage.local_folder(export) as local:
        if damaged_file(local, absent_too=True):
            return False
        try:
            return bool(open_export(local))
        except InputError:
            return False


def _export_again(data: Data, folder: JobFolder, metrics: Report) -> Report | None:
    """Write the finished job's version anew. None if only its checkpoints can give the model."""
    if not storage.exists(folder.model):
        return None
    try:
        model = FittedModel.load(folder.model)
    except Damaged:
        return None
    keys = "eval", "test", "baselines", "later"
    scores: Report = {key: metrics[key] for key in keys if key in metrics}
    _export(
        model,
        data,
        folder,
        scores,
        lambda _: TrainingSummary.read(folder.summary),
        metrics["version"],
    )
    return metrics


def _export(
    model: FittedModel,
    data: Data,
    folder: JobFolder,
    scores: Report,
    summarise: Callable[[Export], TrainingSummary],
    version: int | None = None,
) -> tuple[int, Export]:
    options, target = data.options, model.head.calibrated_target(data.target)
    default = options.export_format.lower()
    description = ExportDescription(model.schema, target, options.name, default, scores)
    owner = storage.absolute(folder.path)
    return export_model(model, description, data.sample, folder.exports, owner, version, summarise)


def _train_and_export(data: Data, run: Run) -> Report:
    clock, folder = run.clock, run.folder
    pyarrow.default_memory_pool().release_unused()
    later = None
    if data.plan.by == "chance" and data.schema.features("datetime"):
        with clock.stage("score later rows"):
            from trainer.fitting.later import later_score

            later = later_score(data)
    outcome = train_model(data, run)
    with clock.stage("export"):
        from trainer.fitting.records import write_out_of_fold, write_summary
        from trainer.fitting.scores import scores_of
        from trainer.report.page import write_report

    write_stamped(folder.file("calibration.json"), outcome.model.head.calibration)
    release_memory()
    with clock.stage("test" if data.test_rows else "evaluate"):
        metrics = scores_of(outcome, data) | ({"later": later} if later else {})

    def summarise(export: Export) -> TrainingSummary:
        with _dispensable("its summary"):
            return write_summary(folder, data, outcome, export)
        return TrainingSummary()

    with clock.stage("export"):
        outcome.model.save(folder.model)
        write_out_of_fold(folder, outcome)
        version, export = _export(outcome.model, data, folder, metrics, summarise)
    metrics |= {"training": outcome.facts, "version": version}
    with clock.stage("report"), _dispensable("report.html"):
        write_report(folder, data, outcome, export, metrics, run.notices)
    return metrics | {"seconds": clock.seconds}


@contextmanager
def _dispensable(what: str) -> Iterator[None]:
    """A model that has passed its checks is not lost for want of a description."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        logger.debug("the traceback:", exc_info=True)
        notice(f"the model is exported, but {what} failed: {error!r}")
