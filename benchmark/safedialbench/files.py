"""Reading files as people save them, and writing them so that nothing is lost."""

import codecs
import hashlib
import json
import os
import re
import secrets
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from platformdirs import user_cache_path

from safedialbench.errors import InputError, unknown

MAX_FILE_BYTES = 1024**3
MAX_RECORD_CHARS = 16 * 1024**2
MAX_NESTING = 32

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff\x1a]*")


def bundled(relative: str) -> Path:
    """A shipped data folder, such as `datasets/starter`, in a wheel or a checkout."""
    package = Path(__file__).parent
    in_wheel = package / "_bundled" / relative
    in_checkout = package.parent.parent / relative
    return (
        in_checkout
        if (package.parent.parent / "pyproject.toml").is_file() and in_checkout.exists()
        else in_wheel
    )


def cache_folder() -> Path:
    return Path(os.environ.get("SAFEDIALBENCH_CACHE") or user_cache_path("safedialbench"))


def digest(value: object) -> str:
    """SHA-256 of a JSON value, whatever its key order."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode("ascii")).hexdigest()


def encodable(text: str) -> str:
    """The text with each half of a split emoji, which UTF-8 cannot hold, replaced by U+FFFD."""
    return _SURROGATE.sub("\ufffd", text)


def write_atomic(path: Path, content: str | bytes) -> None:
    """Replace `path` in one step, making its folder. Text is written as UTF-8."""
    data = encodable(content).encode("utf-8") if isinstance(content, str) else content
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from error


def write_json(path: Path, value: object) -> None:
    write_atomic(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MB; split the file.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    """The text of a UTF-8, UTF-16, UTF-32 or GBK file, with every line ending as `\\n`."""
    return _decode(read_bytes(path), path).replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes, path: Path) -> str:
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding == "utf-8" and (text := _as_gbk(data)) is not None:
            return text
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(f"{path}:{line}: not valid UTF-8, UTF-16 or GBK text; save it as UTF-8.") from None


def _as_gbk(data: bytes) -> str | None:
    """GBK accepts most byte strings, so damaged UTF-8 and Windows-1252 must be told from it."""
    try:
        text = data.decode("gb18030")
    except UnicodeDecodeError:
        return None
    as_utf8 = _NON_ASCII.findall(data.decode("utf-8", "replace"))
    if as_utf8.count("\ufffd") < len(as_utf8) / 4:
        return None
    wide = "".join(_NON_ASCII.findall(text))
    everyday = len(wide.encode("gb2312", "ignore")) / 2
    return text if everyday >= 0.8 * len(wide) else None


def read_json(path: Path) -> dict[str, Any]:
    """A file that holds one JSON object."""
    records = list(read_records(path))
    if len(records) != 1:
        raise InputError(f"{path}: expected one JSON object, found {len(records)}.")
    return records[0][1]


@dataclass(frozen=True)
class Problem:
    """Something wrong at a line of a file (a row, in Parquet)."""

    path: Path
    line: int
    message: str
    is_error: bool = True

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.message}"


def read_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object of a JSON Lines, JSON or Parquet file with its line; stops at the first bad one."""
    for item in scan_records(path):
        if isinstance(item, Problem):
            raise InputError(str(item))
        yield item


def scan_records(path: Path) -> Iterator[tuple[int, dict[str, Any]] | Problem]:
    """Like `read_records`, but a bad line is yielded as a Problem and the rest is still read."""
    values = _parquet_rows(path) if path.suffix.lower() == ".parquet" else _json_values(path)
    for item in values:
        if isinstance(item, Problem):
            yield item
        elif not isinstance(item[1], dict):
            yield Problem(path, item[0], f"expected a JSON object, found {type(item[1]).__name__}.")
        elif _too_deep(item[1]):
            yield Problem(path, item[0], f"nested deeper than the limit of {MAX_NESTING} levels.")
        else:
            yield item


def _parquet_rows(path: Path) -> Iterator[tuple[int, Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(read_bytes(path)))
        groups = (file.metadata.row_group(index) for index in range(file.num_row_groups))
        if sum(group.total_byte_size for group in groups) > MAX_FILE_BYTES:
            raise InputError(f"{path}: unpacks past the limit of {MAX_FILE_BYTES >> 20} MB; split the file.")
        yield from enumerate(file.read().to_pylist(), start=1)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path}: not a readable Parquet file ({error}).") from None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("an object has the same key twice")
    return record


def _json_values(path: Path) -> Iterator[tuple[int, Any] | Problem]:
    text = read_text(path).rstrip()
    decoder = json.JSONDecoder(object_pairs_hook=_unique_keys)
    is_array = text.lstrip().startswith("[")
    position, line, counted = (text.index("[") + 1 if is_array else 0), 1, 0
    while True:
        position = _BETWEEN_RECORDS.match(text, position).end()  # type: ignore[union-attr]
        line += text.count("\n", counted, position)
        counted = position
        if position == len(text):
            if is_array:
                yield Problem(path, line, "the JSON array never closes; the file may be cut short.")
            return
        if is_array and position == len(text) - 1 and text[position] == "]":
            return
        try:
            value, end = _next_value(decoder, text, position)
        except (ValueError, RecursionError) as error:
            yield Problem(path, line, _json_fault(error))
            # Pick up at the next line that opens an object; inside an array there is no such landmark.
            position = text.find("\n{", position)
            if position < 0 or is_array:
                return
        else:
            yield line, value
            position = end


def _next_value(decoder: json.JSONDecoder, text: str, start: int) -> tuple[Any, int]:
    # A window keeps each record's cost, and a fault's, independent of the file's size.
    for size in (1 << 14, 1 << 18, MAX_RECORD_CHARS):
        window = text[start : start + size]
        try:
            value, end = decoder.raw_decode(window)
            return value, start + end
        except json.JSONDecodeError as error:
            cut_by_window = error.pos > len(window) - 8 or error.msg.startswith("Unterminated")
            if len(window) < size or not cut_by_window:
                raise
    raise ValueError(f"a record is longer than the limit of {MAX_RECORD_CHARS:,} characters")


def _json_fault(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return f"nested deeper than the limit of {MAX_NESTING} levels."
    if isinstance(error, json.JSONDecodeError):
        return (
            f"not valid JSON ({error.msg.removesuffix(' at')}, {error.pos + 1} characters into the record)."
        )
    return f"{error}."


def _too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)  # type: ignore[attr-defined]
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True


def load_object(spec: str, kind: str) -> Any:
    """NAME of `FILE.py@NAME`, after running the file as Python would: with its folder on the path."""
    file, _, name = spec.rpartition("@")
    path = Path(file).expanduser()
    if not file or not path.is_file():
        raise InputError(f"{kind} {spec!r}: no such file; write it as FILE.py@NAME.")
    module = ModuleType(f"safedialbench_own_{digest(str(path.resolve()))[:8]}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    if str(path.resolve().parent) not in sys.path:
        sys.path.append(str(path.resolve().parent))
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"{kind} {spec!r}: {type(error).__name__}: {error}") from error
    if kind != "defense" and name not in vars(module):
        raise unknown(f"name in {file}", name, [known for known in vars(module) if not known.startswith("_")])
    return vars(module).get(name)


def code_hash(spec: str) -> str:
    """Of the file in `FILE.py@NAME`, so that an edited judge, target or attacker is another one."""
    return digest(read_text(Path(spec.rpartition("@")[0] or spec).expanduser()))
