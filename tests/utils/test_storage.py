"""Local storage, where nothing half-written is ever visible."""

import errno
import os

import pytest

from utils import storage
from utils.errors import InputError


def test_a_file_appears_only_when_whole(tmp_path):
    path = tmp_path / "new" / "a.txt"
    with storage.writing(str(path)) as file:
        file.write(b"whole")
        assert not path.exists()
    with pytest.raises(OSError, match="full"), storage.writing(str(path)) as file:
        file.write(b"half")
        raise OSError("full")
    assert path.read_bytes() == b"whole"
    assert storage.children(str(path.parent)) == ["a.txt"]


def test_a_folder_appears_only_when_published(tmp_path):
    with storage.staging_folder(str(tmp_path)) as abandoned:
        (abandoned / "model").write_text("half")
    with storage.staging_folder(str(tmp_path)) as staged:
        (staged / "model").write_text("whole")
        storage.publish_folder(staged, str(tmp_path / "1"), marker="model")
    assert storage.children(str(tmp_path)) == ["1"]
    assert (tmp_path / "1" / "model").read_text() == "whole"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_text_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "a.txt").write_text("größe", encoding)
    assert storage.read_text(str(tmp_path / "a.txt")) == "größe"


@pytest.mark.parametrize("text", ["", "t,u\n20°C,µg\n", "£5", "CAFÉ’s café"])
def test_short_windows_1252_is_not_taken_for_another_encoding(tmp_path, text):
    (tmp_path / "a.txt").write_text(text, "cp1252")
    assert storage.read_text(str(tmp_path / "a.txt")) == text


def test_what_is_absent_is_empty_and_can_be_removed(tmp_path):
    absent = str(tmp_path / "absent")
    storage.remove(absent)
    assert not storage.exists(absent)
    assert storage.children(absent) == []


@pytest.mark.parametrize(
    ("action", "name", "message"),
    [
        (storage.read_text, "absent", "absent: no such file"),
        (storage.read_text, "", "cannot read"),
        (storage.make_folder, "file/inner", "cannot create the folder"),
        (lambda path: storage.write_json(path, {}), "", "is a folder"),
    ],
)
def test_refusals(tmp_path, action, name, message):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=message):
        action(str(tmp_path / name))


@pytest.mark.parametrize("call", ["stat", "scandir"])
def test_a_mounted_buckets_failure_is_no_empty_folder(tmp_path, monkeypatch, call):
    (tmp_path / "data" / "inner").mkdir(parents=True)
    usual = getattr(os, call)

    def failing(path, **keywords):
        if str(path).endswith("inner"):
            raise OSError(errno.EIO, "Input/output error", str(path))
        return usual(path, **keywords)

    monkeypatch.setattr(os, call, failing)
    with pytest.raises(OSError, match="Input/output"):
        storage.children("data/inner") if call == "stat" else storage.files_under("data")
