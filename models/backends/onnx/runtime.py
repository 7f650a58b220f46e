"""Loading a model into ONNX Runtime."""

import onnxruntime

from utils.resources import usable_cores

_FATAL_ONLY = 4  # A log level. Errors reach us as exceptions anyway.


def session(model: str | bytes) -> onnxruntime.InferenceSession:
    """Load a path or a serialised model on the CPU, with a thread for each core that we may use."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores()
    options.log_severity_level = _FATAL_ONLY
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
