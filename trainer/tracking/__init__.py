"""Keeping a record of each job in MLflow.

- `runs.py` logs a finished job as a run: its options, scores, report and export.
- `mlmodel.py` writes the further files that make the logged export an MLflow model.
  One is a copy of `tabkiln/_tabkiln_pyfunc.py`, which MLflow imports to load the model.
- `requirements-scoring.txt` links to the file at the checkout's root, so that a wheel has it too.
"""
