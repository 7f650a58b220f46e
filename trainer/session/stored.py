"""What a session reads from a job folder, and writes to it.

A *session* trains a network step by step, from the user's own Python code. Its checkpoint is one
file, kept beside those of `train`, which is the ordinary run of a whole job.
"""

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Self

from input_pipeline.labels.target import Target
from input_pipeline.schema import Schema
from input_pipeline.upgrade import read_job_config
from trainer.fitting.loop.checkpoints import Checkpoints
from trainer.job import job_files
from trainer.job.folder import JobFolder
from trainer.job.options import TrainOptions
from utils import storage
from utils.errors import InputError
from utils.formats import Damaged, read_arrays, read_stamped, write_arrays
from utils.log import notice

_FILE = "session.npz"
_GROUPS = ("weights", "optimizer", "gradients")


@dataclass
class Snapshot:
    """The state of a session, as a checkpoint holds it.

    Attributes:
        weights: The network's weights.
        optimizer: The optimizer's variables, or none if they were not saved.
        gradients: The sums of the gradients that no step has applied yet, or none.
        facts: The rest, as JSON, such as the calibration, the learning rate, and the number of rows
            that those gradients came from.
    """

    weights: list[Any]
    optimizer: list[Any] = field(default_factory=list)
    gradients: list[Any] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass
class SessionJob:
    """The job that a session trains, as its folder describes it.

    Attributes:
        options: The job's options, which name its folder.
        schema: How its columns are read.
        data: What `config.json` keeps of the data, such as its digest and its target.
    """

    options: TrainOptions
    schema: Schema
    data: dict[str, Any]

    @property
    def target(self) -> Target:
        return Target.model_validate(self.data["target"])

    @classmethod
    def read(cls, job_dir: str) -> Self:
        """Read the job in a folder, and refuse a folder that holds none."""
        path = storage.join(job_dir, "config.json")
        config = read_job_config(path) if storage.exists(path) else {}
        if "data" not in config:
            raise storage.missing(job_dir, " is not a job folder. Name the job_dir of a training.")
        data = config.pop("data")
        options = TrainOptions.parse(config | {"job_dir": job_dir, "overwrite": False})
        return cls(options, Schema.read(storage.join(job_dir, "schema.json")), data)

    def latest_snapshot(self, weight_count: int) -> Snapshot | None:
        """Return a session's checkpoint or that of `train`, whichever is later, if there is one.

        `weight_count` is how many arrays the network's weights are.
        """
        folder = JobFolder(self.options)
        path = storage.join(folder.checkpoints, _FILE)
        if storage.exists(path):
            try:
                facts, arrays = read_arrays(path)
            except Damaged:
                raise InputError(f"{path} is damaged. Restore it, or delete it.") from None
            # "trained_version" is the job's export when the session saved. Any other is later.
            if folder.exported_version() in (None, facts["trained_version"]):
                weights, optimizer, gradients = (
                    [arrays[name] for name in arrays if name.startswith(group)] for group in _GROUPS
                )
                return Snapshot(weights, optimizer, gradients, facts)
            notice(f"the job was trained after {path} was saved, so that is passed over.")
        return self._snapshot_of_loop(folder, weight_count)

    def _snapshot_of_loop(self, folder: JobFolder, weight_count: int) -> Snapshot | None:
        """Return the latest checkpoint of `train`, with the weights that it would export."""
        checkpoint = Checkpoints(folder.checkpoints, self.options).latest()
        if not checkpoint:
            return None
        # Its arrays are the weights, the optimizer's, and then the best weights, once it has any.
        loop_state, arrays = checkpoint
        weights, optimizer = arrays[:weight_count], arrays[weight_count:]
        if loop_state["best_score"] is not None:
            optimizer, best = optimizer[:-weight_count], optimizer[-weight_count:]
            weights = best if self.options.early_stopping else weights
        calibration = folder.file("calibration.json")
        facts = {"calibration": read_stamped(calibration)} if storage.exists(calibration) else {}
        return Snapshot(weights, optimizer, [], facts)

    def save(self, snapshot: Snapshot, job_dir: str | None) -> str:
        """Write a checkpoint into `job_dir`, or else the job's folder, and return that folder.

        The checkpoints, results and exports of `train` stay as they are.
        """
        home = self.options.job_dir and storage.absolute(self.options.job_dir)
        if job_dir and storage.absolute(job_dir) == home:
            job_dir = None
        options = self._options_in(job_dir) if job_dir else self.options
        with ExitStack() as stack:
            folder = JobFolder(options)
            folder.open(stack)
            if not folder.goes_on(self.data):
                folder.begin(self.data, self.schema)
            arrays = {
                f"{group} {index}": array
                for group in _GROUPS
                for index, array in enumerate(getattr(snapshot, group))
            }
            facts = snapshot.facts | {"trained_version": folder.exported_version()}
            path = storage.join(folder.checkpoints, _FILE)
            job_files.make_room(path)
            write_arrays(path, facts, arrays)
        if job_dir is None:  # Later saves go to the same folder, even if this one chose it.
            self.options = self._options_in(storage.absolute(folder.path))
        return folder.path

    def _options_in(self, job_dir: str) -> TrainOptions:
        return self.options.model_copy(update={"job_dir": job_dir, "overwrite": False})
