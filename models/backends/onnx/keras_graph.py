"""Converting a user's Keras model from its TensorFlow graph to ONNX, with tf2onnx.

TensorFlow is imported only when it is needed, since the rest of this back end runs without it.
"""

import logging
from typing import Any

from onnx import ModelProto

from input_pipeline.ops import Unsupported

# The newest operator set that tf2onnx writes. Its operators mean the same in the operator set of
# the ONNX file into which the converted graph is inserted.
_OPSET = 18


def convert_graph(graph: bytes, inputs: list[str]) -> ModelProto:
    """Convert a serialised `GraphDef` that has one output, named "outputs".

    `inputs` names its input nodes. A name that the graph lacks is skipped.
    """
    from utils.tensorflow import tf

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    try:
        from tf2onnx.convert import from_graph_def

        definition = tf.compat.v1.GraphDef.FromString(graph)
        _rewrite_erfc(definition)
        names = [f"{node.name}:0" for node in definition.node if node.name in inputs]
        model, _ = from_graph_def(
            definition, input_names=names, output_names=["outputs:0"], opset=_OPSET
        )
    except Exception as error:
        raise Unsupported(f"tf2onnx cannot convert the Keras model ({error!r})") from error
    return model


def _rewrite_erfc(definition: Any) -> None:
    """Replace each Erfc of a `GraphDef` by 1 - Erf. Keras's GELU uses it, and ONNX lacks it."""
    from utils.tensorflow import tf

    for node in [node for node in definition.node if node.op == "Erfc"]:
        dtype = node.attr["T"].type
        erf = definition.node.add(name=f"{node.name}/erf", op="Erf", input=node.input)
        one = definition.node.add(name=f"{node.name}/one", op="Const")
        erf.attr["T"].type = one.attr["dtype"].type = dtype
        one.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(1, dtype))
        node.op = "Sub"
        node.input[:] = [one.name, erf.name]
