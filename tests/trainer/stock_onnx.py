"""Answers the `json` requests with ONNX Runtime alone: `python THIS REQUESTS.json`."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime

assert not any(map(find_spec, ["tabkiln", "tensorflow", "onnx", "pyarrow"]))
answers = []
for job in json.loads(Path(sys.argv[1]).read_text()):
    session = onnxruntime.InferenceSession(f"{job['export']}/assets.extra/model.onnx")
    described = json.loads(session.get_modelmeta().custom_metadata_map["tabkiln"])
    assert described == json.loads(Path(job["export"], "assets.extra/model.json").read_bytes())
    kinds = {column.get("alias"): column["kind"] for column in described["schema"]["columns"]}
    feeds = {}
    for name, values in job["requests"]["json"].items():
        feeds[name] = np.array(values, np.float64 if kinds[name] == "numeric" else object)
        if kinds[name] == "datetime":
            feeds[name] = (feeds[name].astype("M8[s]") - np.datetime64(0, "s")) / np.timedelta64(
                1, "s"
            )
    names, outputs = [each.name for each in session.get_outputs()], session.run(None, feeds)
    answers.append({name: array.tolist() for name, array in zip(names, outputs, strict=True)})
    for declared, array in zip(session.get_outputs(), outputs, strict=True):
        assert declared.shape[1:] == list(array.shape[1:])
    empty = session.run(None, {name: array[:0] for name, array in feeds.items()})
    assert [each.shape for each in empty] == [(0, *each.shape[1:]) for each in outputs]
print(json.dumps(answers))
