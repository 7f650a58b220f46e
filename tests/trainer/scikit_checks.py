"""Runs all of scikit-learn's estimator checks on the two wrappers.

`make test-scikit` runs this, since the checks train over a hundred models. `make test` does not
collect it, as the file's name does not start with `test_`, but `test_scikit.py` runs a few of them.
"""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from tabkiln import TabularClassifier, TabularRegressor

pytestmark = pytest.mark.usefixtures("tiny_trees")

QUICK = {"name": "boostedtrees", "max_trials": 1, "random_state": 0}
WRAPPERS = [TabularClassifier(**QUICK), TabularRegressor(**QUICK)]
_WEIGHTS_ARE_NOT_COPIES = (
    "A job splits its rows into folds and counts them to choose each column's kind. Copies of a "
    "row change both, and a weight changes neither."
)
_ONE_ROW_FOR_EACH_CLASS = (
    "For a model that takes categories, the check rounds its table until each class is copies of "
    "one row. Copies stay in one fold and every class must train, so no row is left to validate."
)


def expected_failures(wrapper):
    """Return the reason for each check that a wrapper fails by design."""
    reasons = {
        "check_sample_weight_equivalence_on_dense_data": _WEIGHTS_ARE_NOT_COPIES,
        "check_sample_weight_equivalence_on_sparse_data": _WEIGHTS_ARE_NOT_COPIES,
    }
    if isinstance(wrapper, TabularClassifier):
        reasons["check_pipeline_consistency"] = _ONE_ROW_FOR_EACH_CLASS
    return reasons


@parametrize_with_checks(WRAPPERS, expected_failed_checks=expected_failures)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
