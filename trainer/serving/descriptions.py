"""The model's status and metadata, in the form that TensorFlow Serving's REST API gives them."""

from typing import Any

import numpy as np

from trainer.serving.requests import SIGNATURES
from trainer.serving.served import ServedModel
from utils.arrays import Arrays

_DTYPES = {"float32": "DT_FLOAT", "float64": "DT_DOUBLE", "int64": "DT_INT64"}


def status(served: ServedModel) -> dict[str, Any]:
    """Return the answer to `GET /v1/models/NAME`, and to health checks."""
    no_error = {"error_code": "OK", "error_message": ""}
    entry = {"version": served.version, "state": "AVAILABLE", "status": no_error}
    return {"model_version_status": [entry]}


def metadata(served: ServedModel, name: str) -> dict[str, Any]:
    """Return the answer to `GET /v1/models/NAME/metadata`: each signature's inputs and outputs.

    Types and shapes come from sample arrays, so that the SavedModel need not be loaded.
    """
    typed = served.decoder.blank_inputs(1)
    strings = np.full((1, *served.export.schema.framing.example_shape), "", object)
    # The signature "json" takes a typed value for each column, and "strings" a text for each. The
    # others take whole CSV lines, as the one input "csv_row".
    sample_inputs = {"json": typed, "strings": dict.fromkeys(typed, strings)}
    default = served.export.description.serving_default
    signatures = {}
    for signature in SIGNATURES:
        actual = default if signature == "serving_default" else signature
        outputs = served.sample_outputs
        # The key column, which identifies a row, is returned in the type that it was sent in.
        if "key" in outputs and actual != "json":
            outputs = outputs | {"key": strings.reshape(-1)}
        signatures[signature] = {
            "inputs": _tensor_infos(sample_inputs.get(actual, {"csv_row": strings})),
            "outputs": _tensor_infos(outputs),
            "method_name": "tensorflow/serving/predict",
        }
    return {
        "model_spec": {"name": name, "signature_name": "", "version": served.version},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }


def _tensor_infos(samples: Arrays) -> dict[str, Any]:
    """Describe arrays as TensorFlow's `TensorInfo`, each with a batch of any size."""
    infos = {}
    for name, sample in samples.items():
        sizes = [{"size": str(size), "name": ""} for size in (-1, *sample.shape[1:])]
        infos[name] = {
            "dtype": _DTYPES.get(sample.dtype.name, "DT_STRING"),
            "tensor_shape": {"dim": sizes, "unknown_rank": False},
            "name": f"{name}:0",
        }
    return infos
