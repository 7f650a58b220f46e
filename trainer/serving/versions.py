"""The version that is being served, and the watch for a newer one."""

import gc
import posixpath
import threading
import time
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

from trainer.export.export import count_rows
from trainer.export.opening import open_export
from trainer.export.versions import MARKER, find_export
from trainer.scoring.shapley import explainers_of
from trainer.scoring.writers import json_values
from trainer.serving.batcher import keys_of, served_outputs
from trainer.serving.gaps import GapCounter
from trainer.serving.requests import RequestDecoder
from utils import storage
from utils.arrays import Arrays
from utils.log import logger, notice
from utils.resources import release_memory

_SECONDS_BETWEEN_LOOKS = {True: 0.5, False: 10}  # In a local folder, and in a bucket.
_LONGEST_PAUSE = 30


class ServedModel:
    """A loaded export that has already answered once, so that no client waits for its set-up.

    `example` holds the outputs of that call. `stamp` changes if the files are written over.
    """

    def __init__(self, path: str) -> None:
        self.export = open_export(path)
        self.stamp = storage.stamp(storage.join(self.export.path, MARKER))
        self.decoder, self.gaps = RequestDecoder(self.export.schema), GapCounter(self.export.schema)
        name = posixpath.basename(self.export.path.rstrip("/"))
        self.version = name if name.isascii() and name.isdigit() else "1"
        self.example = served_outputs(self.export, self.decoder.blank(1))
        self._explainers = explainers_of(self.export)

    @property
    def verb_module(self) -> ModuleType:
        """The module that serves the command of a framing whose answers are not by row."""
        return import_module(f"trainer.serving.{self.export.schema.framing.command}")

    def explanations(self, inputs: Arrays) -> list[dict[str, Any]]:
        if not count_rows(inputs):
            return []
        schema = self.export.schema
        names = [column.name for column in schema.inputs]
        columns = {name: json_values(keys) for name, keys in keys_of(schema, inputs).items()}
        for prefix, explainer in self._explainers.items():
            found = explainer(inputs)
            columns |= {prefix + name: own.tolist() for name, own in found.summary.items()}
            rows = found.contributions.tolist()
            columns[f"{prefix}contributions"] = [dict(zip(names, x, strict=True)) for x in rows]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


class VersionWatcher:
    """A request keeps the version that it began with, so a change drops none."""

    def __init__(self, folder: str, announce: Callable[[ServedModel], None]) -> None:
        self._folder, self._announce = folder, announce
        self.current = ServedModel(folder)
        announce(self.current)

    def watch(self, stop: threading.Event) -> None:
        """A version that fails to load is tried again, since it may be half copied."""
        usual = pause = _SECONDS_BETWEEN_LOOKS[storage.is_local(self._folder)]
        complaint = ""
        while not stop.wait(pause):
            try:
                self._look()
                pause, complaint = usual, ""
            except Exception as error:
                if str(error) != complaint:
                    notice(f"still serving version {self.current.version}: {error}")
                pause, complaint = min(2 * pause, _LONGEST_PAUSE), str(error)

    def _look(self) -> None:
        newest = find_export(self._folder)
        if newest != self.current.export.path:
            self.current = ServedModel(newest)
            self._announce(self.current)
            logger.info(f"now serving version {self.current.version}")
            time.sleep(1)  # For the requests that still hold the old one.
            gc.collect()
            release_memory()
