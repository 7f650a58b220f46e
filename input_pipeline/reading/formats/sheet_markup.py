"""What a sheet's XML says of its cells, beyond the values that calamine gives.

Only `.xlsx` and `.ods` files are XML. The binary formats have an empty `Markup`.
"""

import posixpath
import re
import zipfile
from collections import defaultdict
from dataclasses import dataclass, field
from typing import IO
from xml.etree import ElementTree

Place = tuple[int, int]  # A cell's row and column, from 0.

_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
_LITERAL_TEXT = r'"[^"]*"|[\\_*].|\[[^\]]*\]'  # In a number format.
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_TRUE = ("1", "true")
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:%s:1.0}"
_TABLE, _OFFICE = _ODS % "table", _ODS % "office"


@dataclass
class Markup:
    """The cells that show a percentage, or so many `digits` with leading zeros.

    `uncalculated` has the text of each formula that has no result. `merges` are pairs of corners.
    """

    percents: set[Place] = field(default_factory=set)
    digits: dict[Place, int] = field(default_factory=dict)
    uncalculated: dict[Place, str] = field(default_factory=dict)
    merges: list[tuple[Place, Place]] = field(default_factory=list)
    counts_from_1904: bool = False


def markup_of(file: IO[bytes], sheet: str) -> Markup:
    if not zipfile.is_zipfile(file):
        return Markup()
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" in archive.namelist():
            return _of_xlsx(archive, sheet)
        return _of_ods(archive, sheet) if "content.xml" in archive.namelist() else Markup()


def cell_name(place: Place) -> str:
    """A cell as a spreadsheet program names it, such as `C2`."""
    letters, number = "", place[1] + 1
    while number:
        number, letter = divmod(number - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{place[0] + 1}"


def _of_xlsx(archive: zipfile.ZipFile, sheet: str) -> Markup:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    settings = {key: value for element in book for key, value in element.items()}
    markup = Markup(counts_from_1904=settings.get("date1904") in _TRUE)
    formats, content = _number_formats(archive), archive.read(_sheet_path(archive, book, sheet))
    if not formats and not _FORMULA.search(content):
        return markup
    results = defaultdict[int, dict[Place, tuple[str, str]]](dict)  # Those of each column.
    row = -1
    with archive.open(_sheet_path(archive, book, sheet)) as stream:
        for _, element in ElementTree.iterparse(stream):
            if not element.tag.endswith("}row"):
                continue
            namespace = element.tag.removesuffix("row")
            row, column = int(element.get("r", row + 2)) - 1, -1
            for cell in element:
                column = _column_of(cell.attrib["r"]) if "r" in cell.attrib else column + 1
                if (code := formats.get(cell.get("s", "0"), "")) == "%":
                    markup.percents.add((row, column))
                elif code:
                    markup.digits[row, column] = len(code)
                if (formula := cell.findtext(f"{namespace}f")) is None:
                    continue
                value = cell.findtext(f"{namespace}v")
                kind = cell.get("t")
                if not value and kind != "inlineStr" and (value is None or kind != "str"):
                    markup.uncalculated[row, column] = formula
                else:
                    results[column][row, column] = formula, value or ""
            element.clear()
    # Programs that cannot calculate store 0 for each formula, and ask the next reader to do it.
    if settings.get("fullCalcOnLoad") in _TRUE:
        for cells in results.values():
            if all(value == "0" for _, value in cells.values()):
                markup.uncalculated |= {place: formula for place, (formula, _) in cells.items()}
    return markup


def _sheet_path(archive: zipfile.ZipFile, book: ElementTree.Element, sheet: str) -> str:
    entry = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet)
    key = next(value for name, value in entry.items() if name.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _number_formats(archive: zipfile.ZipFile) -> dict[str, str]:
    """The styles that matter, by their numbers: `%` for a percentage, or zeros such as `00000`."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = _BUILT_IN_FORMATS | {
        each.get("numFmtId", ""): each.get("formatCode", "")
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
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
    number = 0
    for letter in name.rstrip("0123456789"):
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1


def _of_ods(archive: zipfile.ZipFile, sheet: str) -> Markup:
    markup, row, is_chosen = Markup(), 0, False
    with archive.open("content.xml") as stream:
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
    return int(element.get(f"{_TABLE}number-{what}", 1))
