"""The families of models that the search trains.

A *learner* is a family with its hyperparameters. `contract.py` says what it must do, and
`fold_data.py` what it trains on. `plain_features.py`, `feature_choice.py`, `texts.py` and
`matrices.py` make the features that learners share. `screening.py` and `separately.py` wrap any
learner, for wide tables and for several outputs. Most other files are one family each, and
`all_rows/` has the learners for a table too large for memory. `detectors/` fits an anomaly model,
which no search chooses.
"""

from utils.openmp import stop_idle_spinning

# Every process that trains imports this package before any of its modules imports LightGBM.
stop_idle_spinning()
