"""Training a network step by step, in a loop that the user writes.

`session.py` has `TrainingSession`. It reads each batch with `batches.py`, keeps its learning rate
in `rates.py`, and saves to and opens a job folder with `stored.py`.
"""
