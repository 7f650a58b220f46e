"""Training a Keras network, whether `--name` names it or it is one of a search's `--candidates`.

`learner.py` builds the network, and runs one `Loop` (`loop.py`) for each fold. A loop takes its
length from `plan.py`, and its batches from `feed.py`, whose rows `encoding.py` turns into arrays.
`stepper.py` makes the compiled steps, and `checkpoints.py` saves them.
"""
