"""Runs the package chronos-forecasting, in an environment that has it and PyTorch.

    python run_chronos.py MODEL CALLS.pickle RESULTS.pickle

Each call is given as the keyword arguments of the pipeline's `predict`. The result of each is
`[series, horizon, levels]`.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
from chronos import Chronos2Pipeline

model, calls, results = sys.argv[1:]
pipeline = Chronos2Pipeline.from_pretrained(model)
quantiles = [
    np.stack([series[0].numpy().T for series in pipeline.predict(**call)])
    for call in pickle.loads(Path(calls).read_bytes())
]
Path(results).write_bytes(pickle.dumps(quantiles))
