"""Running one function on NumPy, TensorFlow and ONNX Runtime."""

import numpy as np
import pyarrow as pa

from input_pipeline.cells.tokens import normalised
from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS
from input_pipeline.values import Values
from models.backends.onnx.graph import OnnxGraph
from models.backends.onnx.ops import OnnxOps
from models.backends.onnx.runtime import session
from models.backends.tensorflow.ops import GraphOps
from utils.tensorflow import tf

ODD_TEXTS = ["", " ", "?!", "Ünseen ΟΔΟΣ İ 東京🙂", "refund " * 200, "a\tb\n\nc"]


def in_onnx(function, *examples):
    """`function(ops, *tensors)` as a function of arrays that are like the examples."""
    graph = OnnxGraph()
    tensors = [graph.input(f"x{i}", x.dtype, ["n", *x.shape[1:]]) for i, x in enumerate(examples)]
    result = function(OnnxOps(graph), *tensors)
    runner = session(graph.model({"y": (result, [None] * result.ndim)}).SerializeToString())
    return lambda *arrays: runner.run(None, {f"x{i}": x for i, x in enumerate(arrays)})[0]


def in_tensorflow(function, *examples):
    specs = [
        tf.TensorSpec([None, *x.shape[1:]], tf.string if x.dtype == object else x.dtype)
        for x in examples
    ]
    ops = GraphOps(exports=True)
    traced = tf.function(lambda *tensors: function(ops, *tensors), specs, autograph=False)
    return lambda *arrays: traced(
        *(tf.constant(x, y.dtype) for x, y in zip(arrays, specs, strict=True))
    ).numpy()


def awkward(values):
    """Some of the values, with missing cells, unseen categories and odd texts among them."""
    random, values = np.random.default_rng(0), values.take(np.arange(48))
    values.numbers[random.random(values.numbers.shape) < 0.2] = np.nan
    unseen = random.random(values.categories.shape) < 0.2
    values.categories[unseen] = random.integers(2**61, size=unseen.sum())
    texts = [normalised(ARRAYS, pa.array(ODD_TEXTS + text.tolist()[6:])) for text in values.texts]
    return Values(values.numbers, values.categories, texts)


def assert_back_ends_agree(node, values):
    """On all rows, on one, and on none."""

    def function(ops, numbers, categories, *texts):
        return node(Inputs(ops, Values(numbers, categories, list(texts))))

    arrays = (
        values.numbers,
        values.categories,
        *(np.array(x.tolist(), object) for x in values.texts),
    )
    expected = node(Inputs(ARRAYS, values))
    assert node(Inputs(ARRAYS, values.take(np.arange(0)))).shape == expected[:0].shape
    for run in (in_tensorflow(function, *arrays), in_onnx(function, *arrays)):
        for rows in (slice(None), slice(1), slice(0)):
            found = run(*(array[rows] for array in arrays))
            np.testing.assert_allclose(found, expected[rows], 1e-4, 2e-4, strict=True)
