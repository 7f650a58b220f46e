"""TensorFlow and Keras, imported quietly and sized to the container.

Import them from here, and only in modules that load late: this takes seconds. Keras, which only
networks in training need, is loaded when it is first asked for.
"""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib import import_module
from typing import Any

from utils.errors import FULL_DISK, require_trainer
from utils.log import held_logs, logger
from utils.resources import usable_cores

__all__ = ["as_os_errors", "graph_function", "imported_graph", "tf"]


@contextmanager
def _native_output_as_debug() -> Iterator[None]:
    """Capture what is written to descriptor 2 in the block, and log it at the debug level.

    TensorFlow's C++ start-up writes there before it reads its log level. What other threads log
    meanwhile is held back, since it would be captured too.
    """
    sys.stderr.flush()
    original = os.dup(2)
    with tempfile.TemporaryFile() as captured, held_logs():
        os.dup2(captured.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)
            captured.seek(0)
            logger.debug(captured.read().decode(errors="replace").rstrip())


@contextmanager
def _without_keras() -> Iterator[None]:
    """Hide Keras in the block. TensorFlow would import it, and so load two thirds longer."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault("keras", None)
    try:
        yield
    finally:
        if modules["keras"] is None:
            del modules["keras"]


require_trainer("this", ["tensorflow"])
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ["KERAS_BACKEND"] = "tensorflow"

with _native_output_as_debug(), _without_keras():
    import tensorflow as tf

    # A program that already runs TensorFlow keeps the thread pools it has.
    with suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(usable_cores())
        tf.config.threading.set_inter_op_parallelism_threads(usable_cores())
    tf.config.list_physical_devices()

tf.get_logger().setLevel(logging.ERROR)
logging.getLogger("absl").setLevel(logging.ERROR)


def __getattr__(name: str) -> Any:
    """Import Keras when it is first asked for."""
    if name != "keras":
        raise AttributeError(name)
    return import_module(name)


@contextmanager
def as_os_errors(path: str) -> Iterator[None]:
    """Convert TensorFlow's error for a full disk, a page long, to an OSError that names `path`."""
    try:
        yield
    except tf.errors.OpError as error:
        for number in FULL_DISK:
            if os.strerror(number) in error.message:
                raise OSError(number, os.strerror(number), path) from error
        raise


def imported_graph(graph: bytes, inputs: dict[str, tf.Tensor]) -> tf.Tensor:
    """Add a serialised `GraphDef` to the graph being traced, and return its tensor `outputs`.

    `inputs` are fed to the nodes of the same names. An input that the graph lacks is skipped.
    """
    definition = tf.compat.v1.GraphDef.FromString(graph)
    present = {node.name for node in definition.node}
    feeds = {f"{name}:0": tensor for name, tensor in inputs.items() if name in present}
    return tf.graph_util.import_graph_def(definition, feeds, ["outputs:0"])[0]


@lru_cache(maxsize=16)
def graph_function(graph: bytes, specs: tuple[tuple[str, str, int], ...]) -> Any:
    """Return a serialised graph as a function of `[rows, width]` matrices.

    `specs` has the name, the dtype and the width of each matrix, in the order of the arguments.
    """
    names = [name for name, _, _ in specs]
    return tf.function(
        lambda *matrices: imported_graph(graph, dict(zip(names, matrices, strict=True))),
        [tf.TensorSpec([None, width], dtype) for _, dtype, width in specs],
        autograph=False,
    )
