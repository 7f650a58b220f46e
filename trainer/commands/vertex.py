"""`tabkiln vertex`: parse each subcommand's arguments, and print the jobs that it makes or finds.

The work is done in `trainer.vertex`.
"""

import errno
import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from input_pipeline.options import KeepOptions, ReadOptions
from trainer.commands.flags import Positional, Syntax
from trainer.commands.outputs import JsonOptions
from trainer.commands.printing import cell_text
from trainer.commands.train import parse_train_options
from trainer.job.config_file import with_config
from trainer.job.options import GROUPS
from trainer.vertex.options import (
    BatchOptions,
    ConnectionOptions,
    DeployOptions,
    EndpointOptions,
    MachineOptions,
    RegistrationOptions,
    StudyOptions,
    SubmitOptions,
    TrainingJobOptions,
    WaitOptions,
)
from utils.errors import InputError, suggestion
from utils.log import logger


class _StatusOptions(ConnectionOptions, WaitOptions, JsonOptions):
    pass


_JOB = Positional("JOB", "The job's full name, or its id.")
_ENDPOINT = Positional("ENDPOINT", "The endpoint's full name, or its id.")
_MODEL = Positional(
    "MODEL", "An export or a job, local or in a bucket; or a registered model, as ID or ID@VERSION."
)
_DEPLOYED_MODEL = Positional(
    "MODEL", "A model as ID or ID@VERSION, or the deployed model's id. Default: the only one.", "?"
)
_JOB_USAGE = "--project P --bucket B --image I [FLAGS] TRAINING_FLAGS"
_JOB_GROUPS = (ConnectionOptions, MachineOptions, WaitOptions, TrainingJobOptions)
_MODEL_GROUPS = (ConnectionOptions, MachineOptions, RegistrationOptions)

SUBMIT = Syntax("vertex submit", _JOB_USAGE, [*_JOB_GROUPS, *GROUPS], takes_config=True)
TUNE = Syntax("vertex tune", _JOB_USAGE, [*_JOB_GROUPS, StudyOptions, *GROUPS], takes_config=True)
STATUS = Syntax("vertex status", "JOB [FLAGS]", _StatusOptions.__bases__, [_JOB])
CANCEL = Syntax("vertex cancel", "JOB [FLAGS]", [ConnectionOptions], [_JOB])
DEPLOY = Syntax(
    "vertex deploy",
    "MODEL --project P --image I [FLAGS]",
    [*_MODEL_GROUPS, EndpointOptions],
    [_MODEL],
)
UNDEPLOY = Syntax(
    "vertex undeploy", "ENDPOINT [MODEL] [FLAGS]", [ConnectionOptions], [_ENDPOINT, _DEPLOYED_MODEL]
)
BATCH = Syntax(
    "vertex batch",
    "MODEL PATH... --project P --bucket B [FLAGS]",
    [*_MODEL_GROUPS, WaitOptions, KeepOptions, ReadOptions],
    [_MODEL, Positional("PATH", "Files, or a bq:// table.", "+")],
)


def run(arguments: Sequence[str]) -> None:
    """Run the subcommand that the first of the arguments after `tabkiln vertex` names."""
    listed = "\n".join(f"  {name:10}{summary}" for name, (summary, _) in _SUBCOMMANDS.items())
    usage = f"usage: tabkiln vertex COMMAND ...\n\n{listed}"
    if not arguments:
        raise InputError(f"name a command.\n\n{usage}")
    name, *rest = (argument for argument in arguments if argument != "--")
    if name in ("-h", "--help"):
        print(usage)
    elif name in _SUBCOMMANDS:
        _, run_subcommand = _SUBCOMMANDS[name]
        run_subcommand(rest)
    else:
        raise InputError(f"there is no command vertex {name!r}. {suggestion(name, _SUBCOMMANDS)}")


def _submit(syntax: Syntax, arguments: Sequence[str]) -> None:
    """Run `submit` or `tune`, whose flags are partly for Vertex AI and partly for `train`."""
    typed = syntax.read(arguments)
    vertex_flags = {flag: typed.pop(flag) for flag in typed.keys() & SubmitOptions.flags()}
    options = SubmitOptions.parse(vertex_flags)
    flags = with_config(typed)
    training = parse_train_options(flags)

    from trainer.vertex import jobs
    from trainer.vertex.study import study_spec

    study = study_spec(options.search_space, flags) if syntax is TUNE else None
    from_config = flags.keys() - typed.keys()
    if created := jobs.submit(options, training, from_config, study):  # None after --dry_run.
        _print_new_job(*created, wait=options.wait)


def _status_or_cancel(syntax: Syntax, arguments: Sequence[str]) -> None:
    flags = syntax.read(arguments)
    name = flags.pop("JOB")
    options = _StatusOptions.parse(flags)

    from trainer.vertex import jobs

    service, job = jobs.find(name, options)
    if syntax is CANCEL:
        service.cancel_job(job["name"])
        print(f"cancelling {job['name']}")
    else:
        _print_job(service, job, wait=options.wait, as_json=options.as_json)


def _deploy(arguments: Sequence[str]) -> None:
    flags = DEPLOY.read(arguments)
    model = flags.pop("MODEL")
    options = DeployOptions.parse(flags)

    from trainer.vertex.deployment import deploy

    deploy(model, options)


def _undeploy(arguments: Sequence[str]) -> None:
    flags = UNDEPLOY.read(arguments)
    endpoint, model = flags.pop("ENDPOINT"), flags.pop("MODEL", None)

    from trainer.vertex.deployment import undeploy

    undeploy(endpoint, model, ConnectionOptions.parse(flags))


def _batch(arguments: Sequence[str]) -> None:
    flags = BATCH.read(arguments)
    model, paths = flags.pop("MODEL"), flags.pop("PATH")
    options = BatchOptions.parse(flags)

    from trainer.vertex import batch

    if created := batch.submit(model, paths, options):
        _print_new_job(*created, wait=options.wait)


def _print_new_job(service: Any, job: dict[str, Any], *, wait: bool) -> None:
    """Print a job that was just created. Before a long wait, also log its name."""
    if wait:
        logger.info(f"created {job['name']}")
    _print_job(service, job, wait=wait)


def _print_job(service: Any, job: dict[str, Any], *, wait: bool, as_json: bool = False) -> None:
    """Print a job's state and results. With `wait`, do so once it ends, and fail if it failed.

    `service` is the connection to Vertex AI, and `job` is the job's resource as the API gave it.
    """
    from trainer.vertex import jobs

    facts = jobs.summary(jobs.wait_for(service, job) if wait else job)
    lines = (f"{name}: {cell_text(value)}" for name, value in facts.items())
    print(json.dumps(facts, indent=1) if as_json else "\n".join(lines), flush=True)
    if wait and facts["state"] != "SUCCEEDED":
        raise OSError(errno.ECANCELED, f"the job ended as {facts['state']}")
    if wait and (failed := facts.get("failed rows")):
        raise OSError(errno.EIO, f"{failed:,} row(s) got no prediction. The output says why")


# Each subcommand's line of --help, and the function that runs it.
_SUBCOMMANDS: dict[str, tuple[str, Any]] = {
    "submit": ("Run train as a Vertex AI job.", partial(_submit, SUBMIT)),
    "tune": ("Run a job for each of many settings.", partial(_submit, TUNE)),
    "status": ("Show a job's state and results.", partial(_status_or_cancel, STATUS)),
    "cancel": ("Stop a job.", partial(_status_or_cancel, CANCEL)),
    "deploy": ("Put a model on an endpoint.", _deploy),
    "undeploy": ("Take a model off an endpoint.", _undeploy),
    "batch": ("Predict for a table in a Vertex AI job.", _batch),
}
