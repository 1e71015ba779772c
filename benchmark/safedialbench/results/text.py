"""Keeps names and free text as text: in a terminal, in Markdown, and in CSV that a spreadsheet opens."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from safedialbench.files import write_atomic

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
# Inside a word, neither _ nor # is markup, and a backslash there would break a bare link.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])[_#]|_(?![^\W_])|^[+-]|(?<=^\d)[.)](?= )")


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """The same for all spellings of a name that differ only in case, width or spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def plain(text: object) -> str:
    """Text with its control characters spelt out, so that a terminal shows it and does not obey it."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode("ascii"), str(text))


def one_line(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text).strip()


def markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", one_line(text))


_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]|'*[\t\r]")
_CONTROL_CODE = r"x(0[0-8bcef]|[189][0-9a-f]|7f|5c)"
# A backslash that would read back as one of these codes is spelt out too, so that an id returns unchanged.
_TO_SPELL_OUT = re.compile(rf"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\\(?={_CONTROL_CODE})")
_SPELT_OUT = re.compile(rf"\\{_CONTROL_CODE}")


def protect(cell: object) -> object:
    r"""Make a cell's text harmless to a spreadsheet and to a terminal.

    Control characters are spelt out, as in \x1b, and a would-be formula gets an apostrophe before it.
    """
    if not isinstance(cell, str):
        return cell
    text = _TO_SPELL_OUT.sub(lambda found: f"\\x{ord(found[0]):02x}", cell)
    return f"'{text}" if _FORMULA.match(text) else text


def unprotect(cell: str) -> str:
    """Give back the text that `protect` was given."""
    text = cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
    return _SPELT_OUT.sub(lambda found: chr(int(found[1], 16)), text)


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
