import bz2
import gzip
import io
import json
import lzma
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from input_pipeline.preparing.long_tail import quotas
from tests.support import saved
from utils import storage

LINES = [
    "Report of the year\r\n",
    "name; amount ;y\r\n",
    '"two\r\nlines"; 1,50 ;a\r\n',
    "café;007;b\r\n",
    "\r\n",
    '"x;""y""";=1+1;"a"\r\n',
    "z;2;\r\n",
    "last;3; a",
]


@pytest.fixture
def prepare(command):
    def run(*flags, output="out"):
        ran = command("prepare", *flags, "--target_var=y", "--output", output, "--json")
        assert ran.status == 0, ran.err
        return json.loads(ran.out) | {"err": ran.err}

    return run


def test_quotas():
    ten = {str(label): 5000 for label in range(10)}
    falling = [5000, 2997, 1796, 1077, 645, 387, 232, 139, 83, 50]
    assert quotas(ten, "exp", 0.01) == dict(zip(ten, falling, strict=True))
    assert list(quotas(ten, "step", 0.01).values()) == [5000] * 5 + [50] * 5
    assert quotas({"a": 3, "b": 100, "c": 2}, "exp", 0.001) == {"b": 100, "a": 3, "c": 1}
    assert quotas({"10": 100, "9": 100, "x": 5}, "step", 0.29) == {"9": 100, "10": 29, "x": 5}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("block_size", [64, 10_000])
def test_kept_rows_stay_byte_for_byte(prepare, encoding, block_size):
    Path("rows.csv").write_bytes("".join(LINES).encode(encoding))
    report = prepare("rows.csv", "--keep_labels", "a", "c", "--block_size", block_size)
    expected = "".join(LINES[i] for i in (0, 1, 2, 5, 7))
    assert Path("out/rows.csv").read_bytes() == expected.encode(encoding)
    assert report["by_shard"] == {"rows.csv": {"kept": 3, "total": 5}}
    assert report["by_class"]["b"] == {"kept": 0, "total": 1}
    assert "--keep_labels 'c' matches no row" in report["err"]


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("rows.csv", content)
    return file.getvalue()


def test_every_shard_gets_one_of_its_own_format(prepare):
    content, rows = b"x,y\n1,1\n2,2\n3,1.0\n", pd.DataFrame({"x": [1.5, None, 3], "y": [1, 2, 2]})
    packers = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zip": zipped}
    packers["zst"] = lambda text: pa.compress(text, "zstd", asbytes=True)
    for folder in ("data/a", "data/b"):
        os.makedirs(folder)
    for ending, pack in packers.items():
        Path(f"data/a/rows.csv.{ending}").write_bytes(pack(content))
    for name, text in {
        "a/rows.csv": b"y,x\n1,5\n",
        "b/rows.csv": b"x,y\n",
        "b/none.csv": b"",
    }.items():
        Path("data", name).write_bytes(text)
    rows.to_parquet("data/b/rows.parquet")

    report = prepare("data", "--drop_labels", "1")
    assert (report["kept"], report["total"], len(report["by_shard"])) == (7, 19, 9)
    for ending in packers:
        path = f"out/a/rows.csv.{ending}"
        file = pa.input_stream(path) if ending == "zst" else path
        assert pd.read_csv(file).to_numpy().tolist() == [[2, 2]]
    assert [Path("out", x).read_text() for x in ("a/rows.csv", "b/none.csv")] == ["y,x\n", ""]
    assert pd.read_parquet("out/b/rows.parquet").equals(rows[1:].reset_index(drop=True))


def test_a_long_tail_is_chosen_by_the_seed_alone(prepare):
    rows = pd.DataFrame({"row": range(1200), "y": np.tile(list("abc"), 400)})
    os.mkdir("halves")
    saved(rows[:500], "halves/1.csv"), saved(rows[500:], "halves/2.csv"), saved(rows, "all.csv")
    tail = ["--long_tail=exp", "--imbalance_ratio=0.01"]

    def kept(output, *flags):
        prepare(*flags, *tail, output=output)
        return pd.concat(map(pd.read_csv, sorted(Path(output).iterdir())), ignore_index=True)

    first = kept("one", "all.csv")
    assert first.y.value_counts().to_dict() == {"a": 400, "b": 40, "c": 4}
    assert first.row.is_monotonic_increasing and first.row[first.y == "b"].max() > 600
    assert first.equals(kept("two", "halves", "--block_size=100"))
    assert not first.equals(kept("three", "all.csv", "--seed=1"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--output=data"], "holds the input"),
        (["--output=."], "holds the input"),
        (["--output=used"], "not an empty folder"),
        (["--output=used/file"], "not an empty folder"),
        (["--output=out", "--target_var=z"], "has no column 'z'"),
        (["--output=out", "--long_tail=exp"], "together"),
        (["--output=out", "--long_tail=exp", "--imbalance_ratio=100"], "--imbalance_ratio cannot"),
        (["--output=out"], "2.csv, line 3"),
    ],
)
def test_a_fault_publishes_nothing(command, flags, message):
    for name, text in {
        "data/1.csv": "x,y\n1,a\n",
        "data/2.csv": "x,y\n1,a\n2\n",
        "used/file": "",
    }.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    ran = command("prepare", "data", "--target_var=y", *flags)
    assert (ran.status, sorted(os.listdir())) == (2, ["data", "used"])
    assert message in ran.err


def test_in_a_bucket_a_marker_comes_last(bucket, command):
    with storage.writing(f"{bucket}/data/1.csv") as file:
        file.write(b"x,y\n1,a\n2,b\n")
    flags = ["--target_var=y", "--keep_labels=b", f"--output={bucket}/out"]
    assert "kept 1 of 2 rows" in command("prepare", f"{bucket}/data", *flags).out
    assert storage.children(f"{bucket}/out") == ["1.csv", "_SUCCESS"]
    assert storage.read_text(f"{bucket}/out/1.csv") == "x,y\n2,b\n"


def test_lookalike_labels_are_one_class(prepare):
    pd.DataFrame({"x": range(9), "y": ["cat", "cat", "Cat"] * 2 + ["dog"] * 3}).to_csv("rows.csv")
    report = prepare("rows.csv", "--drop_labels", "CAT")
    assert report["by_shard"]["rows.csv"]["kept"] == 3
    report = prepare("rows.csv", "--long_tail=exp", "--imbalance_ratio=0.34", output="tail")
    assert report["by_class"] == {"cat": {"kept": 6, "total": 6}, "dog": {"kept": 2, "total": 3}}
