"""One AutoGluon run, for an environment that has it. Prints a line as in `peers.jsonl`.

python autogluon_peer.py TRAIN TEST TARGET TASK PRESET SECONDS
"""

import json
import statistics
import sys
import tempfile
import time
import timeit

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor


def main(train: str, test: str, target: str, task: str, preset: str, seconds: str) -> None:
    rows, held_out = pd.read_csv(train), pd.read_csv(test)
    truth, regression = held_out.pop(target), task == "regression"
    kind = task if regression else "binary" if rows[target].nunique() == 2 else "multiclass"
    with tempfile.TemporaryDirectory() as folder:
        metric = "rmse" if regression else "log_loss"
        predictor = TabularPredictor(target, kind, metric, path=folder, verbosity=0)
        began = time.monotonic()
        predictor.fit(rows, presets=preset, time_limit=float(seconds))
        fit_seconds = time.monotonic() - began
        predictor.persist()
        predict = predictor.predict if regression else predictor.predict_proba
        answers = predict(held_out)
        if regression:
            error = np.sqrt(np.mean((answers - truth) ** 2))
        else:
            own = answers.to_numpy()[np.arange(len(truth)), answers.columns.get_indexer(truth)]
            error = -np.mean(np.log(np.maximum(own, 1e-7)))
        one = timeit.repeat(lambda: predict(held_out[:1]), number=1, repeat=20)
        every = timeit.repeat(lambda: predict(held_out), number=1, repeat=3)
    speeds = {
        "row_ms": 1000 * statistics.median(one),
        "rows_per_s": len(truth) / statistics.median(every),
    }
    print(json.dumps({"error": float(error), "fit_s": fit_seconds, **speeds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
