"""Holds our Chronos-2 to its authors' package, which needs PyTorch.

`make test-reference` runs this, and `make test` does not collect it, since the file's name does not
start with `test_`. REFERENCE_PYTHON is an interpreter that has the package. REFERENCE_MODEL may
name a model to compare on, such as amazon/chronos-2, in place of the tiny one.
"""

import os
import pickle
import subprocess
from pathlib import Path

import numpy as np

from input_pipeline.ops import ARRAYS
from tests.forecasts.tiny_chronos import (
    LONGEST_CONTEXT,
    WITH_CONSTANT,
    WITHOUT_TARGET,
    awkward_columns,
    write_tiny_chronos,
)
from trainer.loading.pretrained.source import load_pretrained

# The context, the horizon, and the numbers of known and of past-only columns.
CASES = [
    (64, 16, 0, 0),
    (75, 40, 0, 0),
    (75, 40, 2, 1),
    (70, 3, 0, 1),
    (9, 1, 1, 0),
    (LONGEST_CONTEXT + 30, 100, 1, 0),
]
TOLERANCE = 1e-4  # As a share of the range of a series' quantiles.


def test_quantiles_are_those_of_the_reference_package():
    source = os.environ.get("REFERENCE_MODEL") or write_tiny_chronos("tiny")
    model, ours, calls = load_pretrained(source), [], []
    for context, horizon, known_count, past_count in CASES:
        columns = awkward_columns(1 + known_count + past_count, context, horizon)
        # For a target that is unknown or constant, we mean to differ.
        left_out = [WITHOUT_TARGET, WITH_CONSTANT] if len(columns) == 1 else [WITHOUT_TARGET]
        target, *covariates = np.delete(columns, left_out, axis=1)
        known, past_only = covariates[:known_count], covariates[known_count:]
        ours.append(
            model.quantiles(
                ARRAYS, target, context=context, horizon=horizon, known=known, past_only=past_only
            )
        )
        inputs = [
            {
                "target": target[series, :context],
                "past_covariates": {f"x{i}": x[series, :context] for i, x in enumerate(covariates)},
                "future_covariates": {f"x{i}": x[series, context:] for i, x in enumerate(known)},
            }
            for series in range(len(target))
        ]
        calls.append({"inputs": inputs, "prediction_length": horizon})

    Path("calls.pickle").write_bytes(pickle.dumps(calls))
    script = Path(__file__).with_name("run_chronos.py")
    command = [os.environ["REFERENCE_PYTHON"], script, source, "calls.pickle", "results.pickle"]
    subprocess.run(command, check=True)

    results = pickle.loads(Path("results.pickle").read_bytes())
    for case, actual, expected in zip(CASES, ours, results, strict=True):
        assert actual.shape == expected.shape
        errors = np.abs(actual - expected).max(axis=(1, 2))
        assert (errors <= TOLERANCE * np.ptp(expected, axis=(1, 2))).all(), case
