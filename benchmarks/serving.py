"""How quickly stock TensorFlow and ONNX Runtime run an export."""

import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.tables import Table
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Table as Reader
from input_pipeline.requests.json_inputs import json_request
from trainer.export.export import count_rows
from trainer.export.opening import open_export
from utils.arrays import take_arrays

_SINGLE_ROWS = 200


def median_seconds(call: Callable[[], Any], times: int) -> float:
    """After one call that is not timed."""
    call()
    spans = []
    for _ in range(times):
        began = time.perf_counter()
        call()
        spans.append(time.perf_counter() - began)
    return float(np.median(spans))


def saved_model_speed(export: Path, table: Table) -> dict[str, float]:
    """One CSV line, and the whole test file in one call, through `csv_labelled`."""
    from utils.tensorflow import tf

    rows = pd.read_csv(table.test, dtype=str, keep_default_na=False)
    lines = [
        text[:-1]
        for text in rows.to_csv(index=False, header=False, lineterminator="\n\0").split("\0")[:-1]
    ]
    model = tf.saved_model.load(str(export))
    signature, every = model.signatures["csv_labelled"], tf.constant(lines)
    ones = cycle([tf.constant([line]) for line in lines[:_SINGLE_ROWS]])
    return {
        "row_ms": 1000 * median_seconds(lambda: signature(csv_row=next(ones)), _SINGLE_ROWS),
        "rows_per_s": len(lines) / median_seconds(lambda: signature(csv_row=every), 3),
    }


def onnx_speed(export: Path, table: Table) -> dict[str, float]:
    """One row, and the whole test file, through the ONNX file as `predict` and `serve` run it."""
    opened = open_export(str(export))
    blocks = Reader(table.test, ReadOptions(block_size=10**8))
    (every,) = blocks.map(lambda block: json_request(BlockReader(block, opened.schema)))
    ones = cycle([take_arrays(every, slice(x, x + 1)) for x in range(_SINGLE_ROWS)])
    return {
        "row_ms": 1000 * median_seconds(lambda: opened.outputs(next(ones)), _SINGLE_ROWS),
        "rows_per_s": count_rows(every) / median_seconds(lambda: opened.outputs(every), 3),
    }
