"""The loop's machinery, one step at a time."""

import math
import os
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np

from input_pipeline.reading.table import Data as Source
from input_pipeline.rows import Rows
from input_pipeline.upgrade import upgraded_calibration
from input_pipeline.values import Values, encoded
from models.heads.base import Head
from models.heads.evaluation import Report
from models.heads.registry import head_for
from models.model import FittedModel
from models.networks.network import Blueprint, GradientNetwork, batch_specs
from models.nodes.ensemble import Linked
from trainer.export.description import ExportDescription
from trainer.export.publish import export_model
from trainer.export.verify import typical_block
from trainer.fitting.loop.encoding import label_arrays
from trainer.fitting.loop.learner import build_network
from trainer.fitting.loop.plan import StepPlan
from trainer.fitting.outcome import report_of
from trainer.job.folder import JobFolder
from trainer.job.options import TrainOptions
from trainer.loading.upgrade import JobReader
from trainer.session.batches import read_batch
from trainer.session.rates import Rate
from trainer.session.stored import Job, Snapshot
from utils import storage
from utils.arrays import Arrays
from utils.errors import InputError
from utils.log import logging_level, notice
from utils.schedules import Schedule
from utils.stopwatch import Stopwatch
from utils.tensorflow import tf

Path = str | os.PathLike[str]


class TrainingSession:
    """Trains a network in a loop of your own. Get one from `Estimator.session` or `open`.

    A batch is raw rows with their target: a frame, a list of dicts, a dict of columns or a path.
    """

    def __init__(self, job: Job, train: Rows, held_out: Rows | None) -> None:
        options, head = job.options, head_for(job.schema, job.target)
        network = build_network(
            Blueprint(options.name, options, job.schema, head, train, options.seed)
        )
        assert isinstance(network, GradientNetwork)
        self._job, self._held_out, self._network, self._head = job, held_out, network, head
        self._calibrated: Head | None = None
        example = head.targets(train.labels)
        targets = tf.TensorSpec([None, *example.shape[1:]], example.dtype)
        specs = batch_specs(network.encoder) | {
            "targets": targets,
            "weights": tf.TensorSpec([None]),
        }
        self._gradients, self._loss = (
            tf.function(function, [specs], autograph=False)
            for function in (network.gradients, lambda batch: network.loss(batch, training=False))
        )
        self._apply = tf.function(network.apply, autograph=False)
        self._rate, self._sums, self._rows = Rate(network.rate), list[tf.Tensor](), 0
        self._changed = self._closed = False

    @classmethod
    def open(cls, job_dir: Path) -> Self:
        """Go on from a job folder: its session's checkpoint, or else the model that it trained."""
        job = Job.read(storage.absolute(os.fspath(job_dir)))
        _require_network(job.options)
        session = cls(job, Rows(Values(np.zeros(0), np.zeros(0), []), np.zeros(0, np.int64)), None)
        if not session._restored():
            raise InputError(f"{job_dir} has no checkpoint yet. Let its training run first.")
        return session

    def train_step(self, batch: Any) -> float:
        """Add the batch's gradients to those held, and return its mean loss."""
        rows = self._read(batch)
        loss, gradients = self._gradients(self._arrays(rows))
        if not np.isfinite(loss):
            raise InputError(
                "the loss is NaN or infinite. Reopen a checkpoint, and lower the rate."
            )
        scaled = [gradient * len(rows) for gradient in gradients]
        self._sums = (
            [a + b for a, b in zip(self._sums, scaled, strict=True)] if self._rows else scaled
        )
        self._rows += len(rows)
        return float(loss)

    def optimizer_step(self) -> None:
        """Apply the mean gradient of all rows since `reset_grad`. The gradients stay held."""
        self._require_open()
        if self._rows:
            factor = tf.constant(self._rate.now / self._network.rate, tf.float32)
            self._apply([total / self._rows for total in self._sums], factor)
            self._changed = True

    def reset_grad(self) -> None:
        self._require_open()
        self._sums, self._rows = [], 0

    def eval_step(self, batch: Any) -> float:
        """The batch's mean loss, as in `train_step` but without dropout. Nothing changes."""
        return float(self._loss(self._arrays(self._read(batch))))

    @property
    def learning_rate(self) -> float:
        """Of the deep part, in a wide and deep model. The wide part's keeps its proportion."""
        self._require_open()
        return self._rate.now

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        self._require_open()
        if self._rate.schedule:
            raise InputError("the learning rate follows a schedule, so it cannot be set.")
        self._rate = Rate(rate)

    def set_linear_schedule(
        self, learning_rate: float, warmup_steps: int, total_steps: int
    ) -> None:
        """Rise from 0 to the rate over `warmup_steps`, and fall to 0 at `total_steps`."""
        self._require_open()
        if not 0 <= warmup_steps < total_steps:
            raise InputError("a schedule needs 0 <= warmup_steps < total_steps.")
        self._rate = Rate(learning_rate, Schedule("linear", int(total_steps), int(warmup_steps)))

    def scheduler_step(self) -> None:
        self._require_open()
        if not self._rate.schedule:
            raise InputError("there is no schedule to advance. Call set_linear_schedule first.")
        self._rate.step += 1

    def save_checkpoint(self, job_dir: Path | None = None, *, optimizer_state: bool = True) -> str:
        """Write into the session's job folder, or another, and return it for `open`.

        The optimizer's state includes the held gradients, the rate and its schedule.
        """
        self._require_open()
        if self._held_out:
            self._calibrate(self._held_out)
        snapshot = Snapshot([each.numpy() for each in self._network.weights])
        snapshot.facts["changed"] = self._changed
        if self._calibrated:
            snapshot.facts["calibration"] = self._calibrated.calibration
        if optimizer_state:
            snapshot.optimizer = [each.numpy() for each in self._network.state]
            snapshot.gradients = [each.numpy() for each in self._sums]
            snapshot.facts |= {"rate": asdict(self._rate), "rows": self._rows}
        return self._job.save(snapshot, None if job_dir is None else os.fspath(job_dir))

    def export_saved_model(self, export_dir: Path, eval_data: Any = None) -> str:
        """Publish the present weights as the next version in a folder, and return its path.

        Intervals and tuned decisions are fitted on `eval_data`, which the model should not have
        learned. The default is the session's validation rows, or else the job folder's last fit.
        """
        self._require_open()
        options, schema = self._job.options, self._job.schema
        rows = self._held_out if eval_data is None else self._read(eval_data)
        metrics = {"eval": self._calibrate(rows)} if rows else {}
        if self._calibrated is None and self._head.needs_calibration:
            raise InputError("this job has no intervals yet. Pass eval_data to fit them on.")
        if (
            self._changed
            and self._calibrated
            and self._calibrated.calibration != self._head.calibration
        ):
            notice("the intervals or decisions are of earlier weights. eval_data fits them anew.")
        default, folder = options.export_format.lower(), os.fspath(export_dir)
        model = self._model()
        target = model.head.calibrated_target(self._job.target)
        version, _ = export_model(
            model,
            ExportDescription(schema, target, options.name, default, metrics),
            typical_block(schema),
            folder,
        )
        return storage.join(folder, str(version))

    def close(self) -> None:
        """Nothing is saved by closing."""
        self._closed, self._sums, self._held_out = True, [], None

    def __enter__(self) -> Self:
        self._require_open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _require_open(self) -> None:
        if self._closed:
            raise InputError("this TrainingSession is closed. Open another.")

    def _read(self, batch: Any) -> Rows:
        self._require_open()
        with logging_level(self._job.options.logging_level):
            return read_batch(batch, self._job.schema, self._job.target, self._job.options)

    def _arrays(self, rows: Rows) -> Arrays:
        """The user chooses the rows, so `resample` weighs them as `reweight` does."""
        weighing = (x for x in self._job.schema.columns if x.role in ("weight", "exposure"))
        mean_weight = math.prod(column.mean for column in weighing)
        labels = label_arrays(self._head, rows, mean_weight, weighs_classes=True)
        inputs = encoded(rows.values, self._network.encoder.arrays)
        return inputs | {"weights": np.ones(len(rows), "f4")} | labels

    def _model(self) -> FittedModel:
        body = Linked(self._network.frozen(), self._head)
        return FittedModel(self._job.schema, self._calibrated or self._head, body)

    def _calibrate(self, rows: Rows) -> Report:
        """Calibrate the present weights on these rows, and return the rows' report."""
        model = self._model()
        estimates = model.estimates(rows.values)
        head = self._head.calibrated(self._job.options, model.schema, rows, estimates)
        self._calibrated, self._changed = head, False
        return report_of(head, replace(model, head=head).scored(rows, estimates))

    def _restored(self) -> bool:
        if not (snapshot := self._job.snapshot(len(self._network.weights))):
            return False
        variables = self._network.weights + self._network.state * bool(snapshot.optimizer)
        arrays, facts = snapshot.weights + snapshot.optimizer, snapshot.facts
        if [tuple(each.shape) for each in variables] != [array.shape for array in arrays]:
            raise InputError(f"the checkpoint in {self._job.options.job_dir} is of another model.")
        for variable, array in zip(variables, arrays, strict=True):
            variable.assign(array)
        self._sums, self._rows = list(map(tf.constant, snapshot.gradients)), facts.get("rows", 0)
        if rate := facts.get("rate"):
            self._rate = Rate(
                **rate | {"schedule": rate["schedule"] and Schedule(**rate["schedule"])}
            )
        if "calibration" in facts:
            calibration = upgraded_calibration(facts["calibration"])
            self._calibrated = self._head.with_calibration(self._job.schema, calibration)
        self._changed = facts.get("changed", False)
        return True


def start_session(
    options: TrainOptions, source: Source, eval_source: Source | None
) -> TrainingSession:
    """The data settles the schema and the validation rows. Work in the job folder goes on."""
    _require_network(options)
    with ExitStack() as stack:
        stack.enter_context(logging_level(options.logging_level))
        folder = JobFolder(options)
        folder.open(stack)
        data = JobReader(source, eval_source, Stopwatch()).read_for_session(folder, options)
        goes_on = folder.goes_on(data.facts)
    schema = Job.read(folder.path).schema if goes_on else data.schema
    train = data.plan.rows.take(data.plan.training)
    session = TrainingSession(Job(options, schema, data.facts), train, data.plan.validation)
    if (
        options.lr_schedule not in (None, "constant")
        or options.lr_rate_decay
        or options.warmup_steps
    ):
        session._rate.schedule = StepPlan.of(options, data.training_rows).schedule
        notice("the learning rate follows a schedule, which only scheduler_step() advances.")
    if options.accumulate_steps > 1:
        notice("accumulate_steps has no effect on a session. Call train_step that often instead.")
    if goes_on:
        session._restored()
    return session


def _require_network(options: TrainOptions) -> None:
    if options.framing.command != "predict":
        raise InputError(f"a TrainingSession takes rows, and {options.task} series. Call train().")
    if options.searches or not options.has_target:
        raise InputError(
            f"a TrainingSession follows gradients, and {options.name} has none. Name a network, "
            "such as dnnclassifier or linearregressor."
        )
