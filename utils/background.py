"""Loading TensorFlow beside other work, since it takes seconds of one core."""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module

_SWITCH_SECONDS = 1e-4  # Native code waits this long for the interpreter after each of its calls.


class BackgroundImport:
    """`seconds` is the processor time that the import took, if it ran here."""

    def __init__(self, module: str) -> None:
        self._module, self.seconds = module, 0.0

    @property
    def is_pending(self) -> bool:
        """Whether the import has not even begun."""
        return self._module not in sys.modules

    @contextmanager
    def loading(self) -> Iterator[None]:
        """The module is loaded by the end of the block. Importing it inside the block waits."""
        with ThreadPoolExecutor(1) as pool:
            loaded = pool.submit(self._load) if self.is_pending else None
            yield
        if loaded:
            loaded.result()

    def _load(self) -> None:
        usual, began = sys.getswitchinterval(), time.thread_time()
        sys.setswitchinterval(_SWITCH_SECONDS)
        try:
            import_module(self._module)
        finally:
            sys.setswitchinterval(usual)
        self.seconds = time.thread_time() - began


TENSORFLOW = BackgroundImport("utils.tensorflow")
