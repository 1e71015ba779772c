"""The conversations in a set of logs: read once, and then gone through as often as needed."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from safedialbench.corpus.logs.entries import LogEntry, LogReading
from safedialbench.corpus.logs.formats import LogReader
from safedialbench.corpus.logs.grouping import Grouping
from safedialbench.corpus.logs.joining import Step, steps, threads
from safedialbench.corpus.logs.messages import MAX_MESSAGES
from safedialbench.corpus.logs.ordering import in_order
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
