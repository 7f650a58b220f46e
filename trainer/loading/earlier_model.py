"""The model of `--warm_start_from`: opening it, and taking over its flags and its columns' kinds.

It may be a job folder or an export, of any release. `warm_start.py` decides what else a job may
take from it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from posixpath import dirname
from typing import Any, Self

from input_pipeline.labels.target import Target
from input_pipeline.learned_rows import LearnedRows
from input_pipeline.schema import Schema
from input_pipeline.upgrade import read_job_config
from models import registry
from models.heads.registry import TASKS
from models.model import FittedModel
from models.options import ModelOptions
from trainer.export.description import ExportDescription
from trainer.export.summary import TrainingSummary
from trainer.export.versions import NETWORK_FILE, SUMMARY_FILE, find_export
from trainer.job.options import TrainOptions
from utils import storage
from utils.errors import InputError, listing
from utils.formats import Damaged, read_stamped
from utils.frozen import Description
from utils.log import notice


@dataclass(frozen=True)
class EarlierModel:
    """What is known of a trained model that a new job starts from.

    Attributes:
        path: As the user named it.
        flags: Its `name`, and the flags that shaped that kind of model, as far as they are known.
        members: The leaderboard's entries of its ensemble, if it came from a search.
        network: The model itself, if it is a network whose weights can be had.
        learned_rows: The sketch of all the rows that it has learned, or None if that is not known.
    """

    path: str
    schema: Schema
    target: Target
    flags: dict[str, Any]
    members: list[Description]
    network: FittedModel | None
    learned_rows: LearnedRows | None

    @classmethod
    def open(cls, path: str) -> Self:
        """Read the newest export at a path, and what its job folder adds if it lies in one."""
        export = find_export(path)
        description = ExportDescription.read(export)
        summary = TrainingSummary.read(storage.join(export, SUMMARY_FILE))
        flags, board = summary.model_flags, summary.leaderboard
        if job := _job_of(export):
            flags = flags or read_job_config(storage.join(job, "config.json"))
            if not board and storage.exists(board_path := storage.join(job, "leaderboard.json")):
                board = read_stamped(board_path)
        family = registry.family(description.name)
        shaping = set(family.flags) & ModelOptions.model_fields.keys() & flags.keys()
        return cls(
            path,
            description.schema,
            description.target,
            flags={"name": description.name} | {flag: flags[flag] for flag in shaping},
            members=[entry for entry in board["candidates"] if entry["weight"]] if board else [],
            network=_network_in(storage.join(export, NETWORK_FILE)),
            learned_rows=None if summary.has_learned_others else summary.learned_rows,
        )

    def with_its_model(self, options: TrainOptions) -> TrainOptions:
        """Return a job's options, with this kind of model unless they name another.

        Another target is refused, and so is another task if the options show it already.
        """
        names = [column.name for column in self.schema.targets]
        if options.has_target and names and set(names) != set(options.target_names):
            raise self._mismatch_error(f"predicts {listing(names)}", listing(options.target_names))
        if options.task and not self.target.targets:
            self.require_task(options.task)
        if options.task == self.target.task:  # These flags name the outputs, or define the score.
            goals = {"times", "top_k"} & TASKS[self.target.task].goals.keys()
            unset = goals - options.model_fields_set
            options = options.model_copy(update={x: getattr(self.target, x) for x in unset})
        name = self.flags["name"]
        if "name" in options.model_fields_set and options.name != name:
            return options
        if registry.family(name) is registry.CUSTOM:  # A stored name must not run a file.
            notice(f"{self.path} is a network of your own. To train that again, give its --name.")
            return options
        inherited = ModelOptions.parse(self.flags)
        unset = self.flags.keys() - options.model_fields_set
        options = options.model_copy(update={flag: getattr(inherited, flag) for flag in unset})
        return TrainOptions.parse(_given(options))

    def with_its_columns(self, options: TrainOptions, names: Sequence[str]) -> TrainOptions:
        """Return the options by which to profile a table whose columns have these `names`.

        The targets keep their kinds, and the key stays the key, since clients send it. Any other
        column that this model did not learn from stays out, since it may give the target away,
        unless the new job gives it a kind or a role.
        """
        named = {*options.data_type, *options.increasing, *options.decreasing, *options.to_drop}
        roles = ("key", "weight", "exposure", "event", "split")
        named |= {*options.target_names, *(getattr(options, f"{role}_column") for role in roles)}
        if options.has_queries:
            named.update(options.group_columns)
        key = self.schema.with_role("key")
        if key and key.name in names and key.name not in named and not options.key_column:
            options = options.model_copy(update={"key_column": key.name})
            named.add(key.name)
        unused = [x.name for x in self.schema.columns if x.role not in ("feature", "target")]
        dropped = [name for name in unused if name in names and name not in named]
        kinds = {x.name: x.kind for x in self.schema.targets if x.name in options.target_names}
        changes = {"to_drop": (*options.to_drop, *dropped), "data_type": kinds | options.data_type}
        return options.model_copy(update=changes)

    def require_task(self, task: str) -> None:
        """Refuse a job of another task."""
        if task != self.target.task:
            raise self._mismatch_error(f"is a model for {self.target.task}", task)

    def _mismatch_error(self, earlier: str, now: str) -> InputError:
        return InputError(
            f"--warm_start_from {self.path} {earlier}, but this job is for {now}. Give the same "
            "flags as then, or leave --warm_start_from out."
        )


def _given(options: TrainOptions) -> dict[str, Any]:
    """Return the options that were set, as `parse` takes them. It checks that they agree."""
    fields = TrainOptions.model_fields
    return {fields[x].alias or x: getattr(options, x) for x in options.model_fields_set}


def _job_of(export: str) -> str | None:
    """Return the job folder that an export lies in, if that job ended with this very export."""
    job = dirname(dirname(storage.absolute(export).rstrip("/")))
    metrics = storage.join(job, "metrics.json")
    if not (storage.exists(metrics) and storage.exists(storage.join(job, "config.json"))):
        return None
    is_its_last = export.rstrip("/").endswith(f"/{read_stamped(metrics).get('version')}")
    return job if is_its_last else None


def _network_in(path: str) -> FittedModel | None:
    """Load the network that an export keeps for warm starts, if it has one."""
    try:
        return FittedModel.load(path) if storage.exists(path) else None
    except Damaged:
        notice(f"{path} is damaged, and is passed over.")
        return None
