"""`tabkiln explain`, beside SHAP's permutation explainer on the same export.

python -m benchmarks.explain EXPORT ROWS.csv

It needs `pip install shap`. SHAP gets 16 of the rows as its references and one order with its
reverse, which is as many predictions as ours. Its time leaves out start-up and compiling.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import shap

from benchmarks.tables import COMMAND, print_heading, print_row
from trainer.export.export import Export
from trainer.export.opening import open_export
from utils.arrays import Array

_ROWS = 1000


def ours(export: str, rows: pd.DataFrame) -> tuple[Array, float]:
    with tempfile.TemporaryDirectory() as scratch:
        given, output = Path(scratch, "rows.csv"), Path(scratch, "why.csv")
        rows.to_csv(given, index=False)
        began = time.monotonic()
        subprocess.run([*COMMAND, "explain", export, given, "--output", output], check=True)
        seconds = time.monotonic() - began
        return pd.read_csv(output).filter(like="contribution_").to_numpy(), seconds


def theirs(export: Export, rows: pd.DataFrame) -> tuple[Array, float]:
    """SHAP takes numbers, so each cell is its place among the column's values."""
    columns = export.schema.inputs
    cells = (
        pd.to_numeric(rows[x.name], "coerce").astype(float) if x.kind == "numeric" else rows[x.name]
        for x in columns
    )
    codes, values = zip(
        *(pd.factorize(each.to_numpy(), use_na_sentinel=False) for each in cells), strict=True
    )

    def score(table: Array) -> Array:
        request = {
            str(column.alias): values[index][table[:, index].astype(int)]
            for index, column in enumerate(columns)
        }
        return export.estimates(request)[:, -1]

    table, calls = np.column_stack(codes).astype(float), 2 * len(columns) + 1
    explainer = shap.PermutationExplainer(score, table[:16], seed=0)
    explainer(table[:1], max_evals=calls, silent=True)
    began = time.monotonic()
    return explainer(table, max_evals=calls, silent=True).values, time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export")
    parser.add_argument("rows")
    options = parser.parse_args()
    rows = pd.read_csv(options.rows, nrows=_ROWS, dtype=str, keep_default_na=False)
    (own, seconds), (other, peer) = (
        ours(options.export, rows),
        theirs(open_export(options.export), rows),
    )
    print_heading(["Explainer", f"Seconds for {len(rows):,} rows"])
    print_row("`tabkiln explain`, the whole command", f"{seconds:.1f}")
    print_row(f"SHAP {shap.__version__}", f"{peer:.1f}")
    print(
        f"\nCorrelation of the contributions: {np.corrcoef(own.ravel(), other.ravel())[0, 1]:.2f}"
    )


if __name__ == "__main__":
    main()
