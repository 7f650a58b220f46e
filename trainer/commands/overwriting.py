"""The check that an `--output` replaces nothing that its own command reads."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from input_pipeline.framings.related.options import RelatedOptions
from input_pipeline.reading.paths import expand, identity, is_delta
from trainer.job import job_files
from utils import storage
from utils.errors import InputError
from utils.options import is_unset

# A pattern for the paths of a model's files, relative to a job's folder, to the `export` folder in
# that, or to one numbered version in that.
_MODEL_FILES = (
    rf"((export/)?\d+/)?({job_files.IN_EXPORT})|{job_files.IN_JOB_FOLDER}"
    rf"|checkpoints/({job_files.CHECKPOINTS})"
)


def require_harmless_output(
    flags: Mapping[str, Any], tables: Sequence[str], models: Sequence[str]
) -> None:
    """Refuse an `--output` that is one of the `tables`, a flag's file or a model's file.

    `flags` are the unparsed values by name. `tables` are the input files, with folders and globs
    already expanded, and `models` are the folders of the models that the command reads.
    """
    output = flags.get("output")
    if not output or is_unset(output) or not storage.is_file(output):
        return
    replaced = identity(output)
    for path in [*tables, *_files_in(flags)]:
        # A Delta table is a folder, so any file inside it is an input.
        if identity(path) == replaced or (is_delta(path) and storage.name_within(path, output)):
            raise InputError(f"--output {output} is also an input. Name another file.")
    for model in models:
        if re.fullmatch(_MODEL_FILES, storage.name_within(model, output) or ""):
            raise InputError(f"--output {output} is a file of the model {model}. Name another.")


def _files_in(flags: Mapping[str, Any]) -> list[str]:
    """Return the files that flags name, which a command reads beside its tables."""
    flags = {name: value for name, value in flags.items() if not is_unset(value)}
    files = expand(flags.get("future", []))
    files += expand(RelatedOptions.parse({"related": flags.get("related")}).related_paths)
    if "column_names" in flags:
        files.append(flags["column_names"])
    if ".py:" in flags.get("metric", ""):
        files.append(flags["metric"].rpartition(":")[0])
    return files
