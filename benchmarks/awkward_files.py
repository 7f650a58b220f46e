"""Check a folder of awkward files against its `expected.json`, from profile to export.

python -m benchmarks.awkward_files CASES_FOLDER

Each accepted file also trains on the target `y`. A CSV file's own lines must score the same through
the `csv_labelled` signature as through `predict`.
"""

import argparse
import glob
import json
import math
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import tabkiln
from benchmarks.tables import COMMAND
from input_pipeline.options import ReadOptions
from input_pipeline.reading.csv.file import CsvFile
from input_pipeline.reading.decoding import TextStream
from input_pipeline.reading.table import Table
from trainer.export.description import ExportDescription
from trainer.export.opening import open_export
from trainer.export.saved_export import SavedExport
from trainer.scoring.batch import predictions
from utils.arrays import Array
from utils.tensorflow import tf


def profile_faults(case: dict[str, Any], path: str) -> list[str]:
    command = [*COMMAND, "profile", path, "--json", *case["args"]]
    done = subprocess.run(command, capture_output=True, text=True)
    if "refusal_names" in case:
        unsaid = [word for word in case["refusal_names"] if word not in done.stderr]
        return unsaid if done.returncode == 2 else ["not refused"]
    if done.returncode:
        words = case.get("or_refusal_names")
        return [] if words and all(word in done.stderr for word in words) else [done.stderr.strip()]
    found = json.loads(done.stdout)
    words = case.get("notice_names", [])
    if words and not any(all(word in each for word in words) for each in found["notices"]):
        return [f"no notice names {words}"]
    columns = {column["name"]: column for column in found["columns"]}
    triples: list[Any] = [
        (key, found[key], case[key]) for key in ("rows", "skipped_rows") if key in case
    ]
    for name, facts in case.get("columns", {}).items():
        triples += [(f"{name} {key}", columns.get(name, {}).get(key), facts[key]) for key in facts]
    return [
        f"{label} is {value}, not {right}"
        for label, value, right in triples
        if not (value == right or (isinstance(right, float) and math.isclose(value or 0, right)))
    ]


def own_lines(path: str, reading: dict[str, Any]) -> Array:
    """The text of each row, exactly as the file has it."""
    options = ReadOptions.parse(reading)
    lines = b"".join(TextStream(path, options.encoding)).split(b"\n")
    spans = np.concatenate(list(Table(path, options).map(lambda x: x.spans() if x.spans else [])))
    return np.array([b"\n".join(lines[first - 1 : last]) for first, last in spans], object)


def model_faults(case: dict[str, Any], path: str, job: str) -> list[str]:
    reading = dict(zip((flag[2:] for flag in case["args"][::2]), case["args"][1::2], strict=True))
    flags: dict[str, Any] = {
        "target_var": "y",
        "job_dir": job,
        "max_trials": 5,
        "logging_level": "ERROR",
    }
    estimator = tabkiln.Estimator(**flags, **reading).train(path)
    first, export = sorted(glob.glob(path))[0], open_export(job)
    # Both sides run in TensorFlow, since a kernel's float32 sums differ in ONNX by more.
    saved = SavedExport(export.path, export.path, ExportDescription.read(export.path))
    predicted = pa.concat_tables(predictions(saved, first, ReadOptions.parse(reading))).to_pandas()
    source = Table(first, ReadOptions.parse(reading)).sources[0]
    if not isinstance(source, CsvFile):
        return [] if len(predicted) == export.schema.rows else ["predictions are missing"]
    module = tf.saved_model.load(export.path)
    outputs = module.signatures["csv_labelled"](csv_row=own_lines(first, reading))
    if "predictions" in outputs:
        return [] if np.allclose(outputs["predictions"], predicted.prediction) else ["lines differ"]
    same = np.allclose(outputs["probabilities"], predicted.filter(like="probability_"), atol=1e-6)
    faults = [] if same else ["lines differ"]
    if "accuracy 1" in case["why"] and estimator.evaluate(path)["accuracy"] < 1:
        faults.append("accuracy is below 1")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    folder, failed = parser.parse_args().cases, False
    for case in json.loads((folder / "expected.json").read_text()):
        path = str(folder / case["path"])
        faults = profile_faults(case, path)
        if "refusal_names" not in case:
            with tempfile.TemporaryDirectory() as job:
                faults += model_faults(case, path, job)
        print(f"{case['path']}: {'; '.join(faults) or 'holds'}", flush=True)
        failed |= bool(faults)
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
