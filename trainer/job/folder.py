"""The job folder: what it holds, and whether a run may go on in it."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Literal, Self

from input_pipeline.framings.registry import FramingOptions
from input_pipeline.labels.target import Target
from input_pipeline.reading.paths import identity
from input_pipeline.schema import Schema
from models.heads.options import DecisionOptions
from models.options import ModelOptions
from trainer.job import own_files
from trainer.job.host import Host
from trainer.job.options import TrainOptions
from utils import storage
from utils.errors import InputError
from utils.formats import read_stamped, write_stamped
from utils.frozen import Description

# A run that differs in one of these trains another model. The data's digest covers the columns,
# and the framing's reading rules, such as `fill_gaps`.
_DEFINING = (
    *(ModelOptions.model_fields.keys() - {"n_classes", "task_type"}),
    *("batch_size", "lr_schedule", "lr_rate_decay", "warmup_steps", "seed", "metric", "eval_steps"),
    *("accumulate_steps", "class_balance", "candidates"),
    *("objective", "tweedie_power", "quantiles", "increasing", "decreasing"),
    *(FramingOptions.model_fields.keys() - {"fill_gaps"}),
)
_BUDGETS = ("num_epochs", "train_steps", "time_limit", "max_trials")
# A finished job that differs in one of these goes on, and exports again.
_ENDINGS = (
    "early_stopping",
    "patience",
    "export_dir",
    "export_format",
    "max_latency_ms",
    "shot_bounds",
    "interval_level",
    *DecisionOptions.model_fields,
)


@dataclass(frozen=True)
class Earlier:
    """What a job settled when it began, which a run that goes on must settle alike.

    `capacity` has the fields of a `Capacity`, and `revision` is that of the split's rules. A run
    profiles its table anew, unless it `keeps` the stored `schema` as it is, or only its
    `interface`: the kinds, aliases and classes on which the model's clients rely. A reading that
    `allows_overlaps` takes a file that two path flags name into both tables, as it used to be.
    """

    capacity: Description
    revision: int
    schema: Schema | None
    target: Target
    keeps: Literal["schema", "interface"] | None
    allows_overlaps: bool = False

    @classmethod
    def of(cls, facts: Description, schema: Schema | None) -> Self:
        """From the `facts` that `config.json` holds of the data."""
        target = Target.model_validate(facts["target"])
        revision = facts.get("split_revision", 1)
        return cls(facts["capacity"], revision, schema, target, facts.get("keeps"))


class JobFolder:
    """Nothing is created until `begin`, so a fault in the files leaves no trace."""

    def __init__(self, options: TrainOptions, host: Host | None = None) -> None:
        self._options, self._host = options, host or Host()
        self._settings = options.model_dump(mode="json", by_alias=True)
        self._locked = False
        self.why_train_again: str | None = None
        self.path = options.job_dir or ""
        self._earlier: Description | None = None

    def open(self, stack: ExitStack) -> None:
        """Look at what an earlier run left. `stack` holds the folder's lock."""
        self._stack, self._locked = stack, False
        if self.path and storage.exists(self.path):
            self._lock()

    def file(self, *names: str) -> str:
        return storage.join(self.path, *names)

    @property
    def checkpoints(self) -> str:
        return self._host.checkpoints or self.file("checkpoints")

    @property
    def model(self) -> str:
        return self.file("model.npz")

    @property
    def summary(self) -> str:
        return self.file("export_summary.json")

    @property
    def out_of_fold(self) -> str:
        return self.file("out_of_fold_rows.parquet")

    @property
    def logs(self) -> str:
        return self._host.logs or self.file("logs")

    @property
    def exports(self) -> str:
        return self._options.export_dir or self.file("export")

    @property
    def earlier(self) -> Earlier | None:
        """What the run that this one goes on from settled."""
        if not self._earlier:
            return None
        path = self.file("schema.json")
        return Earlier.of(
            self._earlier["data"], Schema.read(path) if storage.exists(path) else None
        )

    @property
    def earlier_config(self) -> Description | None:
        """The `config.json` of the run that this one goes on from."""
        return self._earlier

    def goes_on(self, facts: Description) -> bool:
        """Whether the folder has earlier work. That must be on the data with these `facts`."""
        if not self._earlier:
            return False
        stored = self._earlier["data"]
        differs = any(stored.get(name) != facts.get(name) for name in ("digest", "layout"))
        if differs and not self.why_train_again:
            raise self.another_job("on different data")
        for name, digest in stored.get("code", {}).items():
            if facts["code"].get(name, digest) != digest:
                raise self.another_job(f"of another model, since {name} has been edited")
        return not self.why_train_again

    def finished(self, facts: Description) -> Description | None:
        """The metrics of an earlier run that did all that is asked now."""
        if not (
            self.goes_on(facts) and self._earlier and storage.exists(self.file("metrics.json"))
        ):
            return None
        metrics = read_stamped(self.file("metrics.json"))
        same = all(self._earlier.get(flag) == self._settings[flag] for flag in _ENDINGS)
        same = same and self._earlier["data"]["test_digest"] == facts["test_digest"]
        return metrics if same and not self._budget_raised() else None

    def train_again(self, reason: str) -> None:
        """Have `begin` discard the earlier run's steps, trials and schema."""
        self.why_train_again = reason

    def begin(self, facts: Description, schema: Schema) -> Schema:
        """Claim the folder. Returns the schema to train by: the stored one when going on."""
        self.path = self.path or _new_folder()
        storage.make_folder(self.path)
        self._lock()
        stored_schema = self.earlier.schema if self.earlier and not self.why_train_again else None
        if not stored_schema:
            self._require_schema_elsewhere()
        for path in own_files.named_in(self.path, own_files.IN_JOB_FOLDER):
            if not own_files.was_written_by_a_job(path):
                raise _not_a_jobs(path)
        storage.make_folder(self.exports)
        self._remove_stale_files()
        write_stamped(self.file("config.json"), {"data": facts, **self._settings})
        if not stored_schema:
            write_stamped(self.file("schema.json"), schema.stored())
        return stored_schema or schema

    def another_job(self, difference: str) -> InputError:
        """The error for a run that cannot go on from the folder's job."""
        return InputError(
            f"{self.path} holds a job {difference}. Choose another --job-dir, or pass "
            "--overwrite to start afresh."
        )

    def _require_schema_elsewhere(self) -> None:
        given = self._options.schema_path
        if given and identity(given) == identity(self.file("schema.json")):
            raise InputError(
                f"--schema {given} is the file that this job would write anew. Choose another "
                "--job-dir, or name a copy of it."
            )

    def _remove_stale_files(self) -> None:
        """Results always go. The rest goes unless this run goes on from it, and exports stay."""
        if not storage.exists(self.file("config.json")):
            return  # No job has written here, or in a folder for logs that others may share.
        stale = own_files.named_in(self.path, own_files.RESULTS)
        if self._earlier is None or self.why_train_again:
            saved = own_files.STEPS_AND_TRIALS if self._earlier else own_files.CHECKPOINTS
            stale += own_files.named_in(self.checkpoints, saved)
            stale += own_files.named_in(self.path, r"(schema|cluster_count)\.json")
            stale += own_files.named_in(self.logs, own_files.EVENTS)
        for path in stale:
            own_files.remove(path)
        names = f"{own_files.IN_JOB_FOLDER}|{own_files.CHECKPOINTS}|{own_files.EVENTS}"
        for folder in (self.path, self.checkpoints, self.logs):
            for path in own_files.named_in(folder, rf"\.({names}){storage.PARTIAL}"):
                storage.remove(path)

    def _lock(self) -> None:
        if self._locked:
            return
        self._locked = True
        if storage.is_local(self.path):
            self._stack.enter_context(_exclusive(self.path))
        if "config.json" not in storage.children(self.path):
            taken = own_files.named_in(self.path, own_files.IN_JOB_FOLDER)
            taken += own_files.named_in(self.checkpoints, own_files.CHECKPOINTS)
            if taken:
                raise _not_a_jobs(taken[0])
            return
        stored = read_stamped(self.file("config.json"))
        if "data" not in stored:
            raise _not_a_jobs(self.file("config.json"))
        # A run that failed before its first checkpoint has nothing to go on from, unless it keeps
        # what a run before it settled.
        is_bound = self._has_work() or stored["data"].get("keeps")
        if is_bound and not self._options.overwrite:
            # An option that is newer than the job had its default.
            self._earlier = TrainOptions.stored_defaults() | stored
            self._require_same_model()

    def _has_work(self) -> bool:
        saved = own_files.named_in(self.checkpoints, own_files.CHECKPOINTS)
        finished = storage.exists(self.file("metrics.json"))
        return finished or any(map(own_files.was_written_by_a_job, saved))

    def _require_same_model(self) -> None:
        for flag in sorted(_DEFINING):
            now = self._settings[flag]
            before = (self._earlier or {}).get(flag, now)
            if flag in ("name", "candidates", "metric"):  # Each upload moves a user's file.
                before, now = (_file_names(each) for each in (before, now))
            if before != now:
                raise self.another_job(f"with --{flag} {before}, not {now}")

    def _budget_raised(self) -> bool:
        pairs = [((self._earlier or {}).get(flag), self._settings[flag]) for flag in _BUDGETS]
        return any(
            now != before and (None in (before, now) or now > before) for before, now in pairs
        )


def _file_names(given: str | list[str] | None) -> str:
    names = [given] if isinstance(given, str) else given or []
    return " ".join(map(os.path.basename, names)) or "None"


def _not_a_jobs(path: str) -> InputError:
    return InputError(
        f"{path} is not a job's, but a job needs that name. Move it, or change --job-dir."
    )


def _new_folder() -> str:
    storage.make_folder("jobs")
    stamp = time.strftime("jobs/%Y%m%d-%H%M%S")
    for copy in count(1):
        path = stamp if copy == 1 else f"{stamp}-{copy}"
        try:
            os.mkdir(path)
        except FileExistsError:
            continue
        break
    return path


@contextmanager
def _exclusive(folder: str) -> Iterator[None]:
    """Locks the folder itself, so that no lock file is left and a killed run frees it."""
    inner = storage.locate(folder)[1]
    if not os.path.isdir(inner):
        raise InputError(f"--job-dir {folder} is a file. Name a folder.")
    descriptor = os.open(inner, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"another run is using {folder}. Wait for it, or choose another --job-dir."
            ) from None
        except OSError:  # Some network file systems have no locks.
            pass
        yield
    finally:
        os.close(descriptor)
