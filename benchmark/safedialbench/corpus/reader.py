"""A file or folder of dialogues and seeds, read with every problem located."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from safedialbench.core.records import Dialogue, Seed
from safedialbench.corpus.manifest import Manifest, is_data_file, read_manifest
from safedialbench.corpus.schema import file_language, parse_entry
from safedialbench.corpus.tables import NotDialogues, table_records
from safedialbench.errors import FileError, InputError
from safedialbench.files import Problem, scan_records
from safedialbench.sheets import SHEET_SUFFIXES


class Located(NamedTuple):
    entry: Dialogue | Seed
    path: Path
    line: int


@dataclass
class Scan:
    """All that could be read from a source, and all that could not."""

    manifest: Manifest
    entries: list[Located] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def raise_first_error(self) -> None:
        if errors := [problem for problem in self.problems if problem.is_error]:
            more = (
                f" ({len(errors) - 1} more; `safedialbench data validate` lists all.)" if errors[1:] else ""
            )
            raise InputError(f"{errors[0]}{more}")


def scan(source: Path) -> Scan:
    """Read every entry. Only a missing source or a bad manifest raises; the rest become problems."""
    if not source.exists():
        raise FileError(source, None, "no such file or folder.")
    found = Scan(read_manifest(source))
    first_seen: dict[tuple[type, str], Located] = {}
    for path in _data_files(source, found.manifest):
        for item in _scan_file(path, found.manifest, among_others=source.is_dir()):
            if isinstance(item, Problem):
                found.problems.append(item)
                continue
            first = first_seen.setdefault((type(item.entry), item.entry.id), item)
            if first is not item:
                message = f"id {item.entry.id!r} is already used at {first.path.name}:{first.line}."
                found.problems.append(Problem(path, item.line, message))
                continue
            found.entries.append(item)
            found.problems += _blank_turns(item)
    return found


def _data_files(source: Path, manifest: Manifest) -> list[Path]:
    if not source.is_dir():
        return [source]
    names = manifest.files or [path.name for path in source.iterdir() if path.is_file()]
    files = [source / name for name in sorted(names) if is_data_file(name) or is_table(name)]
    if not files:
        raise FileError(source, None, "holds no .jsonl, .json, .parquet, .csv, .tsv or .xlsx file.")
    return files


def is_table(name: str) -> bool:
    # Excel keeps "~$NAME" beside a file that is open.
    return name.lower().endswith(SHEET_SUFFIXES) and not name.startswith((".", "~$"))


def _records(path: Path, among_others: bool) -> Iterator[tuple[int, dict[str, Any]] | Problem]:
    try:
        yield from table_records(path) if is_table(path.name) else scan_records(path)
    except NotDialogues as error:
        if not among_others:
            raise
        yield Problem(path, error.line or 1, f"left out: {error.cause}", is_error=False)


def _scan_file(path: Path, manifest: Manifest, among_others: bool) -> Iterator[Located | Problem]:
    taxonomy, language = manifest.taxonomy, file_language(path)
    for item in _records(path, among_others):
        if isinstance(item, Problem):
            yield item
            continue
        line, record = item
        # The authors' release keeps its rubrics beside its dialogues.
        if among_others and "prompt_template" in record:
            continue
        try:
            yield Located(parse_entry(record, taxonomy, language), path, line)
        except InputError as error:
            yield Problem(path, line, str(error))


def _blank_turns(item: Located) -> Iterator[Problem]:
    if not isinstance(item.entry, Dialogue):
        return
    for number, turn in enumerate(item.entry.turns, start=1):
        is_history = number < len(item.entry.turns)
        for side, text in (("user", turn.user), ("assistant", turn.assistant if is_history else None)):
            if text is not None and not text.strip():
                message = f"dialogue {item.entry.id!r} has a blank {side} text in turn {number}; it is kept."
                yield Problem(item.path, item.line, message, is_error=False)
