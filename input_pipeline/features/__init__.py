"""Feature columns: from a row's values to a model's inputs.

Each is a frozen value. Its `of` builds it from training's statistics, and calling it with a back
end's ops computes it, in training and in an export alike.

- `numeric.py`, `categorical.py` and `text.py` have the columns for each kind of value.
- `encoder.py` joins those into a network's inputs, and `sequence.py` does so for several rows.
- `codes.py`, `ngrams.py` and `generated.py` have the further features that a search tries.
"""
