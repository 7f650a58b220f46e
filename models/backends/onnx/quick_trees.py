"""The NumPy back end with ONNX Runtime's trees, for scoring many rows before there is an export."""

import onnxruntime

from input_pipeline.ops.arrays import ArrayOps
from input_pipeline.ops.trees import Trees
from models.backends.onnx.graph import OnnxGraph
from models.backends.onnx.ops import OnnxOps
from models.backends.onnx.runtime import session
from utils.arrays import Array

# Loading one split into the runtime takes as long as moving so many rows down a level in NumPy.
_STEPS_PER_SPLIT = 100


class QuickTreeOps(ArrayOps):
    """Runs trees in ONNX Runtime once a batch is large enough to repay loading them there."""

    def __init__(self) -> None:
        super().__init__()
        self._sessions: dict[Trees, onnxruntime.InferenceSession] = {}

    def trees(self, trees: Trees, matrix: Array) -> Array:
        """Return `[rows, outputs]`: the sums of the leaves that the matrix's rows reach."""
        if trees not in self._sessions:
            # NumPy moves every row down every level of every tree. `feature` has one entry a split.
            steps = len(matrix) * len(trees.roots) * len(trees.levels)
            if steps <= _STEPS_PER_SPLIT * len(trees.feature):
                return super().trees(trees, matrix)
            graph = OnnxGraph()
            features = graph.input("matrix", matrix.dtype.type, ["rows", matrix.shape[1]])
            sums = OnnxOps(graph).trees(trees, features)
            model = graph.model({"sums": (sums, ["rows", trees.outputs])})
            self._sessions[trees] = session(model.SerializeToString())
        return self._sessions[trees].run(None, {"matrix": matrix})[0]
