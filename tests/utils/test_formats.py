import numpy as np
import pytest

from utils.errors import InputError
from utils.formats import Damaged, read_arrays, read_stamped, write_arrays, write_stamped


def test_a_stamped_file_reads_back(tmp_path):
    path = tmp_path / "a.json"
    write_stamped(str(path), {"größe": 1})
    assert '"format_version": 3' in path.read_text("utf-8")
    assert read_stamped(str(path)) == {"größe": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format_version": 99}', "a.json has format_version 99.*Upgrade"),
        ("[]", "a.json was not written by tabkiln"),
        ("{\n,", "a.json, line 2: not valid JSON"),
    ],
)
def test_refusals(tmp_path, content, message):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(InputError, match=message):
        read_stamped(str(tmp_path / "a.json"))


def test_arrays_read_back_unless_cut_short(tmp_path):
    path = tmp_path / "a.npz"
    write_arrays(str(path), {"step": 3}, {"weights": np.arange(3)})
    facts, arrays = read_arrays(str(path))
    assert (facts, list(arrays), arrays["weights"].tolist()) == (
        {"step": 3},
        ["weights"],
        [0, 1, 2],
    )
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(Damaged):
        read_arrays(str(path))
