"""The job folder: what it holds, and whether a run may go on in it."""

import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Self

from input_pipeline.options import Kind
from input_pipeline.schema import Schema
from models.heads.options import DecisionOptions
from models.options import ModelOptions
from trainer.job.host import Host
from trainer.job.option_groups import ForecastOptions
from trainer.job.options import TrainOptions
from utils import storage
from utils.errors import InputError
from utils.formats import read_stamped, write_stamped
from utils.frozen import Description

# A run that differs in one of these trains another model. The data's digest covers the columns.
_DEFINING = (
    *(ModelOptions.model_fields.keys() - {"n_classes", "task_type"}),
    *("batch_size", "lr_schedule", "lr_rate_decay", "warmup_steps", "seed", "metric", "eval_steps"),
    *("accumulate_steps", "class_balance", "window", "horizon", "candidates"),
    *("objective", "tweedie_power", "quantiles", "increasing", "decreasing"),
    *ForecastOptions.model_fields,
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

_RESULTS = (
    r"(metrics|leaderboard|calibration|export_summary)\.json|report\.html|model\.npz"
    r"|out_of_fold_rows\.parquet"
)
_OWN_FILES = rf"(schema|cluster_count)\.json|{_RESULTS}"
_CHECKPOINTS = r"(step|trial)-\d+(\.kept)?\.npz|session\.npz"
_EVENTS = r"events\.out\.tfevents\.\d+\.tabkiln"


@dataclass(frozen=True)
class Earlier:
    """What a job settled when it began: the fields of its capacity, the revision of its split's
    rules, and its columns' kinds.
    """

    capacity: Description
    revision: int
    kinds: dict[str, Kind]

    @classmethod
    def of(cls, facts: Description, schema: Schema | None) -> Self:
        kinds = {column.name: column.kind for column in schema.columns} if schema else {}
        return cls(facts["capacity"], facts.get("split_revision", 1), kinds)


class JobFolder:
    """Nothing is created until `begin`, so a fault in the files leaves no trace."""

    def __init__(self, options: TrainOptions, host: Host | None = None) -> None:
        self._options, self._host = options, host or Host()
        self._settings = options.model_dump(mode="json", by_alias=True)
        self._locked = False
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
        """That of the run that this one goes on from."""
        if not self._earlier:
            return None
        path = self.file("schema.json")
        return Earlier.of(
            self._earlier["data"], Schema.read(path) if storage.exists(path) else None
        )

    def goes_on(self, facts: Description) -> bool:
        """Whether the folder has earlier work. That must be on the data with these `facts`."""
        if self._earlier and self._earlier["data"]["digest"] != facts["digest"]:
            raise self._another_job("on different data")
        for name, digest in self._earlier["data"].get("code", {}).items() if self._earlier else ():
            if facts["code"].get(name, digest) != digest:
                raise self._another_job(f"of another model, since {name} has been edited")
        return self._earlier is not None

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

    def begin(self, facts: Description, schema: Schema) -> Schema:
        """Claim the folder. Returns the schema to train by: the stored one when going on."""
        self.path = self.path or _new_folder()
        storage.make_folder(self.path)
        self._lock()
        storage.make_folder(self.exports)
        for folder, pattern in (
            (self.path, _OWN_FILES),
            (self.checkpoints, _CHECKPOINTS),
            (self.logs, _EVENTS),
        ):
            stale = pattern if self._earlier is None else _RESULTS
            _remove(folder, rf"{stale}|\.({pattern}|config\.json){storage.PARTIAL}")
        earlier = self.earlier
        # A search of an earlier release trains its trials again, and so begins anew.
        if earlier and earlier.kinds and earlier.revision == facts.get("split_revision", 1):
            schema = Schema.read(self.file("schema.json"))
        write_stamped(self.file("config.json"), {"data": facts, **self._settings})
        write_stamped(self.file("schema.json"), schema.stored())
        return schema

    def _lock(self) -> None:
        if self._locked:
            return
        self._locked = True
        if storage.is_local(self.path):
            self._stack.enter_context(_exclusive(self.path))
        names = storage.children(self.path)
        if "config.json" in names:
            stored = read_stamped(self.file("config.json"))
            if "data" not in stored:
                raise InputError(f"{self.file('config.json')} is not a job's. Change --job-dir.")
            # An option that is newer than the job had its default.
            stored = TrainOptions.stored_defaults() | stored
            self._earlier = stored if self._has_work() and not self._options.overwrite else None
            self._require_same_model()
        elif foreign := [name for name in names if re.fullmatch(_OWN_FILES, name)]:
            raise InputError(f"{self.file(foreign[0])} is not a job's. Change --job-dir.")

    def _has_work(self) -> bool:
        """A run that failed before its first checkpoint has nothing to go on from."""
        names = storage.children(self.checkpoints)
        saved = any(re.fullmatch(_CHECKPOINTS, name) for name in names)
        return saved or storage.exists(self.file("metrics.json"))

    def _require_same_model(self) -> None:
        for flag in sorted(_DEFINING):
            now = self._settings[flag]
            before = (self._earlier or {}).get(flag, now)
            if flag in ("name", "candidates", "metric"):  # Each upload moves a user's file.
                before, now = (_file_names(each) for each in (before, now))
            if before != now:
                raise self._another_job(f"with --{flag} {before}, not {now}")

    def _another_job(self, difference: str) -> InputError:
        return InputError(
            f"{self.path} holds a job {difference}. Choose another --job-dir, or pass "
            "--overwrite to start afresh."
        )

    def _budget_raised(self) -> bool:
        pairs = [((self._earlier or {}).get(flag), self._settings[flag]) for flag in _BUDGETS]
        return any(
            now != before and (None in (before, now) or now > before) for before, now in pairs
        )


def _file_names(given: str | list[str] | None) -> str:
    names = [given] if isinstance(given, str) else given or []
    return " ".join(map(os.path.basename, names)) or "None"


def _remove(folder: str, pattern: str) -> None:
    for name in storage.children(folder):
        if re.fullmatch(pattern, name):
            storage.remove(storage.join(folder, name))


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
