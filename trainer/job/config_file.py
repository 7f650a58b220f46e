"""`--config`: options from a YAML or JSON file."""

import os
from typing import Any

import yaml

from input_pipeline.upgrade import read_job_config
from trainer.job.options import TrainOptions
from utils import storage
from utils.errors import InputError
from utils.formats import read_json

ALIASES = {"column_name": "column_names"}


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as written, null aside. Otherwise the label `yes` would become True."""

    yaml_implicit_resolvers = {
        first: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def with_config(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags, on top of the options in the file that their `config` names."""
    flags = _named(flags)
    path = flags.pop("config", None)
    if path in (None, "None"):
        return flags
    flags = _named(_read(os.fspath(path))) | flags
    if str(flags.get("overwrite")).lower() == "true" and flags.get("job_dir"):
        replaced = storage.join(str(flags["job_dir"]), "config.json")
        if storage.absolute(os.fspath(path)) == storage.absolute(replaced):
            raise InputError(
                f"--overwrite would replace {path}, which is the --config. Choose another "
                "--job-dir, or name a copy of it."
            )
    return flags


def _named(options: dict[Any, Any]) -> dict[str, Any]:
    spelled = {str(key).lstrip("-").replace("-", "_"): value for key, value in options.items()}
    return {ALIASES.get(name, name): value for name, value in spelled.items()}


def _read(path: str) -> dict[Any, Any]:
    content = read_json(path) if path.endswith(".json") else _read_yaml(path)
    if not isinstance(content, dict | None):
        raise InputError(f"{path} must map options to values, as in 'target_var: income'.")
    if content and "format_version" in content:
        return _choices_of_a_job(read_job_config(path))
    return content or {}


def _read_yaml(path: str) -> Any:
    try:
        return yaml.load(storage.read_text(path), _TextLoader)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(f"{place}: not valid YAML: {problem}.") from None


def _choices_of_a_job(config: dict[str, Any]) -> dict[str, Any]:
    """What a job's `config.json` sets apart from the defaults, without its own folder's affairs."""
    usual = TrainOptions.stored_defaults() | TrainOptions.implied_defaults(config)
    chosen = {name: value for name, value in config.items() if usual.get(name, value) != value}
    return {name: value for name, value in chosen.items() if name not in ("job_dir", "overwrite")}
