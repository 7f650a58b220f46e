"""Every format gives the columns and values that a clean CSV file would."""

import datetime
import gzip
import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import deltalake
import httpx
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter

from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.options import ReadOptions
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.table import Table
from tests.input_pipeline.tables import cells, columns_of, profiled
from tests.support import free_ports, loaded, saved, stored
from trainer.job.options import TrainOptions
from trainer.vertex.staging import Staging
from utils.errors import InputError

ROWS = pd.DataFrame(
    {
        "x": [np.nan, *(np.arange(1, 60) + 0.125)],
        "zip": [f"0{1000 + row % 7}" for row in range(60)],
        "day": pd.date_range("2024-01-01", periods=60, freq="36h"),
        "y": ["no", "yes"] * 30,
    }
)


def workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, [None if pd.isna(cell) else cell for cell in row])
    return path


def written(kind):
    lines = ROWS.to_json(orient="records", lines=True, date_format="iso")
    table = pa.Table.from_pandas(ROWS)
    if kind == "feather":
        ROWS.to_feather("t")
    elif kind == "parquet":
        ROWS.to_parquet("t")
    elif kind == "json lines":
        Path("t").write_bytes(gzip.compress(lines.replace("\n", "\r\n").encode("utf-16")))
    elif kind == "workbook":
        rows = [["Sales"], [], list(ROWS), *ROWS.to_numpy(), [], ["Made by the sales office"]]
        workbook("t", {"About": [["Read this first"]], "Data": rows})
    elif kind == "delta":
        deltalake.write_deltalake("t", table.slice(0, 9), partition_by="y")
        deltalake.write_deltalake("t", table, mode="overwrite", partition_by="y")
    else:
        reader = pa.RecordBatchReader.from_batches(table.schema, table.to_batches(7))
        return {"polars": polars.from_pandas(ROWS), "arrow": table, "stream": reader}[kind]
    return "t"


@pytest.mark.parametrize("block_size", [300, 8_000_000])
@pytest.mark.parametrize(
    "kind", ["feather", "parquet", "json lines", "workbook", "delta", "polars", "arrow", "stream"]
)
def test_a_format_is_read_as_the_same_table(kind, block_size):
    found, wanted = (
        columns_of(written(kind), block_size=block_size),
        columns_of(saved(ROWS, "t.csv")),
    )
    assert list(found) == list(wanted)
    for name, column in wanted.items():
        rounded = {x: pytest.approx(getattr(column, x)) for x in ("mean", "std")}
        assert found[name].model_dump() == column.model_dump() | rounded


def test_typed_numbers_and_times_are_never_spelled():
    table = Table(ROWS, ReadOptions())
    block = table.first_block()
    values = BlockReader(block, profiled(ROWS).schema).values()
    assert values.numbers[1].tolist() == [1.125, pd.Timestamp("2024-01-02 12:00").timestamp()]
    assert not any("texts" in vars(block.columns[name]) for name in ("x", "day"))


def test_arrows_types_have_their_meanings():
    table = pa.table(
        {
            "wait": pa.array([1500, None], pa.duration("ms")),
            "opens": [datetime.time(6, 30), None],
            "price": pa.array([Decimal("1.10"), None], pa.decimal64(5, 2)),
            "small": pa.array([0.1, None], pa.float32()),
            "user": [{"age": 20, "home": {"town": "Oslo"}}, None],
            "vector": [[0.5, -1], [2.0]],
            "tags": [["red", "big"], []],
        }
    )
    assert cells(table) == {
        "wait": ["1.5", ""],
        "opens": ["23400", ""],
        "price": ["1.10", ""],
        "small": ["0.1", ""],
        "user.age": ["20", ""],
        "user.home.town": ["Oslo", ""],
        "vector.0": ["0.5", "2"],
        "vector.1": ["-1", ""],
        "tags": ["red big", ""],
    }
    assert list(cells(table.to_pandas())) == list(cells(table))
    found = columns_of(table)
    assert (found["tags"].kind, found["wait"].unit, found["small"].mean) == ("text", ":", 0.1)


def test_decimals_are_spelled_without_exponents_or_padding():
    amounts = [Decimal(x) for x in ("0", "1", "100", "0.00000005", "-2.5")]
    table = pa.table({"y": pa.array(amounts, pa.decimal128(38, 9))})
    assert cells(table) == {"y": ["0", "1", "100", "0.00000005", "-2.5"]}


def test_a_decimal_target_has_the_classes_0_and_1():
    labels = pa.array([Decimal(row % 2) for row in range(60)], pa.decimal128(38, 9))
    table = pa.table({"x": np.arange(60) % 2 + np.arange(60) / 100, "y": labels})
    assert list(loaded(table).target.classes) == ["0", "1"]


def test_a_named_index_is_a_column_only_where_a_role_names_it():
    frame = ROWS.set_index(["day", "zip"])
    assert profiled(frame).schema.names == ["x", "y"]
    assert profiled(frame, {"time_column": "day"}).schema.named("day").kind == "datetime"


def test_folders_named_by_key_and_value_are_columns():
    for value, key in {"a%2Fb": "a/b", "__HIVE_DEFAULT_PARTITION__": ""}.items():
        Path(folder := f"run=7/region={value}/year=2020").mkdir(parents=True)
        saved(pd.DataFrame({"x": [len(key)]}), f"{folder}/part.csv")
    wanted = {"x": ["0", "3"], "region": ["", "a/b"], "year": ["2020", "2020"]}
    assert cells("run=7") == cells("run=7/*/*/*.csv") == wanted
    assert cells(f"{folder}/part.csv") == {"x": ["0"]}
    assert cells(folder, Expected(["year"])) == {"x": ["0"], "year": ["2020"]}


def test_a_delta_table_is_never_read_as_loose_files_in_silence():
    Path("lake").mkdir()
    Path(written("delta")).rename("lake/sales")
    assert len(cells("lake")["x"]) == 60
    assert "Name lake/sales itself" in profiled("lake/sales/*/*.parquet").notices[0]
    next(Path("lake/sales/_delta_log").glob("*1.json")).write_text("{")
    with pytest.raises(InputError, match="cannot read the Delta table lake/sales"):
        cells("lake")


def test_partitions_and_delta_tables_are_uploaded_as_they_are():
    written("delta")
    ROWS.to_parquet("parts", partition_cols=["y"])
    for path in ("t", "parts"):
        staging = Staging(f"copy of {path}")
        (_, flag) = sorted(
            staging.arguments(TrainOptions(train_csv_path=path, target_var="y"), set())
        )
        with staging.uploaded():
            assert cells(flag.partition("=")[2]) == cells(path)


def test_json_lines_may_lack_keys_and_mix_types():
    lines = [{"a": 1, "user": None}, {"a": "n/a", "at": "2021-01-01T10:00:00+01:00"}]
    Path("1.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    Path("2.jsonl").write_text('{"user": {"id": 5}}\n\n{"user": {"id": "x"}, "a": 0.5}')
    assert cells("*.jsonl") == {
        "a": ["1", "n/a", "", "0.5"],
        "at": ["", "2021-01-01T10:00:00+01:00", "", ""],
        "user.id": ["", "", "5", "x"],
    }


def test_a_number_among_words_keeps_its_value_and_an_odd_entry_spoils_no_other():
    lines = [{"a": 1.125, "b": "3,5", "v": [1, 2], "u": {"x": 1}, "t": ["c", None]}] * 30
    lines.append({"a": "n/a", "b": "1,5", "v": [7, "NaN"], "u": "", "t": ["\ud83d"]})
    Path("t").write_text("".join(json.dumps(line) + "\n" for line in lines))
    found = columns_of("t", columns={"data_type": {"a": "float", "v.1": "float", "u.x": "float"}})
    assert [found[name].mean for name in ("a", "v.1", "u.x")] == [1.125, 2, 1]
    assert cells("t")["t"][-2:] == ["c", "?"]


def test_nested_features_that_a_batch_lacks_are_missing_with_a_notice():
    expected = Expected(["a"], features=["a", "v.0", "v.1", "tags", "late"])
    Path("t").write_text('{"a": 1, "v": [2], "tags": []}\n')
    assert cells("t", expected) == {
        "a": ["1"],
        "v.0": ["2"],
        "v.1": [""],
        "tags": [""],
        "late": [""],
    }
    assert "no value of 'v.1', 'tags', 'late'" in Table("t", ReadOptions(), expected).notices()[0]
    assert "v.1" in cells(frame := pd.DataFrame({"a": [1], "v": [None]}), expected)
    assert "late" not in cells(frame, expected)
    for number, vector in enumerate(([1.0], [2.0, 3.0])):
        pd.DataFrame({"v": [vector]}).to_parquet(f"{number}.parquet")
    assert cells("*.parquet") == {"v.0": ["1", "2"], "v.1": ["", "3"]}


def test_a_workbook_may_have_no_header_or_one_column_with_blanks():
    workbook("t.xlsx", {"Only": [[5], [None], [7]]})
    Path("names").write_text("x")
    assert cells("t.xlsx", Expected(every_row=True), column_names="names") == {"x": ["5", "", "7"]}


def test_a_workbook_with_several_tables_needs_a_sheet_and_names_its_own_rows():
    rows = [["Title"], [], ["a", "b"], *([n, n % 2] for n in range(30)), ["oops", 1]]
    workbook("t.xlsx", {"2023": rows, "2024": [["c", "d"], [1, 2]]})
    with pytest.raises(InputError, match=r"in the sheets '2023', '2024'\. Pass --sheet"):
        cells("t.xlsx")
    with pytest.raises(InputError, match="no sheet '2025'"):
        cells("t.xlsx", sheet=2025)
    assert cells("t.xlsx", sheet=2024) == {"c": ["1"], "d": ["2"]}
    assert "'oops' (t.xlsx, row 34)" in profiled("t.xlsx", sheet="2023").notices[-1]


def test_a_missing_extra_is_named(monkeypatch):
    path = written("delta")
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"pip install 'tabkiln\[delta\]'"):
        cells(path)


@pytest.fixture
def bigquery(monkeypatch):
    """Runs a statement in the emulator that `make test` installs."""
    rest, grpc = free_ports(2)
    script = Path(__file__).with_name("bigquery_emulator.py")
    start = [f"{sys.prefix}/bigquery-emulator/bin/python", script, "start", "--project=kiln"]
    ports = [f"--rest-port={rest}", f"--grpc-port={grpc}", "--log-level=error"]
    monkeypatch.setenv("BIGQUERY_STORAGE_EMULATOR_HOST", f"127.0.0.1:{grpc}")
    address = f"http://127.0.0.1:{rest}/bigquery/v2/projects/kiln"
    retrying = httpx.HTTPTransport(retries=7)
    with (
        subprocess.Popen([*start, *ports]) as emulator,
        httpx.Client(base_url=address, transport=retrying, trust_env=False, timeout=60) as client,
    ):
        try:
            client.post("/datasets", json={"datasetReference": {"datasetId": "shop"}})
            yield lambda query: client.post("/queries", json={"query": query}).raise_for_status()
        finally:
            emulator.kill()


@pytest.mark.slow
def test_a_vertex_job_learns_from_bigquery(bigquery, monkeypatch, command):
    for name, count in {"train": 200, "validation": 50, "test": 30}.items():
        bigquery(f"CREATE TABLE shop.{name}_rows (x FLOAT64, day DATE, y FLOAT64)")
        rows = (
            f"({n / count}, DATE '2024-01-{1 + n % 5:02}', {3 * n / count})" for n in range(count)
        )
        bigquery(f"INSERT INTO shop.{name}_rows VALUES {', '.join(rows)}")
        variable = f"AIP_{name.replace('train', 'training').upper()}_DATA_URI"
        monkeypatch.setenv(variable, f"bq://kiln.shop.{name}_rows")
    monkeypatch.setenv("AIP_DATA_FORMAT", "bigquery")
    ran = command("train", "--target_var=y", "--max_trials=2", "--job-dir=job")
    assert not ran.status, ran.err
    metrics = stored("job/metrics.json")
    assert (metrics["eval"]["rows"], metrics["test"]["rows"]) == (50, 30)
    assert (
        metrics["test"]["rmse"] < 0.05
        and stored("job/schema.json")["columns"][1]["kind"] == "datetime"
    )
    assert len(command("predict", "job", "bq://kiln.shop.test_rows").out.splitlines()) == 31
    assert "cannot read bq://kiln.shop.none" in command("profile", "bq://kiln.shop.none").err
    assert "bq://PROJECT.DATASET.TABLE" in command("profile", "bq://shop").err


@pytest.mark.parametrize(
    ("value", "fault"),
    [("9" * 5000, "a number has too many digits"), ("[" * 100_000, "it is nested too deeply")],
    ids=["digits", "depth"],
)
def test_a_json_line_beyond_the_parsers_limits_is_refused_for_its_own_fault(command, value, fault):
    Path("rows.jsonl").write_text(f'{{"a": 1}}\n{{"a": {value}}}\n')
    assert f"line 2: not JSON lines ({fault})" in command("profile", "rows.jsonl").err
