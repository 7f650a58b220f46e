"""The families of models that the search trains.

`contract.py` says what a learner is, and `fold_data.py` what it trains on. Most other files are one
family each, and `all_rows/` has those that learn from a table too large for memory.
"""

from utils.openmp import stop_idle_spinning

# Every process that trains imports this package before any of its modules imports LightGBM.
stop_idle_spinning()
