"""What a sheet's XML says of its cells' formats and formulas, which calamine does not give.

Calamine is the library that reads the cells' values. Only `.xlsx` and `.ods` files are XML. The
binary formats have an empty `Markup`.
"""

import datetime
import posixpath
import re
import zipfile
from collections import defaultdict
from dataclasses import dataclass, field
from typing import IO
from xml.etree import ElementTree

from input_pipeline.reading.formats.serial_dates import EPOCH, EPOCH_OF_1904

Place = tuple[int, int]  # A cell's row and column, from 0.

_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}  # The percentages, by their ids in .xlsx files.
# The parts of a number format in which % is no percentage: quoted text, the character after a
# backslash, _ or *, and anything in square brackets.
_LITERAL_TEXT = r'"[^"]*"|[\\_*].|\[[^\]]*\]'
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")  # The opening of a formula's element, <f>.
_TRUE = ("1", "true")
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:%s:1.0}"
_ODS_CONTENT = "content.xml"  # The member of an .ods archive that holds the sheets.
_TABLE, _OFFICE = _ODS % "table", _ODS % "office"


@dataclass
class Markup:
    """The formats and formulas of one sheet that change how its cells are read.

    Attributes:
        percents: The cells that show a percentage.
        digits: The cells that are padded with leading zeros, and to how many digits.
        uncalculated: The text of each formula that has no stored result.
        merges: The top left and bottom right corner of each merged range.
        epoch: The day from which the workbook counts its dates.
    """

    percents: set[Place] = field(default_factory=set)
    digits: dict[Place, int] = field(default_factory=dict)
    uncalculated: dict[Place, str] = field(default_factory=dict)
    merges: list[tuple[Place, Place]] = field(default_factory=list)
    epoch: datetime.datetime = EPOCH


def read_markup(file: IO[bytes], sheet: str) -> Markup:
    """Read the markup of the named sheet in a workbook of any format."""
    if not zipfile.is_zipfile(file):
        return Markup()
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" in archive.namelist():
            return _read_xlsx(archive, sheet)
        return _read_ods(archive, sheet) if _ODS_CONTENT in archive.namelist() else Markup()


def is_ods(file: IO[bytes]) -> bool:
    """Tell whether a workbook is an OpenDocument file."""
    if not zipfile.is_zipfile(file):
        return False
    with zipfile.ZipFile(file) as archive:
        return _ODS_CONTENT in archive.namelist()


def cell_name(place: Place) -> str:
    """Name a cell as a spreadsheet program does, such as `C2`."""
    letters, number = "", place[1] + 1
    while number:
        number, letter = divmod(number - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{place[0] + 1}"


def _read_xlsx(archive: zipfile.ZipFile, sheet: str) -> Markup:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    settings = {key: value for element in book for key, value in element.items()}
    markup = Markup(epoch=EPOCH_OF_1904 if settings.get("date1904") in _TRUE else EPOCH)
    formats = _number_formats(archive)
    path = _sheet_path(archive, book, sheet)
    if not formats and not _FORMULA.search(archive.read(path)):
        return markup
    # For each column, the formula and the stored result of each cell that has both.
    results = defaultdict[int, dict[Place, tuple[str, str]]](dict)
    row = -1
    with archive.open(path) as stream:
        for _, element in ElementTree.iterparse(stream):
            if not element.tag.endswith("}row"):
                continue
            namespace = element.tag.removesuffix("row")
            # Without a reference "r", a row or a cell follows the one before it.
            row = int(element.get("r", row + 2)) - 1
            column = -1
            # A cell has its style's number in "s", its formula in <f> and its stored value in <v>.
            for cell in element:
                column = _column_of(cell.attrib["r"]) if "r" in cell.attrib else column + 1
                code = formats.get(cell.get("s", "0"), "")
                if code == "%":
                    markup.percents.add((row, column))
                elif code:
                    markup.digits[row, column] = len(code)
                if (formula := cell.findtext(f"{namespace}f")) is None:
                    continue
                value = cell.findtext(f"{namespace}v")
                cell_type = cell.get("t")  # A string's result may be empty, or stored inline.
                if value or cell_type == "inlineStr" or (value == "" and cell_type == "str"):
                    results[column][row, column] = formula, value or ""
                else:
                    markup.uncalculated[row, column] = formula
            element.clear()
    # Programs that cannot calculate store 0 for each formula, and ask the next reader to do it.
    if settings.get("fullCalcOnLoad") in _TRUE:
        for cells in results.values():
            if all(value == "0" for _, value in cells.values()):
                markup.uncalculated |= {place: formula for place, (formula, _) in cells.items()}
    return markup


def _sheet_path(archive: zipfile.ZipFile, book: ElementTree.Element, sheet: str) -> str:
    """Return the path of the named sheet's XML within an .xlsx archive."""
    entry = next(entry for entry in book.iterfind(".//{*}sheet") if entry.get("name") == sheet)
    key = next(value for name, value in entry.items() if name.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _number_formats(archive: zipfile.ZipFile) -> dict[str, str]:
    """Map a style's number to `%` for a percentage, or to its padding zeros, such as `00000`."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = _BUILT_IN_FORMATS | {
        entry.get("numFmtId", ""): entry.get("formatCode", "")
        for entry in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    formats = {}
    for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
        code = codes.get(style.get("numFmtId", ""), "")
        if "%" in re.sub(_LITERAL_TEXT, "", code):
            formats[str(number)] = "%"
        elif re.fullmatch("00+", code):
            formats[str(number)] = code
    return formats


def _column_of(name: str) -> int:
    """Return the column of a cell's name, from 0: that of `C7` is 2."""
    number = 0
    for letter in name.rstrip("0123456789"):
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1


def _read_ods(archive: zipfile.ZipFile, sheet: str) -> Markup:
    markup, row, is_chosen = Markup(), 0, False
    with archive.open(_ODS_CONTENT) as stream:
        for event, element in ElementTree.iterparse(stream, ("start", "end")):
            if event == "start" and element.tag == f"{_TABLE}table":
                is_chosen = element.get(f"{_TABLE}name") == sheet
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                if is_chosen:
                    rows = range(row, row + _count(element, "rows-repeated"))
                    _add_ods_row(markup, element, rows)
                    row = rows.stop
                element.clear()
    return markup


def _add_ods_row(markup: Markup, element: ElementTree.Element, rows: range) -> None:
    """Add the markup of one row element, which stands for all these `rows` if it is repeated."""
    columns = range(0)
    for cell in element:
        columns = range(columns.stop, columns.stop + _count(cell, "columns-repeated"))
        places = ((row, column) for row in rows for column in columns)
        kind, formula = cell.get(f"{_OFFICE}value-type"), cell.get(f"{_TABLE}formula")
        if kind == "percentage":
            markup.percents.update(places)
        elif formula and not kind and not len(cell):
            markup.uncalculated |= dict.fromkeys(places, formula)
        height, width = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
        if height * width > 1:
            corner = rows.start + height - 1, columns.start + width - 1
            markup.merges.append(((rows.start, columns.start), corner))


def _count(element: ElementTree.Element, what: str) -> int:
    """Return how often an .ods row or cell is repeated, or how far it spans. The default is 1."""
    return int(element.get(f"{_TABLE}number-{what}", 1))
