"""`--config`: options from a YAML or JSON file."""

import os
from typing import Any

import yaml

from input_pipeline.upgrade import read_job_config
from trainer.job.options import TrainOptions
from utils import storage
from utils.errors import InputError
from utils.formats import read_json

# Other names that flags go by, each with the flag's own.
ALIASES = {"column_name": "column_names"}


class _TextLoader(yaml.SafeLoader):
    """A YAML loader that leaves every scalar but null as text, so that `yes` is no boolean."""

    yaml_implicit_resolvers = {
        first: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def with_config(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the flags together with the options in their `config` file. The flags win."""
    flags = _with_plain_names(flags)
    path = flags.pop("config", None)
    if path in (None, "None"):
        return flags
    flags = _with_plain_names(_read(os.fspath(path))) | flags
    if str(flags.get("overwrite")).lower() == "true" and flags.get("job_dir"):
        replaced = storage.join(str(flags["job_dir"]), "config.json")
        if storage.absolute(os.fspath(path)) == storage.absolute(replaced):
            raise InputError(
                f"--overwrite would replace {path}, which is the --config. Choose another "
                "--job-dir, or name a copy of it."
            )
    return flags


def _with_plain_names(options: dict[Any, Any]) -> dict[str, Any]:
    """Return the options under their keywords, so that `--job-dir` becomes `job_dir`."""
    spelled = {str(key).lstrip("-").replace("-", "_"): value for key, value in options.items()}
    return {ALIASES.get(name, name): value for name, value in spelled.items()}


def _read(path: str) -> dict[Any, Any]:
    """Read a user's YAML or JSON file, or the `config.json` of an earlier job."""
    content = read_json(path) if path.endswith(".json") else _read_yaml(path)
    if not isinstance(content, dict | None):
        raise InputError(f"{path} must map options to values, as in 'target_var: income'.")
    # This key marks a file that a job wrote.
    if content and "format_version" in content:
        return _choices_of_a_job(read_job_config(path))
    return content or {}


def _read_yaml(path: str) -> Any:
    try:
        return yaml.load(storage.read_text(path), _TextLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", error)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(f"{place}: not valid YAML: {problem}.") from None


def _choices_of_a_job(config: dict[str, Any]) -> dict[str, Any]:
    """Return the options in a job's `config.json` that differ from their defaults.

    `job_dir` and `overwrite` are left out, so that the new job does not replace the old one.
    """
    defaults = TrainOptions.stored_defaults() | TrainOptions.implied_defaults(config)
    chosen = {name: value for name, value in config.items() if defaults.get(name, value) != value}
    return {name: value for name, value in chosen.items() if name not in ("job_dir", "overwrite")}
