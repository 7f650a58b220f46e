"""The pretrained model as a value. tests/reference/ holds its outputs to its authors' package."""

from functools import partial

import numpy as np
import pytest

from input_pipeline.ops import ARRAYS
from models.backends.onnx.size import onnx_bytes
from models.model import restored_value
from tests.forecasts.tiny_chronos import (
    LEVELS,
    LONGEST_CONTEXT,
    WITHOUT_TARGET,
    awkward_columns,
    write_tiny_chronos,
)
from tests.models.back_ends import in_onnx, in_tensorflow
from trainer.loading.pretrained.source import load_pretrained
from utils.formats import read_arrays, write_arrays
from utils.frozen import described

CONTEXT, HORIZON = 75, 40  # Neither is a whole number of patches.


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return load_pretrained(write_tiny_chronos(tmp_path_factory.mktemp("tiny")))


def predict(model, ops, target, *covariates):
    """The first covariate is known ahead, and any others are not."""
    known, past_only = covariates[:1], covariates[1:]
    return model.quantiles(
        ops, target, context=CONTEXT, horizon=HORIZON, known=known, past_only=past_only
    )


def assert_close(actual, expected):
    """Each series is judged by its own range, since their sizes differ a millionfold."""
    assert actual.shape == expected.shape and actual.dtype == np.float64
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 0, 1e-4 * np.nan_to_num(np.ptp(theirs)))


@pytest.mark.parametrize("back_end", [in_onnx, in_tensorflow])
@pytest.mark.parametrize("count", [1, 3])
def test_back_ends_agree(model, back_end, count):
    columns = awkward_columns(count, CONTEXT, HORIZON)
    columns[-1, 0] = 0.1  # Its sum is inexact, which must not make it seem to vary.
    expected = predict(model, ARRAYS, *columns)
    assert expected.shape == (8, HORIZON, len(LEVELS))
    assert np.isfinite(np.delete(expected, WITHOUT_TARGET, axis=0)).all()
    assert np.isnan(expected[WITHOUT_TARGET]).all()
    run = back_end(partial(predict, model), *columns)
    many = np.arange(200) % 8  # They take several chunks.
    for rows in (many, slice(2, 3), slice(0)):
        assert_close(run(*columns[:, rows]), expected[rows])


def test_a_series_does_not_depend_on_the_others(model):
    columns = awkward_columns(3, CONTEXT, HORIZON)
    alone = [predict(model, ARRAYS, *columns[:, [series]]) for series in range(8)]
    many = np.arange(200) % 8
    assert_close(predict(model, ARRAYS, *columns[:, many]), np.concatenate(alone)[many])
    assert predict(model, ARRAYS, *columns[:, :0]).shape == (0, HORIZON, len(LEVELS))


def test_only_known_columns_are_read_ahead(model):
    columns = awkward_columns(3, CONTEXT, HORIZON)
    before = predict(model, ARRAYS, *columns)
    columns[[0, 2], :, CONTEXT:] = 99.0
    np.testing.assert_array_equal(predict(model, ARRAYS, *columns), before)
    columns[1, :, CONTEXT:] = 99.0
    assert np.abs(predict(model, ARRAYS, *columns) - before)[0].max() > 1


def test_a_covariate_that_has_never_varied_has_no_effect(model):
    (target,) = awkward_columns(1, CONTEXT, HORIZON)
    expected = predict(model, ARRAYS, target, np.zeros_like(target))
    for level in (0.1, 9.99, 1e12 / 3):
        covariate = np.full_like(target, level)
        covariate[:, -5:] *= 2
        assert_close(predict(model, ARRAYS, target, covariate), expected)


def test_a_constant_series_stays_constant(model):
    assert (predict(model, ARRAYS, np.full((1, CONTEXT), 1e-9)) == 1e-9).all()


def test_steps_before_a_series_or_beyond_the_longest_context_change_nothing(model):
    def from_all_of(target):
        return model.quantiles(ARRAYS, target, context=target.shape[1], horizon=HORIZON)

    (target,) = awkward_columns(1, LONGEST_CONTEXT + 30, 0)
    assert_close(from_all_of(target), from_all_of(target[:, 30:]))
    padded = np.hstack([np.full((8, 70), np.nan), target[:, -20:]])
    assert_close(from_all_of(padded), from_all_of(target[:, -20:]))


def test_a_stored_model_predicts_the_same(model):
    description, arrays = described(model)
    write_arrays("model.npz", description, arrays)
    loaded = restored_value(*read_arrays("model.npz"), {})
    columns = awkward_columns(2, CONTEXT, HORIZON)
    expected = predict(model, ARRAYS, *columns)
    np.testing.assert_array_equal(predict(loaded, ARRAYS, *columns), expected)
    assert onnx_bytes(loaded) == sum(array.nbytes for array in arrays.values())
