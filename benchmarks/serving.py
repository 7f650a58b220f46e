"""How quickly stock TensorFlow runs an export."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.tables import Table


def median_seconds(call: Callable[[], Any], times: int) -> float:
    """After one call that is not timed."""
    call()
    spans = []
    for _ in range(times):
        began = time.perf_counter()
        call()
        spans.append(time.perf_counter() - began)
    return float(np.median(spans))


def export_speed(export: Path, table: Table) -> dict[str, float]:
    """One CSV line, and the whole test file in one call, through `csv_labelled`."""
    from utils.tensorflow import tf

    rows = pd.read_csv(table.test, dtype=str, keep_default_na=False)
    lines = [
        text[:-1]
        for text in rows.to_csv(index=False, header=False, lineterminator="\n\0").split("\0")[:-1]
    ]
    model = tf.saved_model.load(str(export))
    signature, one, every = (
        model.signatures["csv_labelled"],
        tf.constant(lines[:1]),
        tf.constant(lines),
    )
    return {
        "row_ms": 1000 * median_seconds(lambda: signature(csv_row=one), 200),
        "rows_per_s": len(lines) / median_seconds(lambda: signature(csv_row=every), 3),
        "megabytes": sum(path.stat().st_size for path in export.rglob("*") if path.is_file()) / 1e6,
    }
