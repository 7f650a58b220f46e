"""Decoding a `text/csv` body into inputs of the export's `json` signature.

The body is either a file with a header, in any dialect, or bare lines whose cells are in the order
of the training file. A name is *near* a column if the two differ only in case and separators. An
*instance* is what the model makes one prediction for: one row, or several consecutive ones.
"""

import codecs
import io
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa

from input_pipeline.decoding.new_file_reader import NewFileReader
from input_pipeline.decoding.unreadable import refuse_unreadable
from input_pipeline.framings.base import framing_of
from input_pipeline.options import ReadOptions
from input_pipeline.reading.block import Block, Cells, Conventions
from input_pipeline.reading.csv.file import CsvFile
from input_pipeline.reading.csv.quotes import has_closed_quotes
from input_pipeline.reading.csv.records import parse_records
from input_pipeline.reading.decoding import TextStream, compression_of
from input_pipeline.reading.expected import Expected
from input_pipeline.requests.reader import request_of
from trainer.serving.keys import KeyMatcher
from trainer.serving.requests import DecodedRequest, RequestDecoder, check_instance_count
from utils import storage
from utils.arrays import Arrays, joined_arrays
from utils.errors import InputError

_BLOCK_BYTES = 500_000  # So much is parsed at a time, and searched for the names of a header.


def from_csv(
    decoder: RequestDecoder, body: bytes, charset: str | None, signature: str, max_instances: int
) -> DecodedRequest:
    """Decode a CSV body of at most `max_instances` rows.

    Without a header, the `signature` says which cells a line has: with "csv_labelled", the target's
    cell is among them.
    """
    options = reading_options(body, charset)
    with as_file(body) as path:
        text = b"".join(TextStream(path, options.encoding)).decode()
        if decoder.spellings.occur_in(text[:_BLOCK_BYTES]):
            expected = replace(Expected.from_schema(decoder.schema), every_row=True)
            file = CsvFile(path, options, None, expected)
            if _is_header(file.names, decoder):
                read = partial(_read_with_header, decoder, file, max_instances)
                return DecodedRequest(*decoder.read_with_near_keys(read))
    blocks = _headerless_blocks(decoder, text, signature, max_instances)
    keys = KeyMatcher(decoder.spellings)
    inputs = _read_blocks(decoder, blocks, decoder.schema.delimiter, max_instances, keys)
    return DecodedRequest(inputs, keys)


def reading_options(body: bytes, charset: str | None) -> ReadOptions:
    """Return the file reader's options for a body. Refuse compression, and unknown charsets."""
    if compression_of(io.BytesIO(body)):  # It could unpack to any size.
        raise InputError("the body is compressed. Send plain text, or Content-Encoding: gzip.")
    try:
        encoding = charset and codecs.lookup(charset).name
    except (LookupError, ValueError):
        raise InputError(f"there is no charset {charset!r}. Send UTF-8.") from None
    return ReadOptions.parse({"encoding": encoding})


@contextmanager
def as_file(body: bytes) -> Iterator[str]:
    """Yield the path of an in-memory file that holds the body, for the file readers.

    Their errors are reworded for a client: without that path, and without advice about flags.
    """
    path = f"memory://{uuid.uuid4().hex}"
    filesystem, inner_path = storage.locate(path)
    filesystem.pipe_file(inner_path, body)
    try:
        yield path
    except InputError as error:
        message = str(error).replace(f"{path}, ", "").replace(path, "the body")
        raise type(error)(message.split(" To leave such rows out")[0]) from None
    finally:
        storage.remove(path)


def _is_header(cells: list[str], decoder: RequestDecoder) -> bool:
    """Tell whether a first line is a header.

    It is if half of its cells are exactly the names of inputs, or more than half are near names.
    """
    names = {column.name for column in decoder.schema.inputs}
    if len(cells) == 1:  # One line of text is easily near a name, so only the case may differ.
        spellings = (*names, *decoder.spellings.aliases)
        return cells[0].casefold() in {spelling.casefold() for spelling in spellings}
    width = min(len(names), len(cells))
    if 2 * len(names.intersection(cells)) >= width > 0:
        return True
    near_columns = set(map(decoder.spellings.column, cells)) - {None}
    return 2 * len(near_columns) > width and not names.isdisjoint(near_columns)


def _read_with_header(
    decoder: RequestDecoder, file: CsvFile, max_instances: int, keys: KeyMatcher
) -> Arrays:
    """Read a file with a header, and record near, unknown and absent column names in `keys`."""
    keys.match(dict.fromkeys(file.names))  # Records the names even if the file has no rows.
    blocks = (task() for task in file.tasks(_BLOCK_BYTES))
    renamed = (replace(block, columns=keys.match_to_names(block.columns)) for block in blocks)
    return _read_blocks(decoder, renamed, file.delimiter, max_instances, keys)


def _headerless_blocks(
    decoder: RequestDecoder, text: str, signature: str, max_instances: int
) -> list[Block]:
    """Split bare CSV lines into one block of cells, or none if there are no lines."""
    text = decoder.unescape_quotes(text)
    if not has_closed_quotes(text, decoder.schema.delimiter):
        raise InputError("a quote opens a cell and is never properly closed. Close it.")
    lines = list(islice(parse_records(text, decoder.schema.delimiter), max_instances + 1))
    if not lines:
        return []

    def place(row: int) -> str:
        return f"line {lines[row].first_line}"

    for row, line in enumerate(lines):  # This checks every line's length. The names are alike.
        names = decoder.line_columns(line.cells, signature, place(row))
    by_column = zip(names, zip(*(line.cells for line in lines), strict=True), strict=True)
    columns = {name: Cells.of(pa.array(cells)) for name, cells in by_column}
    return [Block(columns, len(lines), Conventions(), place)]


def _read_blocks(
    decoder: RequestDecoder,
    blocks: Iterable[Block],
    delimiter: str,
    max_instances: int,
    keys: KeyMatcher,
) -> Arrays:
    """Read blocks of cells as inputs, with an instance for each row, as `tabkiln predict` does.

    A block is a run of rows as text columns. Cells that are read as other spellings of known
    categories are recorded in `keys`, for the reply.
    """
    schema = decoder.schema
    requests, rows = [], 0
    for block in blocks:
        rows += block.rows
        check_instance_count(rows, max_instances)
        empty = Cells(pa.array([""]), np.zeros(block.rows, np.int32))  # For absent columns.
        filled = replace(block, columns=dict.fromkeys(schema.names, empty) | block.columns)
        reader = NewFileReader(filled, schema, delimiter)
        requests.append(request_of(reader))
        refuse_unreadable(reader)
        for name, matches in reader.matches.items():
            keys.note_respelled(name, matches)
    batches = framing_of(schema).requests_from_rows(requests, "the body")
    return joined_arrays([decoder.blank_inputs(0), *(batch.inputs for batch in batches)])
