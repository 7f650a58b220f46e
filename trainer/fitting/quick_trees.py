"""Quick boosted trees, which answer questions about a job's data in a second or so.

They are never exported. `later.py` scores the newest rows with them, and `column_worth.py` the
columns.
"""

from dataclasses import replace

import numpy as np

from input_pipeline.ops import ARRAYS
from input_pipeline.splits.plan import SplitPlan
from models.heads.composite import Composite
from models.learners.boosting import Boosting
from models.learners.contract import Learner, TimeBudget
from models.learners.separately import Separately
from models.nodes.ensemble import Linked
from trainer.fitting.outcome import Trained, fold_data
from trainer.loading.data import Data

_LEAVES, _LEARNING_RATE, _MOST_ROUNDS, _FEWEST_ROUNDS = 15, 0.2, 100, 20
# These bound the work on a table of many columns or classes: the columns that one tree may use,
# and the trees of all rounds together.
_MOST_COLUMNS, _MOST_TREES = 50, 600


def quick_trees(data: Data, plan: SplitPlan, *, generated: bool = False) -> Trained:
    """Train on the one fold of a plan, until its validation rows stop gaining. No clock decides.

    With `generated`, the trees also get features such as a text's words and target means.
    """
    folds = fold_data(replace(data, plan=plan))
    head = folds.supervised
    settings = {
        "num_leaves": _LEAVES,
        "learning_rate": _LEARNING_RATE,
        "rounds": int(np.clip(_MOST_TREES // head.units, _FEWEST_ROUNDS, _MOST_ROUNDS)),
        "feature_fraction": min(1, _MOST_COLUMNS / len(folds.schema.features())),
    }
    learner: Learner = Boosting(settings, generated)
    if isinstance(head, Composite):
        learner = Separately(Boosting, fits_means=False, settings=settings, generated=generated)
    training = learner.start(folds, head, data.options.seed)
    outputs = training.advance(TimeBudget()).outputs
    head = head.corrected(plan.validation, outputs)
    body = Linked(training.model(), head)
    return Trained(folds, body, plan.validation, head.link(ARRAYS, outputs))
