"""One small fit from Python once the libraries are loaded, as in `cross_val_score`.

python -m benchmarks.small_fit
"""

import statistics
import time
from collections.abc import Callable
from functools import partial

from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.tables import print_heading, print_row
from tabkiln import TabularClassifier

_ROWS, _COLUMNS, _FITS = 500, 10, 5


def median_seconds(fit: Callable[[], object]) -> float:
    """Of the fits after the first, which loads the libraries."""
    times = []
    for _ in range(1 + _FITS):
        began = time.monotonic()
        fit()
        times.append(time.monotonic() - began)
    return statistics.median(times[1:])


def main() -> None:
    table, labels = make_classification(_ROWS, _COLUMNS, random_state=0)
    ours = TabularClassifier(name="boostedtrees", max_trials=1)
    print_heading(["Model", "Seconds"])
    # The peer goes first. A job makes idle OpenMP threads sleep, which would slow its small fit.
    for model in (HistGradientBoostingClassifier(), ours):
        seconds = median_seconds(partial(model.fit, table, labels))
        print_row(f"`{type(model).__name__}`", f"{seconds:.2f}")


if __name__ == "__main__":
    main()
