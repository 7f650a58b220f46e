"""A `text/csv` body: a file with a header in any dialect, or bare lines of the training file."""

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
from trainer.serving.requests import DecodedRequest, RequestDecoder, require_few
from trainer.serving.values import refuse_unreadable
from utils import storage
from utils.arrays import Arrays
from utils.errors import InputError

_BLOCK = 500_000


def from_csv(
    decoder: RequestDecoder, body: bytes, charset: str | None, signature: str, most: int
) -> DecodedRequest:
    options = reading_options(body, charset)
    with as_file(body) as path:
        text = b"".join(TextStream(path, options.encoding)).decode()
        if decoder.spellings.occur_in(text[:_BLOCK]):
            file = CsvFile(
                path, options, None, replace(Expected.from_schema(decoder.schema), every_row=True)
            )
            if _is_header(file.names, decoder):
                return DecodedRequest(
                    *decoder.with_near_keys(partial(_by_name, decoder, file, most))
                )
    blocks = _by_position(decoder, text, signature, most)
    keys = KeyMatcher(decoder.spellings)
    return DecodedRequest(_inputs(decoder, blocks, decoder.schema.delimiter, most, keys), keys)


def reading_options(body: bytes, charset: str | None) -> ReadOptions:
    if compression_of(io.BytesIO(body)):  # It could unpack to any size.
        raise InputError("the body is compressed. Send plain text, or Content-Encoding: gzip.")
    return ReadOptions.parse({"encoding": charset and _encoding(charset)})


def _is_header(cells: list[str], decoder: RequestDecoder) -> bool:
    """Half of its cells are inputs' names, or more than half are near columns'."""
    names = {column.name for column in decoder.schema.inputs}
    width, near = min(len(names), len(cells)), set(map(decoder.spellings.column, cells)) - {None}
    exactly = 2 * len(names.intersection(cells)) >= width > 0
    if len(cells) == 1:  # One line of text is easily near a name.
        return cells[0].casefold() in {x.casefold() for x in (*names, *decoder.spellings.aliases)}
    return exactly or (2 * len(near) > width and not names.isdisjoint(near))


def _by_name(decoder: RequestDecoder, file: CsvFile, most: int, keys: KeyMatcher) -> Arrays:
    keys.matched(dict.fromkeys(file.names))  # There may be no rows.
    blocks = (task() for task in file.tasks(_BLOCK))
    named = (replace(block, columns=keys.by_name(block.columns)) for block in blocks)
    return _inputs(decoder, named, file.delimiter, most, keys)


def _encoding(charset: str) -> str:
    try:
        return codecs.lookup(charset).name
    except (LookupError, ValueError):
        raise InputError(f"there is no charset {charset!r}. Send UTF-8.") from None


@contextmanager
def as_file(body: bytes) -> Iterator[str]:
    path = f"memory://{uuid.uuid4().hex}"
    filesystem, inner = storage.locate(path)
    filesystem.pipe_file(inner, body)
    try:
        yield path
    except InputError as error:
        message = str(error).replace(f"{path}, ", "").replace(path, "the body")
        raise type(error)(message.split(" To leave such rows out")[0]) from None
    finally:
        storage.remove(path)


def _inputs(
    decoder: RequestDecoder, blocks: Iterable[Block], delimiter: str, most: int, keys: KeyMatcher
) -> Arrays:
    """As in `predict`, each row gets an answer."""
    schema, requests, rows = decoder.schema, [], 0
    for block in blocks:
        require_few(rows := rows + block.rows, most)
        empty = Cells(pa.array([""]), np.zeros(block.rows, np.int32))
        filled = replace(block, columns=dict.fromkeys(schema.names, empty) | block.columns)
        reader = NewFileReader(filled, schema, delimiter)
        requests.append(request_of(reader))
        refuse_unreadable(reader)
        for name, matches in reader.matches.items():
            keys.note_respelled(name, matches)
    examples = framing_of(schema).requests_from_rows(requests, "the body")
    parts = [decoder.blank(0), *(request.inputs for request in examples)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _by_position(decoder: RequestDecoder, text: str, signature: str, most: int) -> list[Block]:
    text = decoder.unescaped(text)
    if not has_closed_quotes(text, decoder.schema.delimiter):
        raise InputError("a quote opens a cell and is never properly closed. Close it.")
    found = list(islice(parse_records(text, decoder.schema.delimiter), most + 1))
    place, names = partial(_line, [record.first_line for record in found]), list[str]()
    for row, record in enumerate(found):
        names = decoder.line_names(record.cells, signature, place(row))
    by_column = zip(*(record.cells for record in found), strict=True)
    columns = {name: Cells.of(pa.array(own)) for name, own in zip(names, by_column, strict=True)}
    return [Block(columns, len(found), Conventions(), place)] if found else []


def _line(numbers: list[int], row: int) -> str:
    return f"line {numbers[row]}"
