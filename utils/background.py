"""Loading TensorFlow beside other work, since it takes seconds of one core."""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module

# Python's thread switch interval during the import. It bounds how long another thread waits for the
# GIL each time that it returns from native code.
_SWITCH_SECONDS = 1e-4


class BackgroundImport:
    """Imports one module on another thread.

    Attributes:
        seconds: The processor time that the import took, or 0 if it did not run here.
    """

    def __init__(self, module: str) -> None:
        self.seconds = 0.0
        self._module = module

    @property
    def is_pending(self) -> bool:
        """Whether the import has not even begun."""
        return self._module not in sys.modules

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Import the module while the block runs, and wait for it at the end.

        Code that imports the module inside the block waits for it too.
        """
        with ThreadPoolExecutor(1) as pool:
            loaded = pool.submit(self._load) if self.is_pending else None
            yield
        if loaded:
            loaded.result()

    def _load(self) -> None:
        usual_interval = sys.getswitchinterval()
        began = time.thread_time()
        sys.setswitchinterval(_SWITCH_SECONDS)
        try:
            import_module(self._module)
        finally:
            sys.setswitchinterval(usual_interval)
        self.seconds = time.thread_time() - began


TENSORFLOW = BackgroundImport("utils.tensorflow")
