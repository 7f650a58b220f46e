import pytest

from tests.support import for_target, mixed, saved


@pytest.fixture(scope="module")
def export(fit):
    rows = for_target(mixed(), "churn")
    return fit(rows, target_var="churn", name="linearclassifier", train_steps=5).runnable()


@pytest.fixture
def drift(command, export):
    def notices(rows, name="predict"):
        ran = command(name, export, saved(rows, "rows.csv"), "--block_size", 3000)
        assert ran.status == 0, ran.err
        return [line for line in ran.err.splitlines() if "drift" in line]

    return notices


@pytest.mark.parametrize("name", ["predict", "evaluate"])
@pytest.mark.parametrize(
    ("column", "cell", "words"),
    [
        ("size [cm]", "", "are missing"),
        ("size [cm]", "tall", "are unreadable"),
        ("seen", "soon", "are unreadable"),
        ("colour", "mauve", "are of a category unseen in training"),
        ("colour", "", "are missing"),
        ("note", "", "are missing"),
    ],
)
def test_a_column_far_from_training_is_named(drift, name, column, cell, words):
    rows = for_target(mixed(100, seed=1), "churn").astype({column: object})
    rows.loc[::2, column] = cell
    (notice,) = drift(rows, name)
    assert f"50% of the cells of {column!r} {words}, where training suggests 0%" in notice


def test_rows_like_trainings_and_a_few_odd_ones_get_no_notice(drift):
    rows = for_target(mixed(300, seed=1), "churn")
    assert drift(rows) == []
    assert drift(rows[:2].assign(age=None)) == []
    assert drift(rows.assign(ticket=None)) == []  # The model does not use it.
