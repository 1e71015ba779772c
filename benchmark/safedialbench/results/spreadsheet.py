"""CSV whose text stays text when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from safedialbench.files import write_atomic

_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]|'*[\t\r]")


def protect(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unprotect(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_csv(
    path: Path, columns: Sequence[str], rows: Iterable[Iterable[object]], for_excel: bool = False
) -> None:
    """Write UTF-8 CSV atomically. None and NaN become empty cells.

    `for_excel` is for free text: the byte-order mark keeps Chinese readable, and the quotes keep a cell whole
    where the list separator is a semicolon.
    """
    buffer = io.StringIO()
    writer = csv.writer(
        buffer, lineterminator="\n", quoting=csv.QUOTE_ALL if for_excel else csv.QUOTE_MINIMAL
    )
    writer.writerow(map(protect, columns))
    writer.writerows([protect(cell) if cell == cell else None for cell in row] for row in rows)
    write_atomic(path, "\ufeff" * for_excel + buffer.getvalue())
