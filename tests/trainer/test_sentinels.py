"""A run of nines that stands for a gap, from training to both forms of the export."""

import numpy as np
import pandas as pd
import pytest

from trainer.export.opening import open_export
from utils.tensorflow import tf


def readings(rows=300):
    """y is the temperature, but 40 where the sensor failed and -10 where it was not read."""
    random = np.random.default_rng(0)
    temperature, state = random.normal(15, 3, rows).round(2), random.integers(6, size=rows)
    noise = random.normal(0, 0.1, rows)
    return pd.DataFrame(
        {
            "temperature": np.select([state == 0, state == 1], [-9999, np.nan], temperature),
            "y": np.select([state == 0, state == 1], [40, -10], temperature) + noise,
        }
    )


@pytest.mark.in_full("xla")
def test_a_linear_model_tells_a_sentinel_from_a_blank_in_both_exports(fit):
    path = fit(readings(), name="linearregressor").export()
    right = pytest.approx([40, -10, 12, 18], abs=0.5)
    answers = open_export(path).answers({"temperature": np.array([-9999, np.nan, 12, 18])})
    assert answers["predictions"].ravel() == right
    lines = tf.constant(["-9999.0", "NA", "12", "18"])
    answers = tf.saved_model.load(path).signatures["csv"](csv_row=lines)
    assert answers["predictions"].numpy().ravel() == right
