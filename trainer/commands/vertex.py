"""`tabkiln vertex` and its subcommands."""

import errno
import json
from collections.abc import Sequence
from typing import Any

from trainer.commands.flags import Parser
from trainer.commands.printing import shown
from trainer.commands.profile import Report
from trainer.commands.train import checked, read_flags
from trainer.job.config_file import with_config
from trainer.vertex.options import (
    Connection,
    Deploying,
    DeployOptions,
    JobOptions,
    Machines,
    Packaging,
    Tuning,
    Waiting,
)
from utils.errors import InputError, suggestion
from utils.log import logger

_SUBCOMMANDS = {
    "submit": "Run train as a Vertex AI job.",
    "tune": "Run a job for each of many settings.",
    "status": "Show a job's state and results.",
    "cancel": "Stop a job.",
    "deploy": "Put an export on an endpoint.",
}


class _StatusOptions(Connection, Waiting, Report):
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
    else:
        raise InputError(f"there is no command vertex {name!r}. {suggestion(name, _SUBCOMMANDS)}")


def _submit(name: str, arguments: Sequence[str]) -> None:
    groups: list[Any] = [Connection, Machines, Waiting, Packaging, *[Tuning] * (name == "tune")]
    usage = "--project P --bucket B --image I [FLAGS] TRAINING_FLAGS"
    typed = read_flags(f"vertex {name}", usage, arguments, groups)
    options = JobOptions.parse(
        {flag: typed.pop(flag) for flag in typed.keys() & JobOptions.flags()}
    )
    flags = with_config(typed)
    training = checked(flags)

    from trainer.vertex import jobs
    from trainer.vertex.study import study_spec

    study = study_spec(options.search_space, flags) if name == "tune" else None
    if created := jobs.submit(options, training, flags.keys() - typed.keys(), study):
        if options.wait:
            logger.info(f"created {created[1]['name']}")
        _report(*created, wait=options.wait)


def _follow(name: str, arguments: Sequence[str]) -> None:
    groups: list[Any] = [Connection, *[Waiting, Report] * (name == "status")]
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


def _report(service: Any, job: dict[str, Any], *, wait: bool, as_json: bool = False) -> None:
    from trainer.vertex import jobs

    facts = jobs.summary(jobs.awaited(service, job) if wait else job)
    lines = (f"{name}: {shown(value)}" for name, value in facts.items())
    print(json.dumps(facts, indent=1) if as_json else "\n".join(lines), flush=True)
    if wait and facts["state"] != "SUCCEEDED":
        raise OSError(errno.ECANCELED, f"the job ended as {facts['state']}")


def _deploy(arguments: Sequence[str]) -> None:
    usage = "MODEL --project P --image I [FLAGS]"
    parser = Parser("vertex deploy", [Connection, Machines, Deploying], usage)
    parser.add_argument("model", metavar="MODEL", help="An export or a job, local or in a bucket.")
    flags = parser.read(arguments)
    model = flags.pop("model")
    options = DeployOptions.parse(flags)

    from trainer.vertex.deployment import deploy

    deploy(model, options)
