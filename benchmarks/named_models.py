"""Each named network with its defaults, beside scikit-learn on the same rows.

python -m benchmarks.named_models DATA_FOLDER
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn import compose, linear_model, metrics, neural_network, pipeline, preprocessing
from sklearn.cluster import KMeans

import tabkiln
from benchmarks.tables import Table, print_heading, print_row, tables, train
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.features.encoder import Encoder, Needs
from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Table as Reader
from input_pipeline.schema import Schema
from input_pipeline.values import Values

RUNS = (
    ("adult", "linearclassifier", "auc"),
    ("adult", "dnnclassifier", "auc"),
    ("adult", "polynomialclassifier", "auc"),
    ("adult", "combinedclassifier", "auc"),
    ("letter", "dnnclassifier", "accuracy"),
    ("diamonds", "dnnregressor", "rmse"),
)


def peer_score(table: Table, name: str, metric: str) -> float:
    """Logistic regression or a perceptron of our size, on scaled numbers and one-hot categories."""
    model: Any = neural_network.MLPClassifier((192, 192), early_stopping=True, random_state=0)
    if name == "linearclassifier":
        model = linear_model.LogisticRegression(max_iter=1000)
    elif table.task == "regression":
        network = neural_network.MLPRegressor(**model.get_params())
        model = compose.TransformedTargetRegressor(
            network, transformer=preprocessing.StandardScaler()
        )
    hot = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = compose.make_column_transformer(
        (preprocessing.StandardScaler(), compose.make_column_selector(dtype_include="number")),
        remainder=hot,
    )
    rows, test = pd.read_csv(table.train), pd.read_csv(table.test)
    labels, truth = rows.pop(table.target), test.pop(table.target)
    fitted = pipeline.make_pipeline(encoder, model).fit(rows, labels)
    if metric == "auc":
        return metrics.roc_auc_score(truth, fitted.predict_proba(test)[:, 1])
    score = metrics.accuracy_score if metric == "accuracy" else metrics.root_mean_squared_error
    return score(truth, fitted.predict(test))


def inertias(table: Table, job: Path) -> tuple[float, float]:
    """Ours and that of scikit-learn's best of ten, over all encoded training rows."""
    train(table, job, "--name", "kmeanscluster")
    schema = Schema.read(str(job / "schema.json"))
    blocks = Reader(table.train, ReadOptions()).map(lambda rows: BlockReader(rows, schema).values())
    encoder = Encoder.of(schema, Needs(flat_text=True, flat_categories=True))
    points = encoder.arrays(Values.joined(list(blocks)))["numeric"]
    theirs = KMeans(8, n_init=10, random_state=0).fit(points).inertia_
    return tabkiln.load(job).evaluate(table.train)["inertia"], theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    known = tables(parser.parse_args().data)
    print_heading(["Table", "Model", "Test metric", "tabkiln", "scikit-learn"])
    with tempfile.TemporaryDirectory() as scratch:
        for key, name, metric in RUNS:
            table, job = known[key], Path(scratch, key + name)
            scores, _ = train(table, job, "--name", name, "--test_csv_path", table.test)
            ours, theirs = scores["test"][metric], peer_score(table, name, metric)
            print_row(key, name, metric, f"{ours:.4g}", f"{theirs:.4g}")
        for key in ("adult", "letter"):
            ours, theirs = inertias(known[key], Path(scratch, key))
            print_row(key, "kmeanscluster", "training inertia", f"{ours:,.0f}", f"{theirs:,.0f}")


if __name__ == "__main__":
    main()
