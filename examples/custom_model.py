"""A model of your own: embeddings and numbers into a residual network.

tabkiln train --train_csv_path train.csv --target_var y --name examples/custom_model.py:build
"""

from typing import Any

import keras

WIDTH = 64


def build(features: Any, output_units: int) -> keras.Model:
    """Return logits, or the standardised target. tabkiln adds the loss and all preprocessing."""
    embedded = [
        keras.layers.Embedding(size, 4)(features.categorical[:, column])
        for column, size in enumerate(features.vocabulary_sizes)
    ]
    hidden = keras.layers.Dense(WIDTH)(keras.ops.concatenate([features.numeric, *embedded], 1))
    for _ in range(2):
        inner = keras.layers.Dense(2 * WIDTH, activation="gelu")(hidden)
        hidden += keras.layers.Dense(WIDTH)(inner)
    return keras.Model(features.inputs, keras.layers.Dense(output_units)(hidden))
