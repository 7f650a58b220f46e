"""A Delta table gives its live rows, in the order in which they were appended."""

import json
import struct
from base64 import b85encode
from pathlib import Path

import deltalake
import pyarrow as pa
import pytest

from tests.input_pipeline.tables import cells
from utils.errors import InputError

ALLOWS_VECTORS = {"delta.enableDeletionVectors": "true"}
DAYS = [str(day) for day in range(8) for _ in range(3)]


def append_days(**settings):
    for day in range(8):
        rows = pa.table({"day": [day] * 3, "x": [0, 1, 2], "key": [f"k {9 - day}"] * 3})
        deltalake.write_deltalake("t", rows, mode="append", **settings)
    return deltalake.DeltaTable("t")


def mark_first_files_row_deleted(row):
    """Commit an inline deletion vector, as Databricks would and `deltalake` cannot."""
    log = Path("t/_delta_log")
    actions = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
    added = next(action["add"] for action in actions if "add" in action)
    # A magic number, one 32-bit Roaring bitmap, and in it one container of one value.
    bitmap = struct.pack("<IQI IIHHIH", 1681511377, 1, 0, 12346, 1, 0, 0, 16, row)
    to_z85 = bytes.maketrans(
        b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~",
        b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#",
    )
    vector = {
        "storageType": "i",
        "pathOrInlineDv": b85encode(bitmap, pad=True).translate(to_z85).decode(),
        "sizeInBytes": len(bitmap),
        "cardinality": 1,
    }
    remove = {"remove": {"path": added["path"], "dataChange": True, "deletionTimestamp": 1}}
    commit = [remove, {"add": added | {"deletionVector": vector}}]
    (log / f"{8:020}.json").write_text("\n".join(map(json.dumps, commit)))


@pytest.mark.parametrize(
    "settings", [{}, {"partition_by": "key"}, {"configuration": ALLOWS_VECTORS}]
)
def test_rows_come_in_the_order_of_their_appends(settings):
    table = append_days(**settings)
    assert cells("t")["day"] == DAYS
    table.delete("day = 2 and x = 1")
    assert cells("t")["day"] == DAYS[:6] + DAYS[7:]


def test_the_order_outlasts_the_early_commits():
    append_days().create_checkpoint()
    for version in range(7):
        Path(f"t/_delta_log/{version:020}.json").unlink()
    assert cells("t")["day"] == DAYS


@pytest.mark.parametrize("partition_by", [None, "key"])
def test_rows_in_a_deletion_vector_are_left_out(partition_by):
    append_days(configuration=ALLOWS_VECTORS, partition_by=partition_by)
    mark_first_files_row_deleted(1)
    read = cells("t")
    assert (read["day"], read["x"][:3], read["key"][0]) == (DAYS[1:], ["0", "2", "0"], "k 9")
    with pytest.raises(InputError, match="holds deleted rows"):
        cells("t/*/*.parquet" if partition_by else "t/*.parquet")


def test_files_that_the_table_has_replaced_are_left_out_of_a_glob():
    append_days().delete("day = 2 and x = 1")
    assert cells("t/*.parquet") == cells("t")
