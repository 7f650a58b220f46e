"""A user's own Keras model, named as FILE.py:FUNCTION or MODULE:FUNCTION."""

from dataclasses import dataclass

import numpy as np

from input_pipeline.features.encoder import Encoder, Needs
from input_pipeline.nodes import Node
from models.networks.network import Batch, Blueprint, Network, batch_specs
from models.nodes.networks import KerasGraph
from utils.errors import InputError
from utils.tensorflow import keras, tf
from utils.user_code import blamed_on, find_function


@dataclass(frozen=True)
class Features:
    """The Keras inputs that a user's function builds its model on.

    Attributes:
        numeric: `[batch, columns]` floats: the scaled numbers, dates and texts.
        categorical: `[batch, columns]` ids. There may be no columns.
        vocabulary_sizes: How many ids each categorical column has.
    """

    numeric: keras.KerasTensor
    categorical: keras.KerasTensor
    vocabulary_sizes: list[int]

    @property
    def inputs(self) -> dict[str, keras.KerasTensor]:
        return {"numeric": self.numeric, "categorical": self.categorical}


class Adapter(keras.layers.Layer):
    """Wraps a user's model as a layer that takes the encoder's arrays, and can be frozen.

    Its outputs are float32 `[batch, units]`.
    """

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
        """Return the model's graph with constant weights, which needs none of the user's code."""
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
    """Call the user's function, and check that the model it returns suits the task.

    The function gets the `Features`, and the number of outputs that the task needs for each row.
    """
    name, head = blueprint.name, blueprint.supervised
    encoder = blueprint.encoder(Needs(flat_text=True))
    features = Features(
        keras.Input((max(1, encoder.widths["numeric"]),), name="numeric"),
        keras.Input((len(encoder.category_sizes),), dtype="int32", name="categorical"),
        list(encoder.category_sizes),
    )
    function = find_function(name)
    with blamed_on(name):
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
