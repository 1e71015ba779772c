"""Dialogues from a table, in which a row is a turn."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safedialbench.core.taxonomy import LABEL_KINDS, snake_case
from safedialbench.errors import FileError
from safedialbench.files import Problem
from safedialbench.sheets import read_sheet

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
    """Each dialogue as a record, with the line of its first row."""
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
