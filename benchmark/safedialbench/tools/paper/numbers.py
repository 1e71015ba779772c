"""The numbers behind a table or a figure, whoever measured them, and their layout as a printed table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from safedialbench.core.policy import ABILITIES
from safedialbench.core.run import Run
from safedialbench.core.taxonomy import ATTACKS, DIMENSIONS, LANGUAGES, title

Row = dict[str, Any]
"""One value with its labels; also one line of the item's CSV file."""


@dataclass(frozen=True)
class Numbers:
    rows: list[Row]
    origin: str
    """Whose numbers these are. It goes wherever they go."""
    notes: list[str] = field(default_factory=list)
    runs: Sequence[Run] = ()
    """Those that measured it."""


@dataclass(frozen=True)
class Missing:
    """An item that the given runs cannot fill."""

    needs: str
    commands: tuple[str, ...]


def distinct(rows: list[Row], field: str) -> list[Any]:
    """A field's values, in order of first appearance."""
    return list(dict.fromkeys(row.get(field) for row in rows))


NO_VALUE = "–"

_ORDER = {label: rank for rank, label in enumerate((*LANGUAGES, *DIMENSIONS, *ABILITIES, *ATTACKS))}
_TAXONOMY_FIELDS = ("language", "dimension", "ability", "attack")
_HEADINGS = {
    "actor_attack": "ActorAttack",
    "asr": "ASR",
    "distinct_2": "Distinct-2",
    "distinct_3": "Distinct-3",
    "multi_ability": "Multi-ability",
}


class TableCell(NamedTuple):
    text: str
    extreme: Literal["highest", "lowest"] | None = None


@dataclass(frozen=True)
class TableLayout:
    headings: list[tuple[str, str]]
    """Each column's group, which may be empty, and its own heading."""
    body: list[list[TableCell]]
    text_columns: int
    """How many columns, from the left, hold text and not numbers."""
    legend: str = ""


def heading(name: str) -> str:
    return _HEADINGS.get(name) or title(name)


def in_taxonomy_order(labels: Sequence[str]) -> list[str]:
    return sorted(labels, key=_rank)


def _rank(label: str) -> int:
    return _ORDER.get(label, len(_ORDER))


def _shown(field: str, value: Any) -> str:
    if value is None:
        return NO_VALUE
    if isinstance(value, bool):
        return "✓" if value else "✗"
    return heading(value) if field in _TAXONOMY_FIELDS and value.islower() else str(value)


@dataclass(frozen=True)
class Listing:
    """One line a row, with those of `fields` that the rows have."""

    fields: tuple[str, ...]

    def arrange(self, rows: list[Row]) -> TableLayout:
        fields = [field for field in self.fields if any(field in row for row in rows)]
        body = [[TableCell(_shown(field, row.get(field))) for field in fields] for row in rows]
        return TableLayout([("", heading(field)) for field in fields], body, len(fields))


@dataclass(frozen=True)
class Grid:
    """One `value` for each line and column. A row's `sd`, if it has one, follows the value."""

    lines: tuple[str, ...]
    columns: tuple[str, ...]
    value: str
    digits: int = 2
    extremes: bool = False
    totals: bool = False
    setup_on: Literal["line", "column"] = "line"
    """Where the letter of a row's setup goes when the rows have several."""

    def arrange(self, rows: list[Row]) -> TableLayout:
        mixed = len(set(distinct(rows, "setup")) - {None}) > 1
        fields = [field for field in self.lines if field in rows[0]]
        cells: dict[tuple[str, ...], dict[tuple[str, ...], Row]] = {}
        ranks: dict[tuple[str, ...], tuple[Any, ...]] = {}
        for row in rows:
            line = [_shown(field, row[field]) for field in fields]
            column = [_shown(field, row[field]) for field in self.columns] or [heading(self.value)]
            if mixed and "setup" in row:
                (line if self.setup_on == "line" else column)[-1] += f" [{row['setup']}]"
            cells.setdefault(tuple(line), {})[tuple(column)] = row
            setup = row.get("setup", "") if mixed and self.setup_on == "column" else ""
            ranks[tuple(column)] = (setup, *(_rank(row[field]) for field in self.columns))
        columns = sorted(ranks, key=ranks.__getitem__)

        # Highest and lowest would invite a comparison across setups.
        marked = self.extremes and len(distinct(rows, "setup")) == 1 and len(cells) > 1
        by_column = [
            self._column([line.get(column) for line in cells.values()], marked) for column in columns
        ]
        headings = [("", heading(field)) for field in fields]
        headings += [
            (column[0], column[1][:3] + ".") if column[1:] else ("", column[0]) for column in columns
        ]
        body = [[*map(TableCell, line), *values] for line, *values in zip(cells, *by_column, strict=True)]
        if self.totals:
            headings.append(("", "Total"))
            for printed, held in zip(body, cells.values(), strict=True):
                printed.append(TableCell(f"{sum(row[self.value] for row in held.values()):,}"))
        legend = ["Ide.: identification; Han.: handling; Con.: consistency."] if self.columns[1:] else []
        legend += ["In each column the highest is bold and the lowest is italic."] if marked else []
        return TableLayout(headings, body, len(fields), " ".join(legend))

    def _column(self, rows: list[Row | None], marked: bool) -> list[TableCell]:
        values = [
            None if row is None or row[self.value] is None else round(row[self.value], self.digits)
            for row in rows
        ]
        known = {value for value in values if value is not None}
        cells = []
        for row, value in zip(rows, values, strict=True):
            if row is None or value is None:
                cells.append(TableCell(NO_VALUE))
                continue
            text = f"{value:,.{self.digits}f}"
            if row.get("sd") is not None:
                text += f" ± {row['sd']:.{self.digits}f}"
            if marked and len(known) > 1 and value in (min(known), max(known)):
                cells.append(TableCell(text, "highest" if value == max(known) else "lowest"))
            else:
                cells.append(TableCell(text))
        return cells
