"""Our loop beside Keras `fit` on `tf.data`, with the same network on adult.

python -m benchmarks.training_loop DATA_FOLDER

Our time is the job's whole training stage: compiling, evaluations, summaries and checkpoints.
Keras gets rows that are already encoded, does none of those, and its first epoch is not counted.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from benchmarks.tables import COMMAND, Table, print_heading, print_row, tables, train

NETWORKS = (([64, 64], 64), ([256, 256, 256], 256))
EPOCHS = 200


def keras_speed(table: Table, widths: list[int], batch_size: int) -> float:
    rows = pd.read_csv(table.train)
    labels = pd.factorize(rows.pop(table.target))[0].astype(np.float32)
    inputs = pd.get_dummies(rows).to_numpy(np.float32)
    inputs = (inputs - inputs.mean(axis=0)) / inputs.std(axis=0)
    dataset = tf.data.Dataset.from_tensor_slices((inputs, labels)).shuffle(len(labels))
    dataset = dataset.batch(batch_size, drop_remainder=True).prefetch(tf.data.AUTOTUNE)
    hidden = [keras.layers.Dense(width, activation="relu") for width in widths]
    model = keras.Sequential([*hidden, keras.layers.Dense(1)])
    model.compile("adam", keras.losses.BinaryCrossentropy(from_logits=True))
    model.fit(dataset, verbose=0, shuffle=False)
    began = time.monotonic()
    model.fit(dataset, epochs=10, verbose=0, shuffle=False)
    return 10 * len(labels) / (time.monotonic() - began)


def help_seconds() -> float:
    began = time.monotonic()
    subprocess.run([*COMMAND, "--help"], check=True, capture_output=True)
    return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    table = tables(parser.parse_args().data)["adult"]
    print_heading(["Network", "Batch", "tabkiln, rows/s", "Keras fit, rows/s", "Ratio"])
    with tempfile.TemporaryDirectory() as scratch:
        for widths, batch_size in NETWORKS:
            shape = ["--hidden_units", *widths, "--batch_size", batch_size]
            length = ["--num_epochs", EPOCHS, "--early_stopping", False]
            job = Path(scratch, str(batch_size))
            found, _ = train(table, job, "--name", "dnnclassifier", *shape, *length)
            ours = found["training"]["steps"] * batch_size / found["seconds"]["train"]
            theirs = keras_speed(table, widths, batch_size)
            name = f"{len(widths)} × {widths[0]}"
            print_row(name, batch_size, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}")
        found, seconds = train(table, Path(scratch, "whole"), "--name", "dnnclassifier")
    stages = ", ".join(f"{stage} {spent:.1f}" for stage, spent in found["seconds"].items())
    print(f"\nA default dnnclassifier job takes {seconds:.1f} s: {stages}.")
    print(f"tabkiln --help takes {help_seconds():.2f} s.")


if __name__ == "__main__":
    main()
