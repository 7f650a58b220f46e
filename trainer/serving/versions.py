"""Watching an export folder, and switching to each newer version that appears in it."""

import gc
import threading
import time
from collections.abc import Callable

from trainer.export.versions import find_export
from trainer.serving.served import ServedModel
from utils import storage
from utils.log import logger, notice
from utils.resources import release_memory

_LOCAL_POLL_SECONDS = 0.5
_BUCKET_POLL_SECONDS = 10  # Each look at a bucket takes requests.
_MAX_BACKOFF_SECONDS = 30


class VersionWatcher:
    """Holds the `current` model of a folder, and calls `on_load` with each one that it loads.

    A request keeps the model that it began with, so a change of version drops none.
    """

    def __init__(self, folder: str, on_load: Callable[[ServedModel], None]) -> None:
        self._folder, self._on_load = folder, on_load
        self.current = ServedModel(folder)
        on_load(self.current)

    def watch(self, stop: threading.Event) -> None:
        """Look for a newer version until `stop` is set.

        One that fails to load is tried again, less and less often, since it may be half copied.
        """
        is_local = storage.is_local(self._folder)
        usual_pause = pause = _LOCAL_POLL_SECONDS if is_local else _BUCKET_POLL_SECONDS
        last_error = ""
        while not stop.wait(pause):
            try:
                self._load_newest()
                pause, last_error = usual_pause, ""
            except Exception as error:
                if str(error) != last_error:
                    notice(f"still serving version {self.current.version}: {error}")
                pause, last_error = min(2 * pause, _MAX_BACKOFF_SECONDS), str(error)

    def _load_newest(self) -> None:
        """Switch to the folder's newest version if that is another, and free the old one."""
        newest = find_export(self._folder)
        if newest != self.current.export.path:
            self.current = ServedModel(newest)
            self._on_load(self.current)
            logger.info(f"now serving version {self.current.version}")
            time.sleep(1)  # For the requests that still hold the old one.
            gc.collect()
            release_memory()
