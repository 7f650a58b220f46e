"""Files as people save them read like their clean twins, or are refused with the cause."""

import bz2
import csv
import gzip
import io
import lzma
import random
import zipfile

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pytest

from input_pipeline.options import ReadOptions
from input_pipeline.reading import decoding
from input_pipeline.reading.csv import file as csv_file
from input_pipeline.reading.csv import records
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.table import Table
from trainer.loading.held_out import overlaps_of
from utils.errors import InputError
from utils.log import collected_notices

CLEAN = "city,size,y\nKöln,1,a\nOslo,2,b\n"
COLUMNS = {"city": ["Köln", "Oslo"], "size": ["1", "2"], "y": ["a", "b"]}


@pytest.fixture
def save(tmp_path):
    def save(content, name="t.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return save


def columns_of(table):
    found = {name: [] for name in table.names}
    for block in table.map(lambda block: block):
        for name, cells in block.columns.items():
            found[name] += cells.by_row().to_pylist()
    return found


def read(data, **options):
    return columns_of(Table(data, ReadOptions(**options)))


def zipped(*names):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in names:
            archive.writestr(name, CLEAN)
    return content.getvalue()


HABITS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces from R": '"city" "size" "y"\n"Köln" 1 "a"\n"Oslo" 2 "b"\n',
    "delimiter hint": "sep=:\n" + CLEAN.replace(",", ":"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16-le unmarked": CLEAN.encode("utf-16-le"),
    "utf-16-be unmarked": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "dos end mark": CLEAN + "\x1a",
    "title": "Sales report\n\n" + CLEAN,
    "padded title": "Sales report,,\n,,\n" + CLEAN,
    "title with a comma": "Sales, by city\n" + CLEAN,
    "labelled titles": "Report,Sales,\nDate,2021-06-01,\n" + CLEAN,
    "comments": "# one, two, three\n# four\n" + CLEAN,
    "two header rows": ",Sales,\n" + CLEAN,
    "empty rows": "\ncity,size,y\n\nKöln,1,a\n,,\n  \nOslo,2,b\n,,\n\n",
    "padding": "city , size,y\n Köln\u00a0,  1,a \nOslo,\t2,b\n",
    "padded quotes": '"city", "size", "y"\n"Köln" , "1", "a"\n"Oslo", "2", "b" \n',
    "header's trailing delimiter": CLEAN.replace("y\n", "y,\n"),
    "joined": "city,size,y\nKöln,1,a\n\ufeffcity,size,y\nOslo,2,b\n",
    "joined titles": "Sales\ncity,size,y\nKöln,1,a\nSales\ncity,size,y\nOslo,2,b\n",
    "joined padded titles": "Sales,,\ncity,size,y\nKöln,1,a\nSales,,\ncity,size,y\nOslo,2,b\n",
    "joined hints": "sep=,\ncity,size,y\nKöln,1,a\nsep=,\ncity,size,y\nOslo,2,b\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped("t.csv", "__MACOSX/._t.csv"),
    "parquet": pd.read_csv(io.StringIO(CLEAN)).to_parquet(),
}


@pytest.mark.parametrize("habit", HABITS)
def test_a_file_reads_like_its_clean_twin(save, habit):
    assert read(save(HABITS[habit])) == COLUMNS


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (",a,b\n0,x,1\n1,y,2\n", ["Unnamed: 0", "a", "b"]),
        ('"a","b"\n"Fiat",1,2\n"Saab",3,4\n', ["Unnamed: 0", "a", "b"]),
        ("a,b\n1,x,5\n2,x,6\n", ["Unnamed: 0", "a", "b"]),
        ("a,b\n1,2,\n3,4,\n", ["a", "b", "Unnamed: 2"]),
        ("a,,,\n1,2,3,\n4,5,6,\n", ["a", "Unnamed: 1", "Unnamed: 2", "Unnamed: 3"]),
        ("a,a,a.1\n1,2,3\n", ["a", "a.2", "a.1"]),
        ("a:b,[c],Age,age,größe\n1,2,3,4,5\n", ["a:b", "[c]", "Age", "age", "größe"]),
        ('"a\nb",c\n1,2\n', ["a\nb", "c"]),
        ("Output\nland,2019,2020\nPeru,1,2\nChad,3,4\n", ["land", "2019", "2020"]),
        ("land,2019,2020\nPeru,n/a,n/a\nChad,3,4\n", ["land", "2019", "2020"]),
        ("size,y\ncm,label\n1,a\n2,b\n", ["size", "y"]),
        ("# of items,y\n1,a\n2,b\n", ["# of items", "y"]),
        ("size, cm;y\n1,5;a\n2,5;b\n", ["size, cm", "y"]),
        ("tags,y\na|b|c,1\na|b|d,0\n", ["tags", "y"]),
    ],
)
def test_names(save, content, names):
    assert list(read(save(content))) == names


@pytest.mark.parametrize(
    ("written", "cell"),
    [
        ('"a,b"', "a,b"),
        ('"say ""hi"""', 'say "hi"'),
        ('12" pipe', '12" pipe'),
        ('"Big" deal', "Big deal"),
        ('"one\r\n2,3\r\nfour"', "one\n2,3\nfour"),
    ],
)
def test_quotes_wherever_a_block_ends(save, written, cell):
    path = save("n,item\n" + f"1,{written}\n" * 30)
    assert read(path, block_size=64)["item"] == [cell] * 30


def test_a_lone_column_may_hold_its_own_name(save):
    assert read(save("y\ny\nn\n")) == {"y": ["y", "n"]}


def test_windows_1252_is_noticed_late_in_a_file(save):
    table = Table(save(b"a,b\n" + b"x,1\n" * 100_000 + b"\xe9,2\n"), ReadOptions())
    assert columns_of(table)["a"][-1] == "é"
    assert "read as Windows-1252" in table.notices()[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "t.csv is empty"),
        ("\n,,\n", "t.csv is empty"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: 3 cells, but there are 2 .* --on_bad_rows skip"),
        ('a,b\n"x\ny",2\n\n3\n6,7\n', "line 5: 1 cell, .* needs its empty cell"),
        ("a,b\n1.5,2,3,4\n4,5,6,7\n", "line 2: 4 cells"),
        ("a\n1,5\n2,5\n", "line 2: .* pass a --delimiter"),
        ('a,b\n1,"x\n2,y\n', "line 2: a quote opens"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', "line 2: a quote opens"),
        ('"a,b\n1,2\n', "line 1: a quote opens"),
        ("a,b\n1,2\nb,a\n3,4\n", "line 3: the header again, in another order"),
        ("a,b\n1,é\n".encode() + b"2,\xe9\n", "line 3: not utf-8 text.*--encoding"),
        (b"a,b\n1,2\n3,\0\n", "line 3: a NUL byte"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged or cut short"),
        (HABITS["parquet"][:-9], "damaged or cut short"),
        (zipped("a.csv", "b.csv"), "an archive of 2 files"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "is damaged, cut short or locked"),
        ('[{"a":1,"b":2},\n{"a":3,"b":4}]\n', "is JSON"),
        ('{"a":1,"b":2}\n\n{"a":3,\n"b":4}\n', "line 3: not JSON lines"),
        ("<!DOCTYPE html>\n<html>\n", "is HTML"),
        ("version https://git-lfs.github.com/spec/v1\nsize 1\n", "Git LFS pointer"),
        ("a," * 10_000 + "a\n", "10,001 columns, and at most 10,000"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_refusals(save, content, message):
    with pytest.raises(InputError, match=message):
        read(save(content))


@pytest.mark.parametrize(("start", "line"), [("", 1), ("a,b\n1,", 2), ('a,b\n"1",', 2)])
def test_a_row_has_a_size_limit(save, start, line):
    with pytest.raises(InputError, match=f"line {line}: a row may hold 16,000,000 bytes"):
        read(save(start + "x" * 17_000_000 + "\n"))


def test_an_unclosed_quote_does_not_swallow_the_file():
    def chunks():
        yield b'1,"x\n'
        for _ in range(17):
            yield b"2,y\n" * 250_000
        pytest.fail("read past the limit of a row")

    with pytest.raises(InputError, match="line 1: a quote opens"):
        list(
            records.cut_into_pieces(chunks(), path="t", delimiter=",", size=8_000_000, skip_lines=0)
        )


def test_what_is_left_out_is_counted(save):
    table = Table(save("Title\na,b\n1,2\n3,4,5\n,\n6,7\n"), ReadOptions(on_bad_rows="skip"))
    assert columns_of(table) == {"a": ["1", "6"], "b": ["2", "7"]}
    title, ragged, empty = table.notices()
    assert "took line 2 as the header" in title
    assert "1 row(s) of the wrong length" in ragged and "t.csv, line 4" in ragged
    assert "1 row(s) whose cells are all empty" in empty


def test_flags_override_detection(save):
    path = save("имя:y\nЯн:1\n".encode("cp1251"))
    assert read(path, delimiter=":", encoding="cp1251") == {"имя": ["Ян"], "y": ["1"]}


def test_data_without_a_header(save):
    path, expected = save("31,x\n45,z\n"), {"age": ["31", "45"], "y": ["x", "z"]}
    assert read(path, column_names=save("age\r\ny\r\n", "names.txt")) == expected
    assert columns_of(Table(path, ReadOptions(), Expected(["age", "y"], True))) == expected
    unlabelled = Table(path, ReadOptions(), Expected(["age", "label", "y"], True, ["label"]))
    assert columns_of(unlabelled) == expected
    assert "pass --column_names" in Table(path, ReadOptions()).notices()[0]


def test_a_title_above_data_without_a_header(save):
    options = ReadOptions(column_names=save("a\nb\ny\n", "names.txt"))
    table = Table(save("|Cross validator\n1, 2, x\n3, 4, z\n"), options)
    assert columns_of(table) == {"a": ["1", "3"], "b": ["2", "4"], "y": ["x", "z"]}
    assert "left out the title that ends on line 1" in table.notices()[0]


def test_shards_are_read_under_their_own_headers(save, tmp_path):
    paths = [save("a,b\n1,2\n", "in/1.csv"), save("b;a\n4;3\n".encode("utf-16"), "in/2.csv")]
    save("done", "in/_SUCCESS")
    for data in (paths, " ".join(paths), tmp_path / "in", f"{tmp_path}/in/*.csv"):
        assert read(data) == {"a": ["1", "3"], "b": ["2", "4"]}


def test_absent_files_and_columns_are_named(save):
    first = save("size,b\n1,2\n")
    table = Table([first, save("size,other\n1,2\n", "part2.csv")], ReadOptions())
    with pytest.raises(InputError, match=r"part2\.csv has 'other' and lacks 'b'"):
        table.require_same_columns()
    with pytest.raises(InputError, match=r"no column 'Size' here\. Did you mean 'size'"):
        table.require(["Size"], "here")
    with pytest.raises(InputError, match=r"gone\.csv: no such file"):
        read(f"{first} gone.csv")


def test_a_frame_may_mix_types_of_text():
    frame = pd.DataFrame(
        {"a": pd.Series(["x"], dtype=object), "b": pd.Series(["y"], dtype="string")}
    )
    assert read(frame) == {"a": ["x"], "b": ["y"]}


def test_frames_and_parquet_give_the_cells_of_a_csv_file(save):
    frame = pd.DataFrame(
        {
            "x": [1.5, None],
            "flag": [True, False],
            "kind": pd.Categorical(["a", None]),
            "day": pd.to_datetime(["2021-06-01", None]).date,
        }
    )
    expected = {"x": ["1.5", ""], "flag": ["True", "False"], "kind": ["a", ""]}
    assert read(frame) == read(save(frame.to_parquet())) == expected | {"day": ["2021-06-01", ""]}
    assert read(dd.from_pandas(frame.drop(columns="day"), 2)) == expected


@pytest.mark.parametrize("seed", range(60))
def test_random_dialects_read_back(save, monkeypatch, seed):
    draw = random.Random(seed)
    monkeypatch.setattr(decoding, "_CHUNK", draw.choice([201, 256, 1 << 18]))
    monkeypatch.setattr(csv_file, "_SAMPLE_BYTES", draw.choice([2048, 1 << 18]))
    pieces = ["a", "Zo", "é", "€", "7", " ", ",", ";", "|", "\t", '"', "\n", "'", "\\"]

    def cell():
        return "".join(draw.choices(pieces, k=draw.randrange(6))).strip()

    names = [f"column {index}" for index in range(draw.randint(2, 6))]
    rows = [[str(row), *(cell() for _ in names[1:])] for row in range(draw.randint(5, 60))]
    text = io.StringIO()
    text.write(draw.choice(["", "\n", "Report\n\n"]))
    csv.writer(
        text,
        delimiter=draw.choice(",;|\t"),
        quoting=draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        lineterminator="\n",
    ).writerows([names, *rows])
    content = text.getvalue().replace("\n", draw.choice(["\n", "\r\n", "\r"]))
    saved = content.encode(draw.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]))
    path = save(draw.choice([bytes, gzip.compress])(saved))
    found = read(path, block_size=draw.choice([64, 150, 1000, 8_000_000]))
    assert found == {name: [row[index] for row in rows] for index, name in enumerate(names)}


@pytest.mark.parametrize("test", ["in/test.csv", "./in/t*.csv", "link.csv", "hard.csv", "url"])
def test_held_out_files_are_left_out_however_they_are_named(save, tmp_path, test):
    save("a,b\n1,2\n", "in/learn.csv")
    held_out = save("a,b\n3,4\n", "in/test.csv")
    (tmp_path / "link.csv").symlink_to(held_out)
    (tmp_path / "hard.csv").hardlink_to(held_out)
    paths = [f"file://{held_out}" if test == "url" else test]
    table = Table("in", ReadOptions(), without=paths)
    assert columns_of(table) == {"a": ["1"], "b": ["2"]} and table.files == ["in/learn.csv"]
    with collected_notices() as notices:
        assert overlaps_of("in", None, paths).left_out["train_csv_path"] == ["in/test.csv"]
    assert "left 'in/test.csv' out of the training files" in notices[0]
    with pytest.raises(InputError, match=r"no file but 'in/test\.csv'"):
        Table("in/test.csv", ReadOptions(), without="in")


def test_a_file_that_is_named_twice_is_read_once(save):
    assert read(["in", save(CLEAN, "in/t.csv"), "in/*.csv"]) == COLUMNS
