from utils.user_code import fingerprints


def test_a_change_shows_in_either_of_two_files_of_one_name(tmp_path):
    files = [tmp_path / folder / "model.py" for folder in ("network", "metric")]
    for file in files:
        file.parent.mkdir()
        file.write_text("size = 1")
    names = [f"{file}:build" for file in files]
    seen = [fingerprints(names)]
    for size, file in enumerate(files, start=2):
        file.write_text(f"size = {size}")
        assert fingerprints(names) not in seen
        seen.append(fingerprints(names))
