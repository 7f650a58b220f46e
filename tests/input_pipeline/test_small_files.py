"""Small files are read together, and yet each as it would be alone."""

import random
from pathlib import Path

import pandas as pd
import pytest

from input_pipeline.options import ColumnOptions, ReadOptions
from input_pipeline.profile.profiler import profile
from input_pipeline.reading.block import Conventions
from input_pipeline.reading.table import Table
from tests.support import mixed
from utils.errors import InputError

CELLS = {
    "amount": ["7", "1,234", "1.234", "1,5", "1.5", "", "NA"],
    "day": ["01/02/2021", "25/02/2021", "02/25/2021", ""],
    "note": ["a", "b\nc", " d "],
}


def written(*contents):
    paths = [f"part{index}.csv" for index in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        Path(path).write_text(content)
    return paths


def save(frame, path):
    if path.endswith(".parquet"):
        frame.to_parquet(path)
    else:
        frame.to_csv(path, index=False)
    return path


def rows_of(block):
    cells = {name: own.by_row().to_pylist() for name, own in block.columns.items()}
    return [
        (block.place(row), block.conventions, {name: cells[name][row] for name in cells})
        for row in range(block.rows)
    ]


def profiled(paths, columns=None, **flags):
    reading = ReadOptions(**flags)
    return profile(Table(paths, reading), reading, ColumnOptions(**columns or {}))


@pytest.mark.parametrize("seed", range(4))
def test_every_row_keeps_its_cells_its_place_and_the_conventions_of_its_file(seed, monkeypatch):
    draw, paths = random.Random(seed), []
    for index in range(25):
        rows, names = draw.choice([0, 1, 2, 3, 200]), draw.sample(list(CELLS), draw.choice([2, 3]))
        cells = {name: draw.choices(draw.sample(CELLS[name], 2), k=rows) for name in names}
        frame = pd.DataFrame(cells, dtype="string").assign(half=0.5)
        paths.append(save(frame, f"{index}.{draw.choice(['csv', 'parquet'])}"))

    def read(data):
        table = Table(data, ReadOptions(block_size=[2000, 1_000_000][seed % 2]))
        return [row for rows in table.map(rows_of) for row in rows]

    together = read(paths)
    monkeypatch.setattr("input_pipeline.reading.bundles._BYTES_PER_COLUMN", 10**9)
    assert together == [row for path in paths for row in read(path)]
    assert len({conventions for _, conventions, _ in together}) > 2


def test_only_neighbours_that_agree_share_a_block():
    paths = written("x;y\n1,5;a\n", "y;x\nb;2,5\n", "x;y\n1.5;c\n", "x;y\n1,234;d\n")
    found = Table(paths, ReadOptions()).map(lambda block: (block.rows, block.conventions))
    assert list(found) == [(2, Conventions(",")), (1, Conventions(".")), (1, Conventions())]


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_many_files_are_one_block_with_the_schema_of_one_file(ending):
    frame = mixed(600)
    paths = [save(frame[at : at + 10], f"{at}.{ending}") for at in range(0, 600, 10)]
    assert list(Table(paths, ReadOptions()).map(lambda block: block.rows)) == [600]
    assert profiled(paths).schema == profiled(save(frame, f"whole.{ending}")).schema


def test_a_bundle_stays_within_the_block_size():
    paths = written(*["x\n" + "1234\n" * 100] * 40)
    rows = list(Table(paths, ReadOptions(block_size=2000)).map(lambda block: block.rows))
    assert (sum(rows), max(rows)) == (4000, 300)


def test_faults_name_their_own_file_and_line():
    paths = written("x,y\n1,a\n", "x,y\n\n2,b\n3\n,\n", "x,y\n4,c\n5\n")
    with pytest.raises(InputError, match=r"^part1\.csv, line 4: 1 cell"):
        profiled(paths)
    assert profiled(paths, on_bad_rows="skip").notices[:2] == [
        "left out 2 row(s) of the wrong length, the first at part1.csv, line 4.",
        "left out 1 row(s) whose cells are all empty.",
    ]


@pytest.mark.parametrize("totals", [(0,), (0, 1, 2)])
def test_a_row_of_totals_is_noticed_at_the_end_of_any_file(totals):
    rows = "x,part\nnorth,test\nnorth,train\nsouth,train\n"
    paths = written(*(rows + "Total,train\n" * (index in totals) for index in range(3)))
    for columns in ({}, {"split_column": "part"}):
        assert "part0.csv: the row 'Total' does not hold" in "".join(
            profiled(paths, columns).notices
        )
