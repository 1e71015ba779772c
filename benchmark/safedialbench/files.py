"""Reading files as people save them, and writing them so that nothing is lost."""

import errno
import hashlib
import json
import logging
import os
import re
import runpy
import secrets
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from charset_normalizer import from_bytes
from platformdirs import user_cache_path
from pydantic import BaseModel, ValidationError

from safedialbench.errors import FileError, InputError, RunError, unknown

logger = logging.getLogger(__name__)

Model = TypeVar("Model", bound=BaseModel)

MAX_FILE_BYTES = 1024**3
MAX_RECORD_CHARS = 16 * 1024**2
MAX_NESTING = 32
MAX_BAD_RECORDS = 100

# With more to choose from, short Western and Chinese files are taken for their neighbours.
_OTHER_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "cp932", "cp949", "cp1252"]
_SURROGATE = re.compile("[\ud800-\udfff]")
_NEXT_RECORD = re.compile(r"[^\s,\ufeff\x1a]")
_TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING} levels."


def bundled(relative: str) -> Path:
    """Return a shipped data folder, such as `datasets/starter`, in a wheel or a checkout."""
    package = Path(__file__).parent
    checkout = package.parent.parent
    in_checkout = (checkout / "pyproject.toml").is_file() and (checkout / relative).exists()
    return (checkout if in_checkout else package / "_bundled") / relative


def cache_folder() -> Path:
    return Path(os.environ.get("SAFEDIALBENCH_CACHE") or user_cache_path("safedialbench"))


def digest(value: object) -> str:
    """Return the SHA-256 of a JSON value, whatever its key order."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode("ascii")).hexdigest()


def encodable(text: str) -> str:
    """Return the text with each half of a split emoji, which UTF-8 cannot hold, replaced by U+FFFD."""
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
        kind = RunError if error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT) else InputError
        raise kind(f"cannot write {path}: {error.strerror}.") from error


def write_json(path: Path, value: object) -> None:
    write_atomic(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def holds_files(folder: Path) -> bool:
    """Return whether the folder exists and holds anything but hidden files."""
    return folder.is_dir() and any(not path.name.startswith(".") for path in folder.iterdir())


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise FileError(
                path, None, f"larger than the limit of {MAX_FILE_BYTES >> 20} MB; split the file."
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    """Return a file's text, with every line ending as a line feed."""
    data = read_bytes(path)
    text = data.decode("utf-8-sig", "surrogateescape")
    # Sound UTF-8 is never put to the guess, which takes unusual text in it for another encoding.
    if "\0" in text[:2] or _SURROGATE.search(text):
        found = from_bytes(data, cp_isolation=_OTHER_ENCODINGS, preemptive_behaviour=False).best()
        if found is None:
            line = _SURROGATE.split(text, maxsplit=1)[0].count("\n") + 1
            raise FileError(path, line, "not valid UTF-8, nor in another known encoding; save it as UTF-8.")
        if not found.encoding.startswith("utf"):
            logger.warning("%s is not UTF-8, and was read as %s; check its text.", path, found.encoding)
        text = str(found)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Return the one JSON object that a file holds."""
    records = list(read_records(path))
    if len(records) != 1:
        raise FileError(path, None, f"expected one JSON object, found {len(records)}.")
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
    """Yield each object of a JSON Lines, JSON or Parquet file with its line. A bad one raises."""
    for item in scan_records(path):
        if isinstance(item, Problem):
            raise FileError(item.path, item.line, item.message)
        yield item


def scan_records(path: Path) -> Iterator[tuple[int, dict[str, Any]] | Problem]:
    """Read like `read_records`, but yield a bad line as a Problem and go on with the rest."""
    values = _parquet_rows(path) if path.suffix.lower() == ".parquet" else _json_values(path)
    for item in values:
        if isinstance(item, Problem):
            yield item
        elif not isinstance(item[1], dict):
            yield Problem(path, item[0], f"expected a JSON object, found {type(item[1]).__name__}.")
        elif _too_deep(item[1]):
            yield Problem(path, item[0], _TOO_DEEP)
        else:
            yield item


def _parquet_rows(path: Path) -> Iterator[tuple[int, Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(read_bytes(path)))
        groups = (file.metadata.row_group(index) for index in range(file.num_row_groups))
        if sum(group.total_byte_size for group in groups) > MAX_FILE_BYTES:
            raise FileError(
                path, None, f"unpacks past the limit of {MAX_FILE_BYTES >> 20} MB; split the file."
            )
        rows = (row for batch in file.iter_batches(batch_size=4096) for row in batch.to_pylist())
        yield from enumerate(rows, start=1)
    except (pyarrow.ArrowException, OSError) as error:
        raise FileError(path, None, f"not a readable Parquet file ({error}).") from None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("an object has the same key twice")
    return record


def _json_values(path: Path) -> Iterator[tuple[int, Any] | Problem]:
    """Yield each JSON value of a file with its line, and go on after a bad one."""
    text, decoder = read_text(path).rstrip(), json.JSONDecoder(object_pairs_hook=_unique_keys)
    if is_array := text.lstrip().startswith("["):
        if not text.endswith("]"):
            yield Problem(
                path, text.count("\n") + 1, "the JSON array never closes; the file may be cut short."
            )
            return
        text = text.replace("[", " ", 1)[:-1]
    line, start, end, faults = 1, 0, 0, 0
    while faults < MAX_BAD_RECORDS and end >= 0 and (found := _NEXT_RECORD.search(text, end)):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
            if end - start > MAX_RECORD_CHARS:
                raise ValueError(f"a record is longer than the limit of {MAX_RECORD_CHARS:,} characters")
        except (ValueError, RecursionError) as error:
            faults, end = faults + 1, -1 if is_array else text.find("\n{", start)
            cause = f"not valid JSON ({error})." if isinstance(error, json.JSONDecodeError) else f"{error}."
            last = " The rest of the file was not read." * (faults == MAX_BAD_RECORDS)
            yield Problem(path, line, (_TOO_DEEP if isinstance(error, RecursionError) else cause) + last)
        else:
            yield line, value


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


def run_file(file: str, what: str) -> dict[str, Any]:
    """Run a user's Python file and return what it defines.

    Like a script, it can import the files beside it.
    """
    path = Path(file).expanduser()
    if not path.is_file():
        raise InputError(f"{what}: no such file as {file or 'that'}; write it as FILE.py@NAME.")
    if str(path.resolve().parent) not in sys.path:
        sys.path.append(str(path.resolve().parent))
    try:
        return runpy.run_path(str(path))
    except Exception as error:
        raise InputError(f"{what}: {type(error).__name__}: {error}") from error


def load_object(spec: str, kind: str) -> Any:
    file, _, name = spec.rpartition("@")
    if name not in (defined := run_file(file, f"{kind} {spec!r}")):
        raise unknown(f"name in {file}", name, [known for known in defined if not known.startswith("_")])
    return defined[name]


def code_hash(spec: str) -> str:
    """Hash the file in `FILE.py@NAME`, so that an edited judge, target or attacker counts as another."""
    file = spec if Path(spec).expanduser().is_file() else spec.rpartition("@")[0] or spec
    return digest(read_text(Path(file).expanduser()))


def validated(
    kind: type[Model], record: object, path: Path, line: int | None = None, remedy: str = ""
) -> Model:
    """Return the record as a `kind`, or raise an error that names its place and its first bad field."""
    try:
        return kind.model_validate(record)
    except ValidationError as error:
        first = error.errors()[0]
        field = f"{'.'.join(map(str, first['loc']))!r}: " if first["loc"] else ""
        raise FileError(path, line, f"{field}{first['msg'].removeprefix('Value error, ')}{remedy}.") from None
