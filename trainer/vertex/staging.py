"""Training flags as a job's arguments, with each local file replaced by its place in the bucket."""

import glob
import json
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from input_pipeline.profile.roles import column_roles
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.partitions import partition_folders
from input_pipeline.reading.paths import expand, identity, is_delta
from input_pipeline.reading.table import Table
from trainer.job.options import TrainOptions
from trainer.loading.held_out import Overlaps, overlaps_of
from utils import storage
from utils.errors import InputError
from utils.log import logger

_TABLES = ("train_csv_path", "eval_csv_path", "test_csv_path")
_FILES = ("column_names", "schema")


def is_here(path: str) -> bool:
    """Whether a job in the cloud could not reach it."""
    return storage.is_local(path) and not path.startswith(storage.MOUNTED_BUCKETS)


class Staging:
    """`uploads` maps each destination to a local path, or to its content."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.uploads: dict[str, str | bytes] = {}

    def arguments(self, options: TrainOptions, configured: set[str]) -> list[str]:
        """The options in `configured` came from `--config`, and go into an uploaded copy of it."""
        given = options.model_dump(mode="json", by_alias=True, exclude_unset=True)
        for flag in ("job_dir", "export_dir"):
            if flag in given and is_here(given[flag]):
                raise InputError(
                    f"--{flag} {given[flag]} would vanish with the job's machine. Give a gs:// "
                    "folder, or leave it out."
                )
        # The job could not tell that two uploads are of one file.
        local = ([x for x in _apart(given.get(flag, [])) if is_here(x)] or None for flag in _TABLES)
        overlaps = overlaps_of(*local)
        if overlaps.validates_on_training_rows:
            del given["eval_csv_path"]
        flags = {flag: self._staged(flag, value, overlaps) for flag, value in given.items()}
        _check_columns(options, overlaps)
        configured = configured & flags.keys() - {"export_dir"}  # `status` looks for that one.
        if config := {flag: flags.pop(flag) for flag in sorted(configured)}:
            flags["config"] = self.add(json.dumps(config, indent=1).encode(), "config.json")
        several = isinstance(flags.get("target_var"), list)  # This flag cannot be repeated.
        targets = ["--target_var", *flags.pop("target_var")] if several else []
        return targets + [
            f"--{flag}={each}"
            for flag, value in flags.items()
            for each in (value if isinstance(value, list) else [value])
        ]

    def add(self, source: str | bytes, *names: str) -> str:
        destination = storage.join(self._folder, *names)
        self.uploads[destination] = source
        return destination

    def file(self, path: str, flag: str) -> str:
        if not is_here(path):
            return path
        storage.open_binary(path).close()
        return self.add(path, flag, posixpath.basename(path))

    @contextmanager
    def uploaded(self) -> Iterator[None]:
        """The files are removed again if the request that needs them is refused."""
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
        if flag in _TABLES:
            return self._tables(_apart(value), flag, overlaps.left_out[flag])
        if flag in _FILES:
            return self.file(value, flag)
        if flag == "candidates":
            return [self._function(name, f"candidate-{i}", flag) for i, name in enumerate(value)]
        if flag == "metric":
            return self._function(value, "metric", flag)
        return self._function(value, "model", flag) if flag == "name" else value

    def _function(self, name: str, folder: str, flag: str) -> str:
        source, _, function = name.rpartition(":")
        path = source if source.endswith(".py") else f"{source.replace('.', '/')}.py"
        if not (source.endswith(".py") or (source and os.path.isfile(path))):
            return name
        if is_here(path) and function not in re.findall(r"\w+", storage.read_text(path)):
            raise InputError(f"{path} has no function {function!r}. Correct --{flag}.")
        return f"{self.file(path, folder)}:{function}"

    def _tables(self, paths: list[str], flag: str, left_out: list[str]) -> list[str]:
        """Upload each file once. Numbers keep files in order, and apart where names are alike."""
        staged, taken = [], set(map(identity, left_out))
        for number, path in enumerate(paths):
            if not is_here(path):
                staged.append(path)
                continue
            files = [file for file in expand([path]) if identity(file) not in taken]
            taken.update(map(identity, files))
            folder = f"{flag.removesuffix('_csv_path')}-{number}"
            copies = [self._source(file, folder, f"{n:06}") for n, file in enumerate(files)]
            staged += [storage.join(self._folder, folder)] if len(copies) > 1 else copies
        return staged

    def _source(self, path: str, folder: str, number: str) -> str:
        """A file keeps the folders that give it cells, and a Delta table all its files."""
        if is_delta(path):
            for file in sorted(each for each in Path(path).rglob("*") if each.is_file()):
                self.add(str(file), folder, number, file.relative_to(path).as_posix())
            return storage.join(self._folder, folder, number)
        name, keys = posixpath.basename(path), partition_folders(path)
        return self.add(path, folder, *([number, *keys, name] if keys else [f"{number}-{name}"]))


def _apart(arguments: list[str]) -> list[str]:
    """Splits an argument that mixes local paths with URLs."""
    mixed = (len({is_here(piece) for piece in each.split()}) > 1 for each in arguments)
    return [
        piece
        for each, split in zip(arguments, mixed, strict=True)
        for piece in (each.split() if split and _has_local_piece(each) else [each])
    ]


def _has_local_piece(argument: str) -> bool:
    """Otherwise it is a URL with a space in it."""
    return any(is_here(piece) and glob.glob(piece) for piece in argument.split())


def _check_columns(options: TrainOptions, overlaps: Overlaps) -> None:
    """A misspelt column should not cost a machine's start-up."""
    paths = [path for path in _apart(list(options.train_csv_path)) if is_here(path)]
    if paths and is_here(options.column_names or ""):
        table = Table(
            paths,
            options,
            Expected.from_options(options),
            without=overlaps.left_out["train_csv_path"],
        )
        table.require_same_columns()
        column_roles(table, options)
