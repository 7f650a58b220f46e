"""The search for the best ensemble within a budget of time or trials.

A *family* is a kind of model, such as boosted trees. A *candidate* is a family with its settings. A
*trial* is a candidate's training and results. It trains in *slices* of time, and may pause between.

- `automl.py` runs it all, and `search.py` is the loop at its heart.
- `portfolio.py` lists the families, in the terms of `families.py`.
- `scheduler.py` picks the next slice, and `proposals.py` a family's next candidate.
  `final_round.py` picks the slices on all rows of a table that does not fit in memory, and
  `inherited.py` the first ones of a warm start.
- `executors.py` says where a slice runs, and `runner.py` runs it.
- `trials.py` holds the results, which `trial_files.py` saves and `leaderboard.py` lists.
- `selection.py` says which trials may join the ensemble, with `latency.py`. `ensemble.py` weighs
  them, as `parts.py` does for several outputs. `refit.py` trains them again on all rows after a
  holdout, and `fold_models.py` serves fewer models than cross-validation left.
- `budget.py` keeps the time, and `fold_count.py` says how many folds it allows.
"""
