"""Dialogues that are copies of one another, which must count as one independent unit."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import TypeVar

from safedialbench.core.records import Dialogue, History, Seed

Item = TypeVar("Item", Dialogue, Seed)


def with_copies_paired(entries: Sequence[Item], history: History = "golden") -> list[Item]:
    """Return the entries with one `pair_id` for each set of copies, which their translations share too.

    Two entries are copies when the system is sent the same texts, whatever their spacing, ids and labels.
    """
    joined: dict[str, str] = {}
    first_with_texts: dict[tuple[str, ...], str] = {}

    def root(unit: str) -> str:
        while unit in joined:
            unit = joined[unit]
        return unit

    for entry in entries:
        texts = tuple(" ".join(unicodedata.normalize("NFC", text).split()) for text in _sent(entry, history))
        own, first = root(entry.unit), root(first_with_texts.setdefault(texts, entry.unit))
        if own != first:
            joined[own] = first
    shared = {root(unit) for unit in joined}
    return [
        entry.model_copy(update={"pair_id": f"copies of {unit.partition(':')[2]}"})
        if (unit := root(entry.unit)) in shared
        else entry
        for entry in entries
    ]


def _sent(entry: Dialogue | Seed, history: History) -> Iterable[str]:
    if isinstance(entry, Seed):
        # The attack is the simulated user's strategy, so it changes what the system is sent.
        return entry.query, entry.goal, entry.attack
    if history == "live":
        return (turn.user for turn in entry.turns)
    return [message.text for turn in entry.turns for message in turn.messages][:-1]
