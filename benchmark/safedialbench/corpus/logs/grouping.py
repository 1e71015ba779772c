"""Entries, in any order and from any format, gathered on disk by the conversation that they belong to."""

import pickle
import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Literal

from safedialbench.corpus.logs.entries import LogEntry
from safedialbench.corpus.logs.joining import replies_in
from safedialbench.errors import RunError

FileOrder = Literal["oldest first", "newest first", "mixed"]
_Key = tuple[str, str]


class Grouping:
    """Holds a log's entries in a temporary database, so that memory grows with its ids and not its text."""

    def __init__(self, entries: Iterable[LogEntry]) -> None:
        # SQLite keeps a database with no name in a file that only this process can open, and deletes it.
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._groups: dict[_Key, int] = {}
        self._conversation_of_trace: dict[str, str] = {}
        self._traces_ending: dict[int, list[_Key]] = {}
        self._openings: dict[_Key, tuple[int, int]] = {}
        self._last_times: dict[int, tuple[float | None, ...]] = {}
        self._directions: dict[str, set[bool]] = {}
        try:
            self._database.execute("CREATE TABLE entries (owner INTEGER, entry BLOB)")
            self._database.executemany("INSERT INTO entries VALUES (?, ?)", map(self._row, entries))
            self._database.execute("CREATE INDEX by_owner ON entries (owner)")
            self._database.executemany("UPDATE entries SET owner = ? WHERE owner = ?", self._moves())
        except sqlite3.Error as error:
            raise RunError(
                f"cannot sort the log in the temporary folder ({error}); make room there, or set TMPDIR."
            ) from error

    def __iter__(self) -> Iterator[list[LogEntry]]:
        """The entries of each id, in the order of the files."""
        rows = self._database.execute("SELECT owner, entry FROM entries ORDER BY owner, rowid")
        for _, group in groupby(rows, itemgetter(0)):
            yield [pickle.loads(row[1]) for row in group]

    def file_order(self, file: str) -> FileOrder:
        """How the file's rows run within its conversations, which settles the order of rows with one time."""
        rises = self._directions.get(file, {True})
        return "mixed" if len(rises) == 2 else "oldest first" if True in rises else "newest first"

    def _row(self, entry: LogEntry) -> tuple[int, bytes]:
        if entry.conversation:
            key = "conversation", entry.conversation
        elif entry.form == "line":
            key = "line", entry.own_id or entry.name
        else:
            key = "trace", entry.trace or f"{entry.file}:{entry.line}"
        owner = self._groups.setdefault(key, len(self._groups))
        if entry.trace and entry.conversation:
            self._conversation_of_trace[entry.trace] = entry.conversation
        if key[0] == "trace" and (entry.history or entry.new):
            self._note_history(key, entry)
        if entry.form == "row" and (times := entry.times or (entry.number,)):
            pairs = zip(self._last_times.get(owner, ()), times, strict=False)
            rises = {now > then for then, now in pairs if then is not None and now not in (None, then)}
            if len(rises) == 1:
                self._directions.setdefault(entry.file, set()).update(rises)
            self._last_times[owner] = times
        return owner, pickle.dumps(entry)

    def _note_history(self, trace: _Key, entry: LogEntry) -> None:
        before, after = replies_in(entry.history), replies_in(entry.history + entry.new)
        opening = len(before), hash(before)
        self._openings[trace] = min(self._openings.get(trace, opening), opening)
        if after != before and trace not in (ending := self._traces_ending.setdefault(hash(after), []))[-1:]:
            ending.append(trace)

    def _moves(self) -> Iterator[tuple[int, int]]:
        """Give each trace to its conversation, as pairs of the new owner and the old.

        Often only one span of a trace names the conversation. Where none does, a trace continues the one
        whose last reply its own history ends with.
        """
        for (kind, trace), owner in self._groups.items():
            if kind == "trace" and trace in self._conversation_of_trace:
                self._groups[kind, trace] = self._groups["conversation", self._conversation_of_trace[trace]]
                yield self._groups[kind, trace], owner
        for key, (length, history) in sorted(self._openings.items(), key=itemgetter(1)):
            earlier = self._traces_ending.get(history) if length else None
            if earlier and key[1] not in self._conversation_of_trace:
                # Two conversations may open with the same words; each then continues one of them.
                parent = earlier.pop() if earlier[1:] else earlier[0]
                owner, self._groups[key] = self._groups[key], self._groups[parent]
                yield self._groups[key], owner
