"""ONNX Runtime, sized to the container."""

import onnxruntime

from utils.resources import usable_cores


def session(model: str | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = usable_cores(), 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
