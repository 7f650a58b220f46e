"""A job's training for anomaly detection, which is neither a search nor a network's loop."""

import math
from dataclasses import replace

from threadpoolctl import threadpool_limits

from models.heads.anomaly.head import Anomalies
from models.learners.detectors.ensemble import fit_anomalies
from models.learners.fold_data import FoldData
from trainer.fitting.outcome import Trained
from trainer.job.run import Run
from trainer.loading.data import Data
from utils.log import logger

# Folds are validated until about so many of their rows lie beyond the threshold, which makes the
# share that it flags right to within about a tenth.
_FLAGGED_VALIDATION_ROWS = 100


def train_candidates(data: Data, folds: FoldData, run: Run) -> Trained:
    """Fit the detectors, and the threshold that flags `--contamination` of the rows."""
    head = folds.head
    assert isinstance(head, Anomalies)
    wanted_rows = _FLAGGED_VALIDATION_ROWS / head.contamination
    plan = folds.plan.first_folds(math.ceil(wanted_rows / len(folds.folds[0].validation)))
    folds = replace(folds, plan=plan)
    logger.info(f"fitting anomaly detectors, and validating on {len(plan.validation):,} rows")
    with run.clock.stage("train"), threadpool_limits(1):  # Threads would change the rounding.
        fitted = fit_anomalies(folds, data.options.time_column)
    folds = replace(folds, head=head.with_threshold(fitted.held_out, fitted.training))
    facts = {"rows": len(fitted.training), "folds": len(plan.folds)}
    return Trained(folds, fitted.model, plan.validation, fitted.held_out, facts)
