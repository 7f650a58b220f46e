"""One job, from the user's tables to the published export."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pyarrow

from models.registry import CUSTOM, SEARCH
from trainer.data import Data, load_data
from trainer.job_folder import JobFolder
from trainer.options import TrainOptions
from utils import storage
from utils.formats import write_stamped
from utils.log import logger, logging_level, notice
from utils.resources import LIBRARY_BYTES, release_memory
from utils.stopwatch import Stopwatch

if TYPE_CHECKING:
    from trainer.training.outcome import Outcome


@dataclass(frozen=True)
class Result:
    job_dir: str
    export: str
    metrics: dict[str, Any]


def run_job(options: TrainOptions, source: Any, eval_source: Any, clock: Stopwatch) -> Result:
    """The sources are whatever `Table` takes."""
    with ExitStack() as stack:
        stack.enter_context(logging_level(options.logging_level))
        folder = JobFolder(options, stack)
        if (options.memory_limit or LIBRARY_BYTES) < LIBRARY_BYTES:
            notice(
                f"TensorFlow alone needs about {LIBRARY_BYTES / 1e9:g} GB, so this --memory_limit "
                "bounds only the data."
            )
        if options.family is CUSTOM:
            CUSTOM.load().find_function(options.name)
        data = load_data(options, source, eval_source, clock, folder.capacity)
        for flag in options.without_effect(data.target.task):
            notice(f"--{flag} has no effect on this {options.name} job.")
        if metrics := folder.finished(data):
            logger.info(f"{folder.path} has already finished. --overwrite trains it afresh.")
        else:
            data = replace(data, schema=folder.begin(data))
            metrics = _train_and_export(options, data, folder, clock)
            write_stamped(folder.file("metrics.json"), metrics)
        return Result(folder.path, storage.join(folder.exports, str(metrics["version"])), metrics)


def train_model(options: TrainOptions, data: Data, job: JobFolder, clock: Stopwatch) -> "Outcome":
    if options.family is SEARCH:
        with clock.stage("load the search"):
            from trainer.search.automl import search_models
        return search_models(options, data, job, clock)

    from trainer.training.network import train_network

    return train_network(options, data, job, clock)


def _train_and_export(
    options: TrainOptions, data: Data, folder: JobFolder, clock: Stopwatch
) -> dict[str, Any]:
    with clock.stage("load TensorFlow"):
        from trainer.export.publish import export_model
        from trainer.training.outcome import evaluate_blocks
    pyarrow.default_memory_pool().release_unused()
    outcome = train_model(options, data, folder, clock)
    release_memory()
    metrics = {"eval": outcome.validation}
    if data.test_rows:
        with clock.stage("test"):
            metrics["test"] = evaluate_blocks(outcome.predictor, data.target, data.test_blocks())
    with clock.stage("export"):
        version = export_model(outcome.predictor, data, options, metrics, folder)
    return metrics | {"training": outcome.facts, "version": version, "seconds": clock.seconds}
