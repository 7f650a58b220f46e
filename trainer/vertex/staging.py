"""Staging: uploading local files to a bucket, and pointing a job's arguments at the copies."""

import glob
import json
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from input_pipeline.profile.roles import column_roles
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.partitions import partition_folders
from input_pipeline.reading.paths import expand, identity, is_delta
from input_pipeline.reading.table import Table
from trainer.export.versions import find_export
from trainer.job.options import TrainOptions
from trainer.loading.held_out import Overlaps, overlaps_of
from utils import storage
from utils.errors import InputError
from utils.log import logger

_TABLE_FLAGS = ("train_csv_path", "eval_csv_path", "test_csv_path")
_FILE_FLAGS = ("column_names", "schema")


def is_here(path: str) -> bool:
    """Tell whether a path is on this machine, where a job in the cloud could not reach it."""
    return storage.is_local(path) and not path.startswith(storage.MOUNTED_BUCKETS)


class Staging:
    """Plans uploads into one folder of a bucket, and makes them on entering `uploaded`.

    Attributes:
        uploads: For each destination, a local path or the content to write.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.uploads: dict[str, str | bytes] = {}

    def arguments(self, options: TrainOptions, configured: set[str]) -> list[str]:
        """Return the training options as a job's arguments, and plan the uploads that they need.

        The options in `configured` came from `--config`, and go into an uploaded copy of it.
        """
        values = options.model_dump(mode="json", by_alias=True, exclude_unset=True)
        for flag in ("job_dir", "export_dir"):
            if flag in values and is_here(values[flag]):
                raise InputError(
                    f"--{flag} {values[flag]} would vanish with the job's machine. Give a gs:// "
                    "folder, or leave it out."
                )
        # A file that two flags name is given to one of them here, since the job could not tell
        # that two uploads are copies of one file.
        overlaps = overlaps_of(*(_local_paths(values.get(x, [])) or None for x in _TABLE_FLAGS))
        if overlaps.validates_on_training_rows:
            del values["eval_csv_path"]
        flags = {flag: self._staged(flag, value, overlaps) for flag, value in values.items()}
        _check_columns(options, overlaps)
        # --export_dir stays an argument, since `tabkiln vertex status` looks for it among those.
        configured = configured & flags.keys() - {"export_dir"}
        configured |= flags.keys() & {"related"}  # Its settings fit no single argument.
        if config := {flag: flags.pop(flag) for flag in sorted(configured)}:
            flags["config"] = self.add(json.dumps(config, indent=1).encode(), "config.json")
        arguments = []
        if isinstance(flags.get("target_var"), list):  # This flag cannot be repeated.
            arguments = ["--target_var", *flags.pop("target_var")]
        for flag, value in flags.items():
            entries = value if isinstance(value, list) else [value]
            arguments += [f"--{flag}={entry}" for entry in entries]
        return arguments

    def add(self, source: str | bytes, *names: str) -> str:
        """Plan to upload a local file, or these bytes, and return the destination.

        The `names` are the parts of the destination's path within the staging folder.
        """
        destination = storage.join(self._folder, *names)
        self.uploads[destination] = source
        return destination

    def add_folder(self, folder: Path, *names: str) -> None:
        """Plan to upload all the files below a local folder. The `names` are as in `add`."""
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            self.add(str(file), *names, file.relative_to(folder).as_posix())

    def add_local_file(self, path: str, subfolder: str) -> str:
        """Plan to upload a file if it is on this machine. Return the path that the job can read."""
        if not is_here(path):
            return path
        storage.open_binary(path).close()  # Refuses a file that cannot be read.
        return self.add(path, subfolder, posixpath.basename(path))

    @contextmanager
    def uploaded(self) -> Iterator[None]:
        """Make the uploads, and remove them again if the request that needs them is refused."""
        done = []
        try:
            for destination, source in self.uploads.items():
                logger.info(f"uploading {destination}")
                if isinstance(source, bytes):
                    with storage.writing(destination) as file:
                        file.write(source)
                else:
                    storage.copy_file(source, destination)
                done.append(destination)
            yield
        except InputError:
            for destination in done:
                with suppress(InputError, OSError):
                    storage.remove(destination)
            raise

    def _staged(self, flag: str, value: Any, overlaps: Overlaps) -> Any:
        """Return a flag's value with each local file replaced by its planned upload."""
        if flag in _TABLE_FLAGS:
            return self._add_tables(_split_mixed(value), flag, overlaps.left_out[flag])
        if flag in _FILE_FLAGS:
            return self.add_local_file(value, flag)
        if flag == "warm_start_from" and is_here(value):
            self.add_folder(Path(find_export(value)), flag)
            return storage.join(self._folder, flag)
        if flag == "related":
            return {
                name: self._add_related(value[name], f"related-{n}") for n, name in enumerate(value)
            }
        if flag == "candidates":
            return [self._add_module(name, f"candidate-{i}", flag) for i, name in enumerate(value)]
        if flag == "pretrained" and is_here(value) and os.path.isdir(value):
            self.add_folder(Path(value), flag)
            return storage.join(self._folder, flag)
        if flag == "metric":
            return self._add_module(value, "metric", flag)
        return self._add_module(value, "model", flag) if flag == "name" else value

    def _add_related(self, settings: dict[str, Any], folder: str) -> dict[str, Any]:
        """Plan to upload a related table's local files, and return its settings for the job."""
        staged = settings | {"data": self._add_tables(settings["data"], folder, [])}
        if names_file := settings.get("column_names"):
            staged["column_names"] = self.add_local_file(names_file, f"{folder}-names")
        return staged

    def _add_module(self, name: str, folder: str, flag: str) -> str:
        """Plan to upload the module of a name such as `FILE.py:FUNCTION`. Return the job's name.

        Any other name, such as a built-in model's, is returned as it is. `flag` is for the message.
        """
        source, _, function = name.rpartition(":")
        path = source if source.endswith(".py") else f"{source.replace('.', '/')}.py"
        if not (source.endswith(".py") or (source and os.path.isfile(path))):
            return name
        if is_here(path) and function not in re.findall(r"\w+", storage.read_text(path)):
            raise InputError(f"{path} has no function {function!r}. Correct --{flag}.")
        return f"{self.add_local_file(path, folder)}:{function}"

    def _add_tables(self, paths: list[str], flag: str, left_out: list[str]) -> list[str]:
        """Plan to upload each local file of a table once, and return the job's paths for it.

        The copies' names are numbered, which keeps the files in order, and apart where their names
        are alike. The files in `left_out` belong to another flag's table, and are skipped.
        """
        staged = []
        taken = set(map(identity, left_out))
        for number, path in enumerate(paths):
            if not is_here(path):
                staged.append(path)
                continue
            files = [file for file in expand([path]) if identity(file) not in taken]
            taken.update(map(identity, files))
            folder = f"{flag.removesuffix('_csv_path')}-{number}"
            copies = [self._add_table(file, folder, f"{n:06}") for n, file in enumerate(files)]
            staged += [storage.join(self._folder, folder)] if len(copies) > 1 else copies
        return staged

    def _add_table(self, path: str, folder: str, number: str) -> str:
        """Plan to upload a file with its KEY=VALUE partition folders, or a whole Delta table."""
        if is_delta(path):
            self.add_folder(Path(path), folder, number)
            return storage.join(self._folder, folder, number)
        name = posixpath.basename(path)
        if partitions := partition_folders(path):
            return self.add(path, folder, number, *partitions, name)
        return self.add(path, folder, f"{number}-{name}")


def _split_mixed(arguments: Iterable[str]) -> list[str]:
    """Split each argument that mixes local paths with URLs at its spaces."""
    paths = []
    for argument in arguments:
        words = argument.split()
        local = [word for word in words if is_here(word)]
        # If none of the local words exists, the argument is a URL with a space in it.
        is_mixed = len(local) < len(words) and any(map(glob.glob, local))
        paths += words if is_mixed else [argument]
    return paths


def _local_paths(arguments: Iterable[str]) -> list[str]:
    return [path for path in _split_mixed(arguments) if is_here(path)]


def _check_columns(options: TrainOptions, overlaps: Overlaps) -> None:
    """Check the columns of local training files, so that a typo costs no machine's start-up."""
    paths = _local_paths(options.train_csv_path)
    if paths and is_here(options.column_names or ""):
        left_out = overlaps.left_out["train_csv_path"]
        table = Table(paths, options, Expected.from_options(options), without=left_out)
        table.require_same_columns()
        column_roles(table, options)
