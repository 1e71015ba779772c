"""What a table or figure is made from, whoever measured it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from safedialbench.core.run import Run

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
