"""Reads a file or a folder of dialogues and seeds, tables included, and locates every problem."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from safedialbench.core.records import Dialogue, Seed
from safedialbench.core.taxonomy import LABEL_KINDS, snake_case
from safedialbench.corpus.manifest import Manifest, is_data_file, read_manifest
from safedialbench.corpus.schema import file_language, parse_entry
from safedialbench.errors import FileError, InputError
from safedialbench.files import Problem, scan_records
from safedialbench.sheets import is_table, read_sheet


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

    def add(self, items: Iterable[Located | Problem]) -> None:
        """Add entries and problems. An entry whose id is already taken becomes a problem."""
        taken = {(type(item.entry), item.entry.id): item for item in self.entries}
        for item in items:
            if isinstance(item, Problem):
                self.problems.append(item)
            elif (first := taken.setdefault((type(item.entry), item.entry.id), item)) is item:
                self.entries.append(item)
            else:
                message = f"id {item.entry.id!r} is already used at {first.path.name}:{first.line}."
                self.problems.append(Problem(item.path, item.line, message))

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
    for path in _data_files(source, found.manifest):
        found.add(_scan_file(path, found.manifest, among_others=source.is_dir()))
    return found


def _data_files(source: Path, manifest: Manifest) -> list[Path]:
    if not source.is_dir():
        return [source]
    names = manifest.files or [path.name for path in source.iterdir() if path.is_file()]
    files = [source / name for name in sorted(names) if holds_entries(name)]
    if not files:
        raise FileError(source, None, "holds no .jsonl, .json, .parquet, .csv, .tsv or .xlsx file.")
    return files


def holds_entries(name: str) -> bool:
    """Return whether a dataset's file of this name is read for dialogues and seeds."""
    return is_data_file(name) or is_table(name)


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
            located = Located(parse_entry(record, taxonomy, language), path, line)
            yield located
            yield from _blank_turns(located)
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


_NEEDED = ("id", "user")
_LABELS = (*LABEL_KINDS, "safety_point", "generator", "seed_id", "pair_id")
_KNOWN = (*_NEEDED, "assistant", "turn", *_LABELS)


class NotDialogues(FileError):
    """A table of something else."""


@dataclass
class _Rows:
    line: int
    fields: dict[str, Any]
    turns: dict[int, dict[str, str | None]] = field(default_factory=dict)
    faulty: bool = False


def table_records(path: Path) -> Iterator[tuple[int, dict[str, Any]] | Problem]:
    """Yield each dialogue as a record, with the line of its first row."""
    sheet = read_sheet(path, _KNOWN)
    if missing := [column for column in _NEEDED if column not in sheet.header]:
        kind = FileError if len(set(_KNOWN) & set(sheet.header)) > 2 and missing != ["user"] else NotDialogues
        raise kind(
            path,
            sheet.header_line,
            f"no column {missing[0]!r}; a row needs id, user, assistant and the labels.",
        )
    dialogues: dict[str, _Rows] = {}
    current: _Rows | None = None
    for line, cells in sheet.rows:
        row = {name: cell for name, cell in zip(sheet.header, cells, strict=False) if name and cell}
        previous = current
        # A merged cell reads as blank below its first row.
        current = dialogues.setdefault(row["id"], _Rows(line, {})) if "id" in row else previous
        if current is None:
            yield Problem(path, line, "has no id.")
        elif fault := _add(current, row, any(cells[len(sheet.header) :]), current is previous):
            current.faulty = True
            yield Problem(path, line, fault)
    for rows in (rows for rows in dialogues.values() if not rows.faulty):
        numbers = sorted(rows.turns)
        if numbers[0] > 1 or numbers[-1] - numbers[0] >= len(numbers):
            yield Problem(
                path, rows.line, f"dialogue {rows.fields['id']!r} lacks a turn: it has {numbers[:12]}."
            )
        else:
            yield rows.line, rows.fields | {"turns": [rows.turns[number] for number in numbers]}


def _add(rows: _Rows, row: dict[str, str], overflows: bool, follows: bool) -> str | None:
    """Take a row into its dialogue, or say what is wrong with it."""
    if overflows:
        return "has more cells than the header; put quotes around any cell that holds the delimiter."
    if "user" not in row:
        return "has no user text; delete the row if it is a note or a total."
    if "turn" in row:
        whole = row["turn"].replace(",", ".").removesuffix(".0").removesuffix(".00")
        if not whole.isdecimal() or len(whole) > 6:
            return f"turn is {row['turn'][:40]!r}; use a whole number."
        number = int(whole)
    elif rows.turns and not follows:
        return (
            f"id {row['id']!r} is already used at line {rows.line}; keep its rows together, or number "
            "them in a column `turn`."
        )
    else:
        number = max(rows.turns, default=0) + 1
    if number in rows.turns:
        return f"turn {number} of {rows.fields['id']!r} is there twice."
    rows.turns[number] = {"user": row["user"], "assistant": row.get("assistant")}
    for name in (name for name in row if name not in ("user", "assistant", "turn")):
        first = rows.fields.setdefault(name, row[name])
        if name in _LABELS and snake_case(first) != snake_case(row[name]):
            return (
                f"{name} is {row[name][:40]!r}, but {first[:40]!r} earlier in this dialogue; give a new "
                "one its own id."
            )
    return None
