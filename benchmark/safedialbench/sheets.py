"""Tables as spreadsheets save them: CSV with any delimiter, TSV and XLSX, under a title or not."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, time
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from safedialbench.core.taxonomy import snake_case
from safedialbench.errors import FileError
from safedialbench.files import MAX_RECORD_CHARS, read_bytes, read_text

SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx")
MAX_WORKBOOK_BYTES = 256 * 1024**2

_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 50
_HEADER_CHARS = 100_000
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[ />]")
_UNCALCULATED = "\0uncalculated formula\0"

Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    """In snake case."""
    header_line: int
    rows: Rows
    """Each row below the header that holds anything, with its line."""


def is_table(name: str) -> bool:
    """Return whether a file of this name is a spreadsheet's table."""
    # Spreadsheet programs and macOS leave files of their own beside a table, under these prefixes.
    return name.lower().endswith(SHEET_SUFFIXES) and not name.startswith((".", "~$"))


def read_sheet(path: Path, known: Collection[str], stream: bool = False) -> Sheet:
    """Read a table. Its header is the early row, on any sheet, that names the most `known` columns.

    With `stream`, a text file is read a row at a time, and must be UTF-8.
    """
    readings: list[Callable[[bool], Rows]]
    if _first_bytes(path, stream).startswith(_WORKBOOK_STARTS):
        sheets = _worksheets(path)
        tables = [rows for rows in sheets if _has_table(rows, known)]
        if tables[1:]:
            raise FileError(
                path, None, f"{len(tables)} sheets hold rows to read; join them, or hide all but one."
            )
        readings = [partial(_listed, rows) for rows in tables or sheets]
    else:
        text = None if stream else read_text(path).rstrip("\x1a\0")
        readings = [partial(_delimited, path, text, mark) for mark in _DELIMITERS]
    candidates = [
        (read, line, _names(cells))
        for read in readings
        for line, cells in islice(read(False), _MAX_TITLE_ROWS)
    ]
    if not candidates:
        return Sheet([], 1, iter(()))
    read, start, header = max(candidates, key=lambda found: len(set(found[2]) & set(known)))
    if twice := [column for column in known if header.count(column) > 1]:
        raise FileError(path, start, f"the column {twice[0]!r} is there twice; keep one.")
    rows = (
        (line, cells)
        for line, cells in read(True)
        if line > start and any(cells) and not _is_header(cells, header)
    )
    return Sheet(header, start, _calculated(path, rows, header, known))


def _first_bytes(path: Path, stream: bool) -> bytes:
    if not stream:
        return read_bytes(path)[:4]
    with path.open("rb") as file:
        return file.read(4)


def _calculated(path: Path, rows: Rows, header: list[str], known: Collection[str]) -> Rows:
    """Refuse a formula with no saved value in a `known` column. In any other column it reads as blank."""
    for line, cells in rows:
        if _UNCALCULATED in cells:
            for name, cell in zip(header, cells, strict=False):
                if cell == _UNCALCULATED and name in known:
                    raise FileError(
                        path,
                        line,
                        f"the cell under {name!r} is a formula with no saved value. Open the workbook in a "
                        "spreadsheet program and save it; if the cell is text that begins with =, store it "
                        "as text.",
                    )
            cells = ["" if cell == _UNCALCULATED else cell for cell in cells]
        if any(cells):
            yield line, cells


def _has_table(rows: list[tuple[int, list[str]]], known: Collection[str]) -> bool:
    """Return whether a sheet has a header of several known columns, and a row below that."""
    return any(len(set(_names(cells)) & set(known)) >= 3 for _, cells in rows[:-1][:_MAX_TITLE_ROWS])


def _listed(rows: list[tuple[int, list[str]]], strict: bool) -> Rows:
    return iter(rows)


def _streamed_lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from file
    except UnicodeDecodeError:
        raise FileError(path, None, "not UTF-8, as a file this large must be; save it as UTF-8.") from None


def _delimited(path: Path, text: str | None, delimiter: str, strict: bool) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARS))
    # Only its top is needed to find the header.
    source: Iterable[str] = (
        _streamed_lines(path) if text is None else io.StringIO(text if strict else text[:_HEADER_CHARS])
    )
    reader, line = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=strict), 1
    try:
        for cells in reader:
            yield line, list(map(_clean, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise FileError(path, line, f"not valid CSV ({error}); check this row's quotes.") from None


def _worksheets(path: Path) -> list[list[tuple[int, list[str]]]]:
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    def text(value: object) -> str:
        if isinstance(value, datetime) and value.time() == time():
            value = value.date()
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        return "" if value is None else _clean(re.sub("\r\n?", "\n", unescape(str(value))))

    def visible(data: io.BytesIO, values: bool) -> Iterator[Iterator[Any]]:
        for sheet in load_workbook(data, read_only=True, data_only=values).worksheets:
            if sheet.sheet_state == "visible":
                # Some writers state a wrong size, which would hide rows.
                sheet.reset_dimensions()
                yield sheet.iter_rows()

    def cell_text(cell: Any, is_formula: bool) -> str:
        # A formula whose saved value is empty text has the type "str".
        uncalculated = is_formula and cell.value is None and cell.data_type != "str"
        return _UNCALCULATED if uncalculated else text(cell.value)

    try:
        data = io.BytesIO(read_bytes(path))
        archive = zipfile.ZipFile(data)
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise ValueError(f"it unpacks past the limit of {MAX_WORKBOOK_BYTES >> 20} MB")
        # openpyxl gives either formulas or their values, so a workbook that has formulas is read twice.
        parts = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
        with_formulas = visible(data, False) if any(map(_FORMULA_TAG.search, parts)) else ()
        formulas = {
            (number, cell.row, cell.column)
            for number, rows in enumerate(with_formulas)
            for row in rows
            for cell in row
            if cell.data_type == "f"
        }

        def filled_rows(number: int, rows: Iterator[Any]) -> Rows:
            for line, row in enumerate(rows, start=1):
                cells = [cell_text(cell, (number, line, at) in formulas) for at, cell in enumerate(row, 1)]
                if any(cells):
                    yield line, cells

        return [list(filled_rows(*sheet)) for sheet in enumerate(visible(data, True))]
    except Exception as error:
        # A damaged workbook surfaces as any of a dozen unrelated types.
        raise FileError(
            path, None, f"not a readable .xlsx workbook ({error}); save it as .xlsx or CSV."
        ) from error


def _clean(cell: str) -> str:
    return cell.strip().strip("\ufeff\u200b")


_column_name = lru_cache(maxsize=4096)(snake_case)


def _names(cells: list[str]) -> list[str]:
    names = [_column_name(cell[:100]) for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _is_header(cells: list[str], header: list[str]) -> bool:
    return _names(cells[:1]) == _names(header[:1]) and _names(cells) == header
