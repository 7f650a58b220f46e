import gzip
from pathlib import Path

import pytest

from input_pipeline.reading.csv.byte_ranges import FileOutOfReach, StampedFile, byte_ranges
from input_pipeline.reading.csv.records import cut_into_pieces
from input_pipeline.reading.decoding import TextStream
from utils import storage

TEXT = "a,b\n" + "".join(f'{row},"é\n{row}"\n' for row in range(9000))


def ranges_of(content):
    Path("rows.csv").write_bytes(content)
    return byte_ranges(StampedFile("rows.csv", storage.stamp("rows.csv")), ",", 2, 5000, 1)


@pytest.mark.parametrize("text", [TEXT, TEXT.rstrip(), TEXT.rstrip().replace("\n", "\r")])
def test_ranges_hold_the_very_pieces_that_would_be_sent(text):
    found = [(each.text(), each.line) for each in ranges_of(text.encode())]
    stream = TextStream("rows.csv", None)
    assert len(found) > 20
    assert found == list(cut_into_pieces(stream, path="", delimiter=",", size=5000, skip_lines=1))


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(TEXT.encode()),
        TEXT.encode("cp1252"),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode(),
        (TEXT + "1,2\r\n").encode(),
        (TEXT + '1,"2\n').encode(),
    ],
    ids=["gzip", "cp1252", "BOM", "CRLF", "one late CRLF", "an open quote"],
)
def test_other_files_have_none(content):
    assert ranges_of(content) == []


def test_a_range_of_a_file_that_changed_is_out_of_reach():
    first = ranges_of(TEXT.encode())[0]
    Path("rows.csv").write_text(TEXT + "1,2\n")
    with pytest.raises(FileOutOfReach, match="changed while"):
        first.text()
