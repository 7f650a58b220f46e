"""Two plain models with the usual preparation, which the search should never clearly lose to."""

import warnings

import lightgbm
import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.tables import Table


def plain_errors(table: Table) -> dict[str, float]:
    """Return the test errors of LightGBM and of an L2-penalised linear model, with their defaults.

    Both take every column that is not a number as a category.
    """
    train, test = (pd.read_csv(path, low_memory=False) for path in (table.train, table.test))
    train_labels, test_labels = train.pop(table.target), test.pop(table.target)
    rows = pd.concat([train, test])
    rows.columns = [f"column_{index}" for index in range(rows.shape[1])]  # As LightGBM allows.
    for name in rows.select_dtypes(exclude="number"):
        rows[name] = rows[name].astype(str).astype("category")
    train, test = rows[: len(train)], rows[len(train) :]

    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    is_regression = table.task == "regression"
    trees = lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier
    linear = Ridge() if is_regression else LogisticRegression(max_iter=300)
    models = {"LightGBM": trees(verbose=-1, n_jobs=1), "linear": make_pipeline(encoder, linear)}
    errors = {}
    for name, model in models.items():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(train, train_labels)
        if is_regression:
            errors[name] = root_mean_squared_error(test_labels, model.predict(test))
        else:
            probabilities = np.clip(model.predict_proba(test), 1e-12, 1)
            errors[name] = log_loss(test_labels, probabilities, labels=model.classes_)
    return errors
