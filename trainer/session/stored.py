"""What a session reads from a job folder, and writes to it."""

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
    """`optimizer` and `gradients` may be empty. `facts` are the session's own."""

    weights: list[Any]
    optimizer: list[Any] = field(default_factory=list)
    gradients: list[Any] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass
class Job:
    """`data` is what the job folder keeps of the data."""

    options: TrainOptions
    schema: Schema
    data: dict[str, Any]

    @property
    def target(self) -> Target:
        return Target.model_validate(self.data["target"])

    @classmethod
    def read(cls, job_dir: str) -> Self:
        path = storage.join(job_dir, "config.json")
        config = read_job_config(path) if storage.exists(path) else {}
        if "data" not in config:
            raise storage.missing(job_dir, " is not a job folder. Name the job_dir of a training.")
        data = config.pop("data")
        options = TrainOptions.parse(config | {"job_dir": job_dir, "overwrite": False})
        return cls(options, Schema.read(storage.join(job_dir, "schema.json")), data)

    def snapshot(self, weights: int) -> Snapshot | None:
        """The later of a session's checkpoint and the loop's, with the weights that it exports."""
        folder = JobFolder(self.options)
        path = storage.join(folder.checkpoints, _FILE)
        if storage.exists(path):
            try:
                facts, arrays = read_arrays(path)
            except Damaged:
                raise InputError(f"{path} is damaged. Restore it, or delete it.") from None
            if _trained_version(folder) in (None, facts["trained_version"]):
                groups = ([arrays[x] for x in arrays if x.startswith(group)] for group in _GROUPS)
                return Snapshot(next(groups), next(groups), next(groups), facts)
            notice(f"the job was trained after {path} was saved, so that is passed over.")
        if not (found := Checkpoints(folder.checkpoints, self.options).latest()):
            return None
        loop, every = found
        end = len(every) - weights * (loop["best_score"] is not None)
        best = every[end:] if self.options.early_stopping else []
        calibration = folder.file("calibration.json")
        facts = {"calibration": read_stamped(calibration)} if storage.exists(calibration) else {}
        return Snapshot(best or every[:weights], every[weights:end], [], facts)

    def save(self, snapshot: Snapshot, job_dir: str | None) -> str:
        """The loop's checkpoints, results and exports stay as they are."""
        elsewhere = {"job_dir": job_dir, "overwrite": False}
        own_folder = self.options.job_dir and storage.absolute(self.options.job_dir)
        job_dir = None if job_dir and storage.absolute(job_dir) == own_folder else job_dir
        options = self.options.model_copy(update=elsewhere if job_dir else {})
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
            facts = snapshot.facts | {"trained_version": _trained_version(folder)}
            path = storage.join(folder.checkpoints, _FILE)
            job_files.make_room(path)
            write_arrays(path, facts, arrays)
        if job_dir is None:
            own = {"job_dir": storage.absolute(folder.path), "overwrite": False}
            self.options = self.options.model_copy(update=own)
        return folder.path


def _trained_version(folder: JobFolder) -> int | None:
    path = folder.file("metrics.json")
    return read_stamped(path)["version"] if storage.exists(path) else None
