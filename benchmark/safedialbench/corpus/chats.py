"""The records of a log or a file of transcripts, read one at a time."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import ijson

from safedialbench.errors import FileError
from safedialbench.files import MAX_FILE_BYTES, MAX_RECORD_CHARS, read_records

_READ_WHOLE_BYTES = 16 * 1024**2
"""A larger file must be UTF-8, so that it can be streamed."""


def is_large(path: Path) -> bool:
    """Whether the file is streamed. One past the limit is not, and `read_bytes` refuses it."""
    return path.is_file() and _READ_WHOLE_BYTES < path.stat().st_size <= MAX_FILE_BYTES


def chat_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each record with its line; in a large array, with its place."""
    if path.suffix.lower() == ".parquet" or not is_large(path):
        yield from read_records(path)
        return
    number = 0
    with path.open("rb") as file:
        start = file.read(4096).lstrip(b"\xef\xbb\xbf \t\r\n")
        is_array, is_indented = start.startswith(b"["), start.startswith((b"{\n", b"{\r"))
        file.seek(0)
        file.seek(3 * (file.read(3) == b"\xef\xbb\xbf"))
        lines = iter(lambda: file.readline(4 * MAX_RECORD_CHARS), b"")
        items: Iterable[Any] = (
            ijson.items(file, "item" if is_array else "", use_float=True, multiple_values=is_indented)
            if is_array or is_indented
            else (json.loads(line) if line.strip() else None for line in lines)
        )
        try:
            for number, record in enumerate(items, start=1):
                if isinstance(record, dict):
                    yield number, record
                elif record is not None:
                    raise FileError(path, number, "expected a JSON object.")
        except (ijson.JSONError, json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
            cause = " ".join(str(error).split())[:80]
            raise FileError(
                path, number + 1, f"not valid JSON in UTF-8 ({cause}), as a file this large must be."
            ) from None
