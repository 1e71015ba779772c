"""The entries of one conversation, put in the order in which they happened."""

from collections import Counter
from pathlib import Path

from safedialbench.corpus.logs.entries import LogEntry, LogReading
from safedialbench.corpus.logs.grouping import FileOrder
from safedialbench.errors import FileError

_RANKS = {"system": 0, "user": 1, "tool": 2, "assistant": 3}


def in_order(entries: list[LogEntry], file_order: FileOrder, reading: LogReading) -> list[LogEntry]:
    """Sort by time and then by number. `entries` come in the order of the file."""
    if len(entries) == 1:
        return entries
    are_rows = all(entry.form == "row" for entry in entries)
    if not are_rows:
        # Where times are equal or missing, a request with a longer history came later.
        entries = sorted(entries, key=lambda entry: sum(role == "assistant" for role, _ in entry.history))
    elif file_order == "newest first":
        entries = entries[::-1]
    untimed = [entry for entry in entries if not entry.times]
    has_numbers = all(entry.number is not None for entry in entries)
    if are_rows and file_order == "mixed" and untimed and not has_numbers:
        raise _fault(untimed[0], "has no time, and the rows are not in order; fill it in.")
    choices = [
        [
            (0.0 if untimed else entry.times[way] or 0.0, (entry.number or 0.0) if has_numbers else 0.0)
            for entry in entries
        ]
        for way in (0, 1)
        if untimed or all(entry.times[way] is not None for entry in entries)
    ]
    if not choices:
        raise _fault(entries[0], "this conversation has dates with the day first and with the month first.")
    keys = choices[0]
    if keys != choices[-1] and _sorted_places(keys) != _sorted_places(choices[-1]):
        raise _fault(
            entries[0],
            "the order of this conversation depends on whether its dates have the day or the month first; "
            "write them as 2026-01-31.",
        )
    if are_rows and file_order == "mixed" and len(set(keys)) < len(keys):
        reading.doubts["conversations have shuffled rows with the same time; the user's is taken first"] += 1
        return [entries[at] for at in _sorted_places(_taking_turns(entries, keys))]
    return [entries[at] for at in _sorted_places(keys)]


def _sorted_places(keys: list[tuple[float, float]] | list[tuple[float, ...]]) -> list[int]:
    return sorted(range(len(keys)), key=keys.__getitem__)


def _taking_turns(entries: list[LogEntry], keys: list[tuple[float, float]]) -> list[tuple[float, ...]]:
    """Extend the keys so that, among rows with one time, the user and the assistant alternate."""
    counts: Counter[tuple[float, ...]] = Counter()
    extended: list[tuple[float, ...]] = []
    for entry, key in zip(entries, keys, strict=True):
        rank = _RANKS[entry.new[0].role] if entry.new else 0
        counts[*key, rank] += 1
        extended.append((*key, counts[*key, rank], rank))
    return extended


def _fault(entry: LogEntry, cause: str) -> FileError:
    return FileError(Path(entry.file), entry.line, cause)
