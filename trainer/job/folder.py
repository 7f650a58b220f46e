"""The job folder: what it holds, and whether a run may go on in it.

A job is the training of one model, and a run is one attempt at it. A run goes on from the
checkpoints of an earlier one if it has the same data and the same model.

`facts` is what `config.json` keeps of the data under `data`. Its `digest` hashes the rows' values,
`layout` their positions, units and reading rules, and `test_digest` the test rows. `code` has a
hash of each of the user's Python files. `column_choice` is the record of `--max_columns`.
`EarlierRun` explains `capacity`, `target` and `keeps`.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Self

from input_pipeline.framings.registry import FramingOptions
from input_pipeline.labels.target import Target
from input_pipeline.reading.paths import identity
from input_pipeline.schema import Schema
from input_pipeline.upgrade import read_job_config
from models.heads.options import DecisionOptions
from models.options import ModelOptions
from trainer.job import job_files
from trainer.job.host import Host
from trainer.job.options import TrainOptions
from utils import storage
from utils.errors import InputError
from utils.formats import read_stamped, write_stamped
from utils.frozen import Description

# A run that differs in one of these trains another model. The data's digest covers the columns,
# and the rules by which rows are read into examples, such as `fill_gaps`.
_MODEL_FLAGS = (
    *(ModelOptions.model_fields.keys() - {"n_classes", "task_type"}),
    *("batch_size", "lr_schedule", "lr_rate_decay", "warmup_steps", "seed", "metric", "eval_steps"),
    *("accumulate_steps", "class_balance", "candidates", "warm_start_from", "max_columns"),
    *("objective", "tweedie_power", "quantiles", "increasing", "decreasing", "times", "top_k"),
    *(FramingOptions.model_fields.keys() - {"fill_gaps", "related"}),
)
# A finished job goes on if one of these is raised.
_BUDGET_FLAGS = ("num_epochs", "train_steps", "time_limit", "max_trials")
# A finished job that differs in one of these goes on, and exports again.
_FINISHING_FLAGS = (
    *("early_stopping", "patience", "export_dir", "export_format", "max_latency_ms"),
    *("shot_bounds", "interval_level", "contamination", *DecisionOptions.model_fields),
)


@dataclass(frozen=True)
class EarlierRun:
    """What a job decided from its data when it began, which a run that goes on must keep.

    Attributes:
        capacity: The fields of the job's `Capacity`, which says how many rows it holds in memory.
        schema: The stored schema, unless its file is gone.
        target: The stored target.
        keeps: None unless an older release began the job. Then it is what the job keeps, in place
            of inferring it from the data again: its whole "schema", or only its "interface", which
            is the columns' kinds, the inputs' names and the classes.
    """

    capacity: Description
    schema: Schema | None
    target: Target
    keeps: str | None

    @classmethod
    def of(cls, facts: Description, schema: Schema | None) -> Self:
        return cls(
            facts["capacity"], schema, Target.model_validate(facts["target"]), facts["keeps"]
        )


class JobFolder:
    """The folder of `--job-dir`, as one run sees it.

    A run calls `open`, reads its data, asks whether the job is `finished`, and if not calls
    `begin`. Nothing is created until then, so a fault in the files leaves no trace.

    Attributes:
        path: The folder. Without `--job-dir`, it is empty until `begin` chooses one.
        earlier_config: The `config.json` of the run that this one goes on from, if there is one.
        why_train_again: If set, `begin` discards the earlier run's steps, trials and schema.
            The caller sets it to the reason why that work cannot be used.
    """

    def __init__(self, options: TrainOptions, host: Host | None = None) -> None:
        """`host` is a platform, such as Vertex AI, that may put checkpoints and logs elsewhere."""
        self.path = options.job_dir or ""
        self.earlier_config: Description | None = None
        self.why_train_again: str | None = None
        self._options = options
        self._host = host or Host()
        self._settings = options.model_dump(mode="json", by_alias=True)
        self._locked = False

    def open(self, stack: ExitStack) -> None:
        """Look at what an earlier run left. The folder stays locked until `stack` closes."""
        self._stack = stack
        self._locked = False
        if self.path and storage.exists(self.path):
            self._lock_and_inspect()

    def file(self, *names: str) -> str:
        """Return the path of a file in the folder."""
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
    def backtests(self) -> str:
        return self.file("backtests.csv")

    @property
    def logs(self) -> str:
        return self._host.logs or self.file("logs")

    @property
    def exports(self) -> str:
        return self._options.export_dir or self.file("export")

    @property
    def earlier(self) -> EarlierRun | None:
        """What the earlier run decided, or None if this run does not go on from one."""
        if not self.earlier_config:
            return None
        path = self.file("schema.json")
        schema = Schema.read(path) if storage.exists(path) else None
        return EarlierRun.of(self.earlier_config["data"], schema)

    def exported_version(self) -> int | None:
        """Return the version of the export that the job ended with, or None if it has not ended."""
        path = self.file("metrics.json")
        return read_stamped(path)["version"] if storage.exists(path) else None

    def goes_on(self, facts: Description) -> bool:
        """Tell whether this run goes on from earlier work. Refuses work on other data or code."""
        if not self.earlier_config:
            return False
        stored = self.earlier_config["data"]
        differs = any(stored[name] != facts[name] for name in ("digest", "layout"))
        if differs and not self.why_train_again:
            raise self.another_job("on different data")
        for name, digest in stored["code"].items():
            if facts["code"].get(name, digest) != digest:
                raise self.another_job(f"of another model, since {name} has been edited")
        return not self.why_train_again

    def finished(self, facts: Description) -> Description | None:
        """Return the metrics of an earlier run if it did all that is asked now, or else None."""
        earlier, path = self.earlier_config, self.file("metrics.json")
        if not (earlier and self.goes_on(facts) and storage.exists(path)):
            return None
        metrics = read_stamped(path)
        asks_for_more = (
            any(earlier[flag] != self._settings[flag] for flag in _FINISHING_FLAGS)
            or any(_is_raised(earlier[flag], self._settings[flag]) for flag in _BUDGET_FLAGS)
            or earlier["data"]["test_digest"] != facts["test_digest"]
        )
        return None if asks_for_more else metrics

    def begin(self, facts: Description, schema: Schema) -> Schema:
        """Claim the folder, and return the schema to train by: the stored one when going on."""
        self.path = self.path or _make_timestamped_folder()
        storage.make_folder(self.path)
        self._lock_and_inspect()
        earlier = None if self.why_train_again else self.earlier
        stored_schema = earlier.schema if earlier else None
        if not stored_schema:
            self._require_schema_flag_elsewhere()
        for path in job_files.named_in(self.path, job_files.IN_JOB_FOLDER):
            if not job_files.was_written_by_a_job(path):
                raise _name_taken(path)
        storage.make_folder(self.exports)
        self._remove_stale_files()
        write_stamped(self.file("config.json"), {"data": facts, **self._settings})
        if not stored_schema:
            write_stamped(self.file("schema.json"), schema.stored())
        return stored_schema or schema

    def another_job(self, difference: str) -> InputError:
        """Return the error for a run that cannot go on from the folder's job.

        `difference` completes the sentence "FOLDER holds a job ...".
        """
        return InputError(
            f"{self.path} holds a job {difference}. Choose another --job-dir, or pass "
            "--overwrite to start afresh."
        )

    def _require_schema_flag_elsewhere(self) -> None:
        """Refuse a `--schema` that names the `schema.json` which this run is about to write."""
        path = self._options.schema_path
        if path and identity(path) == identity(self.file("schema.json")):
            raise InputError(
                f"--schema {path} is the file that this job would write anew. Choose another "
                "--job-dir, or name a copy of it."
            )

    def _remove_stale_files(self) -> None:
        """Remove the results, partly written files, and any work that this run does not go on from.

        Exports always stay.
        """
        if not storage.exists(self.file("config.json")):
            return  # No job has written here, or in a folder for logs that others may share.
        stale = job_files.named_in(self.path, job_files.RESULTS)
        if self.earlier_config is None or self.why_train_again:
            saved = job_files.STEPS_AND_TRIALS if self.earlier_config else job_files.CHECKPOINTS
            stale += job_files.named_in(self.checkpoints, saved)
            stale += job_files.named_in(self.path, r"(schema|cluster_count)\.json")
            stale += job_files.named_in(self.logs, job_files.EVENTS)
        for path in stale:
            job_files.remove(path)
        names = f"{job_files.IN_JOB_FOLDER}|{job_files.CHECKPOINTS}|{job_files.EVENTS}"
        for folder in (self.path, self.checkpoints, self.logs):
            for path in job_files.named_in(folder, rf"\.({names}){storage.PARTIAL}"):
                storage.remove(path)

    def _lock_and_inspect(self) -> None:
        """Lock the folder once, and set `earlier_config` if it holds a job to go on from."""
        if self._locked:
            return
        self._locked = True
        if storage.is_local(self.path):
            self._stack.enter_context(_exclusive_lock(self.path))
        if "config.json" not in storage.children(self.path):
            taken = job_files.named_in(self.path, job_files.IN_JOB_FOLDER)
            taken += job_files.named_in(self.checkpoints, job_files.CHECKPOINTS)
            if taken:
                raise _name_taken(taken[0])
            return
        stored = read_job_config(self.file("config.json"))
        if "data" not in stored:
            raise _name_taken(self.file("config.json"))
        # A run that failed before its first checkpoint has nothing to go on from, unless it keeps
        # the schema or the interface of an older release's job.
        if (self._has_work() or stored["data"]["keeps"]) and not self._options.overwrite:
            # An option that the file lacks had its default.
            self.earlier_config = TrainOptions.stored_defaults() | stored
            self._require_same_model(self.earlier_config)

    def _has_work(self) -> bool:
        """Tell whether the folder holds a finished job or a checkpoint."""
        saved = job_files.named_in(self.checkpoints, job_files.CHECKPOINTS)
        is_finished = storage.exists(self.file("metrics.json"))
        return is_finished or any(map(job_files.was_written_by_a_job, saved))

    def _require_same_model(self, earlier_config: Description) -> None:
        for flag in sorted(_MODEL_FLAGS):
            before, now = earlier_config[flag], self._settings[flag]
            # These may name a user's file or folder, whose place changes with each upload.
            if flag in ("name", "candidates", "metric", "pretrained", "warm_start_from"):
                before, now = _without_folders(before), _without_folders(now)
            if before != now:
                raise self.another_job(f"with --{flag} {before}, not {now}")


def _is_raised(before: float | None, now: float | None) -> bool:
    """Tell whether a budget may have grown. None stands for a default, which may be any size."""
    if before is None or now is None:
        return before != now
    return now > before


def _without_folders(value: str | list[str] | None) -> str:
    """Return a flag's value as it would be typed, with only the last part of each path."""
    names = [value] if isinstance(value, str) else value or []
    return " ".join(os.path.basename(name.rstrip("/")) for name in names) or "None"


def _name_taken(path: str) -> InputError:
    return InputError(
        f"{path} is not a job's, but a job needs that name. Move it, or change --job-dir."
    )


def _make_timestamped_folder() -> str:
    """Create a new `jobs/<timestamp>`, with a number after it if that is taken, and return it."""
    storage.make_folder("jobs")
    stamp = time.strftime("jobs/%Y%m%d-%H%M%S")
    path, numbers = stamp, count(2)
    while True:
        try:
            os.mkdir(path)
            return path
        except FileExistsError:
            path = f"{stamp}-{next(numbers)}"


@contextmanager
def _exclusive_lock(folder: str) -> Iterator[None]:
    """Lock the folder itself, so that no lock file is left and a killed run frees it."""
    local_path = storage.locate(folder)[1]
    if not os.path.isdir(local_path):
        raise InputError(f"--job-dir {folder} is a file. Name a folder.")
    descriptor = os.open(local_path, os.O_RDONLY)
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
