"""The conversations in a set of logs, each with its entries in order."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from safedialbench.corpus.logs.entries import LogEntry, LogReading
from safedialbench.corpus.logs.formats import LogReader
from safedialbench.corpus.logs.grouping import FileOrder, Grouping
from safedialbench.corpus.logs.joining import Step, steps, threads
from safedialbench.corpus.logs.messages import MAX_MESSAGES
from safedialbench.errors import FileError

Source = Path | Mapping[str, Any]


class LoggedConversation(NamedTuple):
    name: str
    language: str
    """As the log gives it; empty if it does not."""
    group: str
    steps: list[Step]


def group_logs(sources: Sequence[Source], reader: LogReader) -> Grouping:
    """Read every source. A conversation may be spread over several of them."""

    def entries() -> Iterator[LogEntry]:
        for are_files, run in groupby(enumerate(sources, start=1), lambda one: isinstance(one[1], Path)):
            numbered: list[Any] = list(run)
            if are_files:
                for _, path in numbered:
                    yield from reader.file_entries(path)
            else:
                yield from reader.entries(Path("conversation"), numbered)

    return Grouping(entries())


def conversations(grouping: Grouping, reading: LogReading) -> Iterator[LoggedConversation]:
    """Each conversation in the order of its first entry, under a name that no other has."""
    taken: set[str] = set()
    several_rows, single_row = False, None
    for group in grouping:
        entries = [entry for entry in group if entry.form != "call" or entry.history or entry.new]
        if not entries:
            continue
        if entries[0].form == "row":
            several_rows, single_row = several_rows or len(entries) > 1, entries[0]
        for thread in threads(in_order(entries, grouping.file_order(entries[0].file), reading), reading):
            first, found = thread[0], list(steps(thread, reading))
            if len(thread) > 1 and (size := sum(len(step.shown) + 1 for step in found)) > MAX_MESSAGES:
                raise FileError(
                    Path(first.file),
                    first.line,
                    f"this conversation has {size:,} messages; the limit is {MAX_MESSAGES:,}. If its id is a "
                    "user's or a channel's, name the conversation's with --columns id=NAME.",
                )
            # A span that is no call to a model may be the only one that carries the labels.
            labelled = thread if first.form == "line" else [*thread, *group]
            name = _name(labelled)
            while name in taken:
                name = f"{name} ({first.file}:{first.line})"
            taken.add(name)
            language = next((entry.language for entry in labelled if entry.language), "")
            label = next((entry.group for entry in labelled if entry.group), "")
            yield LoggedConversation(name, language, label, found)
    if single_row and not several_rows and len(taken) > 1:
        raise FileError(
            Path(single_row.file),
            None,
            "every row has an id of its own, so that column does not say which conversation a message "
            "belongs to. Name the one that does with --columns id=NAME.",
        )


def _name(entries: list[LogEntry]) -> str:
    first = entries[0]
    if len(entries) == 1 and first.name:
        return first.name
    shared = next((entry.conversation for entry in entries if entry.conversation), "")
    return shared[:200] or first.own_id or first.trace[:200] or f"{first.file}:{first.line}"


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
