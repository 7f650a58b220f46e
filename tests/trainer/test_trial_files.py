from pathlib import Path

from trainer.fitting.search.trial_files import TrialFiles


def add(folder, *numbers):
    """Returns the numbers of the trials that were there."""
    files = TrialFiles(str(folder))
    found = [trial["number"] for trial, _, _ in files.earlier()]
    files.folds = 2
    for number in numbers:
        files.add({"number": number}, None, None, [])
    return found


def test_files_after_a_damaged_one_never_join_the_search_that_replaces_it(tmp_path):
    add(tmp_path, 1, 2, 3, 4)
    Path(tmp_path, "trial-0002.npz").write_bytes(b"PK torn")
    assert add(tmp_path, 12) == [1]
    assert add(tmp_path, 13) == [1, 12]
    assert add(tmp_path) == [1, 12, 13]
