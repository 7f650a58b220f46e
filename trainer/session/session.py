"""`TrainingSession`: the steps of training a network, for a loop that the user writes."""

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
from models.heads.registry import TASKS, head_for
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
from trainer.job.option_groups import RetrainingOptions
from trainer.job.options import TrainOptions
from trainer.loading.upgrade import JobReader
from trainer.session.batches import read_batch
from trainer.session.rates import LearningRate
from trainer.session.stored import SessionJob, Snapshot
from utils import storage
from utils.arrays import Arrays
from utils.errors import InputError
from utils.log import logging_level, notice
from utils.schedules import Schedule
from utils.stopwatch import Stopwatch
from utils.tensorflow import tf

Path = str | os.PathLike[str]


class TrainingSession:
    """Trains a network in a loop of your own, or as rows arrive.

    Get one from `Estimator.session`, which infers the columns, vocabularies and classes, or from
    `TrainingSession.open`. Batches never change those. A batch is raw rows with their target: a
    frame, a list of dicts, a dict of columns or a path.

    Example:
        rows = pandas.read_csv("penguins.csv")
        estimator = Estimator(target_var="species", name="dnnclassifier", job_dir="jobs/steps")
        with estimator.session(rows[:280], eval_data=rows[280:]) as session:
            for step in range(50):
                loss = session.train_step(rows[:280].sample(64))
                session.optimizer_step()
                session.reset_grad()
            session.save_checkpoint()
            session.export_saved_model("jobs/steps/export")
    """

    def __init__(self, job: SessionJob, train: Rows, held_out: Rows | None) -> None:
        """Build the network. Users call `Estimator.session` or `open` instead.

        `train` gives the network's starting weights. `held_out` are the validation rows, on which
        the head is calibrated. The head is the task's object, which turns the network's outputs
        into predictions. To calibrate it is to fit its prediction intervals and tuned decisions.
        """
        options = job.options
        head = head_for(job.schema, job.target)
        network = build_network(
            Blueprint(options.name, options, job.schema, head, train, options.seed)
        )
        assert isinstance(network, GradientNetwork)
        self._job, self._network, self._head = job, network, head
        self._held_out = held_out
        self._calibrated: Head | None = None  # The head with its intervals and decisions fitted.
        example = head.targets(train.labels)
        targets = tf.TensorSpec([None, *example.shape[1:]], example.dtype)
        weights = tf.TensorSpec([None])
        specs = [batch_specs(network.encoder) | {"targets": targets, "weights": weights}]
        self._gradients = tf.function(network.gradients, specs, autograph=False)
        self._loss = tf.function(lambda x: network.loss(x, training=False), specs, autograph=False)
        self._apply = tf.function(network.apply, autograph=False)
        self._rate = LearningRate(network.rate)
        self._sums: list[tf.Tensor] = []  # Of the gradients of all rows since `reset_grad`.
        self._rows = 0  # How many rows those are.
        self._changed = False  # Whether the weights have changed since they were last calibrated.
        self._closed = False

    @classmethod
    def open(cls, job_dir: Path) -> Self:
        """Go on from a session's checkpoint or a trained network, whichever is later.

        Args:
            job_dir: The folder of `save_checkpoint`, or of a job that trained a network.

        Returns:
            A session with those weights, and with the optimizer's state if that was saved.
        """
        job = SessionJob.read(storage.absolute(os.fspath(job_dir)))
        _require_network(job.options)
        no_rows = Rows(Values(np.zeros(0), np.zeros(0), []), np.zeros(0, np.int64))
        session = cls(job, no_rows, None)
        if not session._restore():
            raise InputError(f"{job_dir} has no checkpoint yet. Let its training run first.")
        return session

    def train_step(self, batch: Any) -> float:
        """Add a batch's gradients to those held. The weights change only in `optimizer_step`.

        Args:
            batch: Raw rows with their target.

        Returns:
            The batch's mean loss.
        """
        rows = self._read(batch)
        loss, gradients = self._gradients(self._arrays(rows))
        if not np.isfinite(loss):
            raise InputError(
                "the loss is NaN or infinite. Reopen a checkpoint, and lower the rate."
            )
        sums = [gradient * len(rows) for gradient in gradients]
        if self._rows:
            sums = [held + new for held, new in zip(self._sums, sums, strict=True)]
        self._sums = sums
        self._rows += len(rows)
        return float(loss)

    def optimizer_step(self) -> None:
        """Apply the mean gradient of all rows since `reset_grad`. The gradients stay held."""
        self._require_open()
        if self._rows:
            factor = tf.constant(self._rate.current / self._network.rate, tf.float32)
            self._apply([total / self._rows for total in self._sums], factor)
            self._changed = True

    def reset_grad(self) -> None:
        """Clear the held gradients."""
        self._require_open()
        self._sums, self._rows = [], 0

    def eval_step(self, batch: Any) -> float:
        """Return a batch's mean loss, as `train_step` does but without dropout or any change."""
        return float(self._loss(self._arrays(self._read(batch))))

    @property
    def learning_rate(self) -> float:
        """The rate of the next `optimizer_step`. It can be set, unless there is a schedule.

        In a wide and deep model it is the deep part's, and the wide part's keeps its proportion.
        """
        self._require_open()
        return self._rate.current

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        self._require_open()
        if self._rate.schedule:
            raise InputError("the learning rate follows a schedule, so it cannot be set.")
        self._rate = LearningRate(rate)

    def set_linear_schedule(
        self, learning_rate: float, warmup_steps: int, total_steps: int
    ) -> None:
        """Make the learning rate rise and then fall, as `scheduler_step` is called.

        Args:
            learning_rate: The highest rate.
            warmup_steps: The steps over which the rate rises to that from 0.
            total_steps: The step at which it has fallen to 0 again.

        Example:
            `set_linear_schedule(0.1, 2, 4)` gives the rates 0, 0.05, 0.1, 0.05 and 0.
        """
        self._require_open()
        if not 0 <= warmup_steps < total_steps:
            raise InputError("a schedule needs 0 <= warmup_steps < total_steps.")
        schedule = Schedule("linear", int(total_steps), int(warmup_steps))
        self._rate = LearningRate(learning_rate, schedule)

    def scheduler_step(self) -> None:
        """Advance the schedule of `set_linear_schedule`, or of the keyword `lr_schedule`."""
        self._require_open()
        if not self._rate.schedule:
            raise InputError("there is no schedule to advance. Call set_linear_schedule first.")
        self._rate.step += 1

    def save_checkpoint(self, job_dir: Path | None = None, *, optimizer_state: bool = True) -> str:
        """Save the weights, as `checkpoints/session.npz` in a job folder.

        Args:
            job_dir: The folder. Default: the session's own.
            optimizer_state: Whether to save the optimizer too, with the held gradients, the
                learning rate and its schedule.

        Returns:
            The folder, for `TrainingSession.open`.
        """
        self._require_open()
        if self._held_out:
            self._calibrate(self._held_out)
        snapshot = Snapshot([tensor.numpy() for tensor in self._network.weights])
        snapshot.facts["changed"] = self._changed
        if self._calibrated:
            snapshot.facts["calibration"] = self._calibrated.calibration
        if optimizer_state:
            snapshot.optimizer = [tensor.numpy() for tensor in self._network.state]
            snapshot.gradients = [tensor.numpy() for tensor in self._sums]
            snapshot.facts |= {"rate": asdict(self._rate), "rows": self._rows}
        return self._job.save(snapshot, None if job_dir is None else os.fspath(job_dir))

    def export_saved_model(self, export_dir: Path, eval_data: Any = None) -> str:
        """Publish the present weights as the next version in a folder.

        Args:
            export_dir: The folder of versions.
            eval_data: Rows that the model has not learned, on which intervals and tuned decisions
                are fitted. Default: the session's validation rows, or else the last fit stays.

        Returns:
            The path of the new version, for `tabkiln.load`.
        """
        self._require_open()
        options, schema = self._job.options, self._job.schema
        rows = self._held_out if eval_data is None else self._read(eval_data)
        metrics = {"eval": self._calibrate(rows)} if rows else {}
        if self._calibrated is None and self._head.needs_calibration:
            raise InputError("this job has no intervals yet. Pass eval_data to fit them on.")
        has_fit = self._calibrated and self._calibrated.calibration != self._head.calibration
        if has_fit and self._changed:
            notice("the intervals or decisions are of earlier weights. eval_data fits them anew.")
        model = self._model()
        target = model.head.calibrated_target(self._job.target)
        signature = options.export_format.lower()
        description = ExportDescription(schema, target, options.name, signature, metrics)
        folder = os.fspath(export_dir)
        version, _ = export_model(model, description, typical_block(schema), folder)
        return storage.join(folder, str(version))

    def close(self) -> None:
        """End the session, without saving."""
        self._closed = True
        self._sums, self._held_out = [], None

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
        """Return the network's inputs, targets and weights for these rows.

        The user chooses the rows, so `--class_balance resample` cannot draw them. It weighs the
        classes instead, as `reweight` does.
        """
        weight_columns = (x for x in self._job.schema.columns if x.role in ("weight", "exposure"))
        mean_weight = math.prod(column.mean for column in weight_columns)
        labels = label_arrays(self._head, rows, mean_weight, weighs_classes=True)
        inputs = encoded(rows.values, self._network.encoder.arrays)
        return inputs | {"weights": np.ones(len(rows), "f4")} | labels

    def _model(self) -> FittedModel:
        """Return the present weights as a model, with the latest calibration if there is one."""
        body = Linked(self._network.frozen(), self._head)
        return FittedModel(self._job.schema, self._calibrated or self._head, body)

    def _calibrate(self, rows: Rows) -> Report:
        """Calibrate the present weights on these rows, and return the rows' report."""
        model = self._model()
        estimates = model.estimates(rows.values)
        head = self._head.calibrated(self._job.options, model.schema, rows, estimates)
        self._calibrated, self._changed = head, False
        return report_of(head, replace(model, head=head).scored(rows, estimates))

    def _restore(self) -> bool:
        """Load the job folder's latest checkpoint, and tell whether there was one."""
        snapshot = self._job.latest_snapshot(len(self._network.weights))
        if not snapshot:
            return False
        variables = self._network.weights + (self._network.state if snapshot.optimizer else [])
        arrays, facts = snapshot.weights + snapshot.optimizer, snapshot.facts
        if [tuple(x.shape) for x in variables] != [array.shape for array in arrays]:
            raise InputError(f"the checkpoint in {self._job.options.job_dir} is of another model.")
        for variable, array in zip(variables, arrays, strict=True):
            variable.assign(array)
        self._sums, self._rows = list(map(tf.constant, snapshot.gradients)), facts.get("rows", 0)
        if rate := facts.get("rate"):
            schedule = Schedule(**rate["schedule"]) if rate["schedule"] else None
            self._rate = LearningRate(rate["base"], schedule, rate["step"])
        if "calibration" in facts:
            calibration = upgraded_calibration(facts["calibration"])
            self._calibrated = self._head.with_calibration(self._job.schema, calibration)
        self._changed = facts.get("changed", False)
        return True


def start_session(
    options: TrainOptions, source: Source, eval_source: Source | None
) -> TrainingSession:
    """Return a session whose schema is inferred, and validation rows chosen, from this data.

    If the job folder holds work on the same data, the session goes on from its weights.
    """
    _require_network(options)
    with ExitStack() as stack:
        stack.enter_context(logging_level(options.logging_level))
        folder = JobFolder(options)
        folder.open(stack)
        data = JobReader(source, eval_source, Stopwatch()).read_for_session(folder, options)
        goes_on = folder.goes_on(data.facts)
    schema = SessionJob.read(folder.path).schema if goes_on else data.schema
    train = data.plan.rows.take(data.plan.training)
    session = TrainingSession(SessionJob(options, schema, data.facts), train, data.plan.validation)
    decays = options.lr_schedule not in (None, "constant") or options.lr_rate_decay
    if decays or options.warmup_steps:
        session._rate.schedule = StepPlan.of(options, data.training_rows).schedule
        notice("the learning rate follows a schedule, which only scheduler_step() advances.")
    if options.accumulate_steps > 1:
        notice("accumulate_steps has no effect on a session. Call train_step that often instead.")
    if goes_on:
        session._restore()
    return session


def _require_network(options: TrainOptions) -> None:
    """Refuse a job that is not one network, trained by gradients on batches of rows."""
    if options.framing.command != "predict":
        raise InputError(f"a TrainingSession takes rows, and {options.task} series. Call train().")
    if options.task and TASKS[options.task].learns_as:
        raise InputError(f"a TrainingSession cannot learn {options.task}. Call train().")
    if flags := options.changed_flags(RetrainingOptions.model_fields):
        raise InputError(f"a TrainingSession takes no {flags[0]}. Call train().")
    if options.related:
        raise InputError(
            "a TrainingSession takes rows of one table, and no related ones. Call train()."
        )
    if options.searches or not options.has_target:
        raise InputError(
            f"a TrainingSession follows gradients, and {options.name} has none. Name a network, "
            "such as dnnclassifier or linearregressor."
        )
