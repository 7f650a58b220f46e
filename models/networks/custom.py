"""A user's own Keras model, named as FILE.py:FUNCTION or MODULE:FUNCTION."""

import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from input_pipeline.features.encoder import Encoder, Needs
from input_pipeline.nodes import Node
from models.networks.network import Batch, Blueprint, Network, batch_specs
from models.nodes.networks import KerasGraph
from utils import storage
from utils.errors import InputError, suggestion
from utils.tensorflow import keras, tf


@dataclass(frozen=True)
class Features:
    """What a user's function builds on. `categorical` may have width 0."""

    numeric: keras.KerasTensor
    categorical: keras.KerasTensor
    vocabulary_sizes: list[int]

    @property
    def inputs(self) -> dict[str, keras.KerasTensor]:
        return {"numeric": self.numeric, "categorical": self.categorical}


class Adapter(keras.layers.Layer):
    def __init__(self, model: keras.Model, encoder: Encoder, units: int) -> None:
        super().__init__()
        self.model, self._encoder, self._units = model, encoder, units
        self.built = True

    def call(self, batch: Batch, training: bool = False) -> tf.Tensor:
        inputs = {name: batch[name] for name in ("numeric", "categorical")}
        if inputs["numeric"].shape[1] == 0:  # oneDNN aborts the process on a product of width 0.
            inputs["numeric"] = tf.zeros([tf.shape(batch["numeric"])[0], 1])
        outputs = tf.cast(self.model(inputs, training=training), tf.float32)
        return tf.reshape(outputs, [-1, self._units])

    def frozen(self) -> Node:
        """The model's graph with constant weights, which no longer needs the user's code."""
        from tensorflow.python.framework.convert_to_constants import (
            convert_variables_to_constants_v2,
        )

        def outputs(numeric: tf.Tensor, categorical: tf.Tensor) -> tf.Tensor:
            batch = {"numeric": numeric, "categorical": categorical}
            return tf.identity(self.call(batch), "outputs")

        specs = batch_specs(self._encoder)
        traced = tf.function(outputs, autograph=False).get_concrete_function(
            specs["numeric"], specs["categorical"]
        )
        frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
        graph = frozen.graph.as_graph_def().SerializeToString(deterministic=True)
        return KerasGraph(self._encoder, np.frombuffer(graph, np.uint8), self._units)


def build(blueprint: Blueprint) -> Network:
    name, head = blueprint.name, blueprint.supervised
    encoder = blueprint.encoder(Needs(flat_text=True))
    features = Features(
        keras.Input((max(1, encoder.widths["numeric"]),), name="numeric"),
        keras.Input((len(encoder.category_sizes),), dtype="int32", name="categorical"),
        list(encoder.category_sizes),
    )
    function = find_function(name)
    with _blamed_on(name):
        model = function(features, head.units)
        if not isinstance(model, keras.Model):
            raise InputError(f"{name} returned {type(model).__name__}. Return a keras.Model.")
        shape = getattr(model(features.inputs), "shape", "several tensors")
    if shape != (None, head.units) and (shape, head.units) != ((None,), 1):
        raise InputError(f"{name} gives {shape}, but the task needs (None, {head.units}).")
    if not model.trainable_variables:
        raise InputError(f"{name} has no weights to train.")
    adapter = Adapter(model, encoder, head.units)
    return blueprint.network(encoder, (adapter, blueprint.options.deep_opt))


def find_function(name: str) -> Callable[[Features, int], object]:
    source, _, function = name.rpartition(":")
    with _blamed_on(name):
        if source.endswith(".py"):
            with _importing_from(os.path.dirname(os.path.abspath(source))):
                names = _run(source, storage.read_text(source))
        else:
            with _importing_from(os.getcwd()):
                names = vars(import_module(source))
    if not callable(names.get(function)):
        known = [key for key in names if callable(names[key]) and not key.startswith("_")]
        raise InputError(f"{source} has no function {function!r}. {suggestion(function, known)}")
    return names[function]


@cache
def _run(path: str, code: str) -> dict[str, Any]:
    """The names that a file defines. It runs once, as a module would."""
    module = sys.modules["_tabkiln_user_model"] = type(sys)("_tabkiln_user_model")
    module.__file__ = path
    exec(compile(code, path, "exec"), vars(module))
    return vars(module)


@contextmanager
def _importing_from(folder: str) -> Iterator[None]:
    sys.path.append(folder)
    try:
        yield
    finally:
        sys.path.remove(folder)


@contextmanager
def _blamed_on(name: str) -> Iterator[None]:
    """An error in the user's code becomes one message with its line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        source = name.rpartition(":")[0]
        ending = source if source.endswith(".py") else source.replace(".", os.sep) + ".py"
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename.endswith(ending)]
        place = f"{source}, line {lines[-1]}" if lines else f"--name {name}"
        raise InputError(f"{place}: {type(error).__name__}: {error}") from error
