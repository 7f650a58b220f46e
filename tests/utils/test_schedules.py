import numpy as np
import pytest

from utils.schedules import Schedule


@pytest.mark.parametrize(
    ("schedule", "steps", "factors"),
    [
        (Schedule("constant", 10), [0, 10, 99], [1, 1, 1]),
        (Schedule("exponential", 10), [0, 2500, 5000], [1, 0.9, 0.81]),
        (Schedule("linear", 100), [0, 25, 100, 200], [1, 0.75, 0, 0]),
        (Schedule("cosine", 90), [0, 30, 45, 90], [1, 0.75, 0.5, 0]),
        (Schedule("linear", 30, warmup_steps=10), [0, 5, 10, 20], [0, 0.5, 1, 0.5]),
        (Schedule("cosine", 10, warmup_steps=10), [5, 10], [0.5, 1]),
    ],
)
def test_factors(schedule, steps, factors):
    assert schedule.factors(np.array(steps)) == pytest.approx(factors)
