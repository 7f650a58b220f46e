"""`tabkiln vertex` and its subcommands."""

import errno
import json
from collections.abc import Sequence
from typing import Any

from input_pipeline.options import KeepOptions, ReadOptions
from trainer.commands.flags import Parser
from trainer.commands.printing import shown
from trainer.commands.profile import Report
from trainer.commands.train import checked, read_flags
from trainer.job.config_file import with_config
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

_SUBCOMMANDS = {
    "submit": "Run train as a Vertex AI job.",
    "tune": "Run a job for each of many settings.",
    "status": "Show a job's state and results.",
    "cancel": "Stop a job.",
    "deploy": "Put a model on an endpoint.",
    "undeploy": "Take a model off an endpoint.",
    "batch": "Predict for a table in a Vertex AI job.",
}
_MODEL = "An export or a job, local or in a bucket; or a registered model, as ID or ID@VERSION."


class _StatusOptions(ConnectionOptions, WaitOptions, Report):
    pass


def run(arguments: Sequence[str]) -> None:
    listed = "\n".join(f"  {name:10}{summary}" for name, summary in _SUBCOMMANDS.items())
    usage = f"usage: tabkiln vertex COMMAND ...\n\n{listed}"
    if not arguments:
        raise InputError(f"name a command.\n\n{usage}")
    name, *rest = (argument for argument in arguments if argument != "--")
    if name in ("-h", "--help"):
        print(usage)
    elif name in ("submit", "tune"):
        _submit(name, rest)
    elif name in ("status", "cancel"):
        _follow(name, rest)
    elif name == "deploy":
        _deploy(rest)
    elif name == "undeploy":
        _undeploy(rest)
    elif name == "batch":
        _batch(rest)
    else:
        raise InputError(f"there is no command vertex {name!r}. {suggestion(name, _SUBCOMMANDS)}")


def _submit(name: str, arguments: Sequence[str]) -> None:
    groups: list[Any] = [
        ConnectionOptions,
        MachineOptions,
        WaitOptions,
        TrainingJobOptions,
        *[StudyOptions] * (name == "tune"),
    ]
    usage = "--project P --bucket B --image I [FLAGS] TRAINING_FLAGS"
    typed = read_flags(f"vertex {name}", usage, arguments, groups)
    options = SubmitOptions.parse(
        {flag: typed.pop(flag) for flag in typed.keys() & SubmitOptions.flags()}
    )
    flags = with_config(typed)
    training = checked(flags)

    from trainer.vertex import jobs
    from trainer.vertex.study import study_spec

    study = study_spec(options.search_space, flags) if name == "tune" else None
    if created := jobs.submit(options, training, flags.keys() - typed.keys(), study):
        _report_new(*created, wait=options.wait)


def _follow(name: str, arguments: Sequence[str]) -> None:
    groups: list[Any] = [ConnectionOptions, *[WaitOptions, Report] * (name == "status")]
    parser = Parser(f"vertex {name}", groups, "JOB [FLAGS]")
    parser.add_argument("job", metavar="JOB", help="The job's full name, or its id.")
    flags = parser.read(arguments)
    given = flags.pop("job")
    options = _StatusOptions.parse(flags)

    from trainer.vertex import jobs

    service, job = jobs.find(given, options)
    if name == "cancel":
        service.cancel_job(job["name"])
        print(f"cancelling {job['name']}")
    else:
        _report(service, job, wait=options.wait, as_json=options.as_json)


def _report_new(service: Any, job: dict[str, Any], *, wait: bool) -> None:
    if wait:
        logger.info(f"created {job['name']}")
    _report(service, job, wait=wait)


def _report(service: Any, job: dict[str, Any], *, wait: bool, as_json: bool = False) -> None:
    from trainer.vertex import jobs

    facts = jobs.summary(jobs.wait_for(service, job) if wait else job)
    lines = (f"{name}: {shown(value)}" for name, value in facts.items())
    print(json.dumps(facts, indent=1) if as_json else "\n".join(lines), flush=True)
    if wait and facts["state"] != "SUCCEEDED":
        raise OSError(errno.ECANCELED, f"the job ended as {facts['state']}")
    if wait and (failed := facts.get("failed rows")):
        raise OSError(errno.EIO, f"{failed:,} row(s) got no prediction. The output says why")


def _deploy(arguments: Sequence[str]) -> None:
    usage = "MODEL --project P --image I [FLAGS]"
    parser = Parser(
        "vertex deploy",
        [ConnectionOptions, MachineOptions, RegistrationOptions, EndpointOptions],
        usage,
    )
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    flags = parser.read(arguments)
    model = flags.pop("model")
    options = DeployOptions.parse(flags)

    from trainer.vertex.deployment import deploy

    deploy(model, options)


def _undeploy(arguments: Sequence[str]) -> None:
    parser = Parser("vertex undeploy", [ConnectionOptions], "ENDPOINT [MODEL] [FLAGS]")
    parser.add_argument("endpoint", metavar="ENDPOINT", help="The endpoint's full name, or its id.")
    parser.add_argument(
        "model",
        nargs="?",
        default=None,
        metavar="MODEL",
        help="A model as ID or ID@VERSION, or the deployed model's id. Default: the only one.",
    )
    flags = parser.read(arguments)
    endpoint, model = flags.pop("endpoint"), flags.pop("model", None)

    from trainer.vertex.deployment import undeploy

    undeploy(endpoint, model, ConnectionOptions.parse(flags))


def _batch(arguments: Sequence[str]) -> None:
    groups: list[Any] = [
        ConnectionOptions,
        MachineOptions,
        RegistrationOptions,
        WaitOptions,
        KeepOptions,
        ReadOptions,
    ]
    parser = Parser("vertex batch", groups, "MODEL PATH... --project P --bucket B [FLAGS]")
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    parser.add_argument("paths", nargs="+", metavar="PATH", help="Files, or a bq:// table.")
    flags = parser.read(arguments)
    model, paths = flags.pop("model"), flags.pop("paths")
    options = BatchOptions.parse(flags)

    from trainer.vertex import batch

    if created := batch.submit(model, paths, options):
        _report_new(*created, wait=options.wait)
