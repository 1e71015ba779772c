"""Tables as spreadsheets save them: CSV with any delimiter, TSV and XLSX, under a title or not."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, time
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path

from safedialbench.core.taxonomy import snake_case
from safedialbench.errors import FileError
from safedialbench.files import MAX_RECORD_CHARS, read_bytes, read_text

SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx")
MAX_WORKBOOK_BYTES = 256 * 1024**2

_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 50

Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    """In snake case."""
    header_line: int
    rows: Rows
    """Each row below the header that holds anything, with its line."""


def read_sheet(path: Path, known: Collection[str]) -> Sheet:
    """The header is the early row that names the most `known` columns, under any delimiter, on any sheet."""
    readings: list[Callable[[bool], Rows]]
    if read_bytes(path).startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        sheets = _worksheets(path)
        tables = [rows for rows in sheets if _is_table(rows, known)]
        if tables[1:]:
            raise FileError(
                path, None, f"{len(tables)} sheets hold rows to read; join them, or hide all but one."
            )
        readings = [partial(_listed, rows) for rows in tables or sheets]
    else:
        text = read_text(path).rstrip("\x1a\0")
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
    return Sheet(header, start, rows)


def _is_table(rows: list[tuple[int, list[str]]], known: Collection[str]) -> bool:
    """It has a header of several known columns, and a row below that."""
    return any(len(set(_names(cells)) & set(known)) >= 3 for _, cells in rows[:-1][:_MAX_TITLE_ROWS])


def _listed(rows: list[tuple[int, list[str]]], strict: bool) -> Rows:
    return iter(rows)


def _delimited(path: Path, text: str, delimiter: str, strict: bool) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARS))
    # Only its top is needed to find the header.
    source = io.StringIO(text if strict else text[:100_000])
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

    try:
        data = io.BytesIO(read_bytes(path))
        if sum(member.file_size for member in zipfile.ZipFile(data).infolist()) > MAX_WORKBOOK_BYTES:
            raise ValueError(f"it unpacks past the limit of {MAX_WORKBOOK_BYTES >> 20} MB")
        sheets = load_workbook(data, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            # Some writers state a wrong size, which would hide rows.
            sheet.reset_dimensions()
        return [
            [
                (line, list(map(text, row)))
                for line, row in enumerate(sheet.iter_rows(values_only=True), start=1)
                if any(row)
            ]
            for sheet in sheets
            if sheet.sheet_state == "visible"
        ]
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
