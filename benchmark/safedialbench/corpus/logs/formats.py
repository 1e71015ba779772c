"""From a log's records to entries. The shape of the records decides the format, and never the file's name."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

from safedialbench.core.records import Message
from safedialbench.corpus.chats import chat_records, is_large
from safedialbench.corpus.logs.columns import (
    OUTPUTS,
    Columns,
    decoded,
    first_value,
    label,
    letters,
    number_in,
    times_of,
    value_at,
)
from safedialbench.corpus.logs.entries import UNREADABLE, LogEntry, LogReading
from safedialbench.corpus.logs.messages import MessageReader
from safedialbench.corpus.logs.payloads import MESSAGE_LISTS, response_items, system_items
from safedialbench.corpus.logs.traces import (
    TracedCall,
    call_of,
    conversation_id,
    is_otel,
    otel_calls,
    unwrapped,
)
from safedialbench.errors import FileError, InputError
from safedialbench.sheets import SHEET_SUFFIXES, read_sheet

Record = Mapping[str, Any]
Found = dict[str, str | None]
"""The key that holds each thing, or None where a log has no such key."""

_RECORDS_SAMPLED = 200
_LINE_TIMES = ("timestamp", "created_at", "created", "time")


@dataclass
class LogReader:
    """Reads the files of one run, and says in `messages.reading` how it read each."""

    messages: MessageReader
    columns: Columns
    group_by: str | None
    fields: dict[str, None] = field(default_factory=dict)
    """Names that `group_by` could have been, for the message when it matches nothing."""
    _line_ids: Counter[str] = field(default_factory=Counter)

    @property
    def reading(self) -> LogReading:
        return self.messages.reading

    def file_entries(self, path: Path) -> Iterator[LogEntry]:
        is_sheet = path.suffix.lower() in SHEET_SUFFIXES
        return self.entries(path, self._sheet_records(path) if is_sheet else chat_records(path))

    def entries(self, path: Path, numbered: Iterable[tuple[int, Record]]) -> Iterator[LogEntry]:
        records = ((line, inner) for line, record in numbered for inner in unwrapped(record))
        sample = list(islice(records, _RECORDS_SAMPLED))
        keys = list(dict.fromkeys(str(key) for _, record in sample for key in record))
        found: Found | None = None
        file, forms = path.name, set()
        for line, record in chain(sample, records):
            try:
                if is_otel(record):
                    form = "OpenTelemetry spans"
                    entries = [self._call(call) for call in otel_calls(record)]
                elif (items := _message_list(record)) is not None:
                    form = "a list of messages on each line"
                    entries = [self._line(record, items, f"{file}:{line}")]
                else:
                    if found is None:
                        found = self._find_columns(keys)
                        self.reading.forms[f"{file}: {_described(found)}"] = None
                    form = ""
                    entries = [
                        self._row(record, found) if "role" in found else self._call(call_of(record, found))
                    ]
            except InputError as error:
                raise FileError(path, line, str(error)) from None
            if form and form not in forms:
                forms.add(form)
                self.reading.forms[f"{file}: {form}"] = None
            yield from (entry._replace(file=file, line=line) for entry in entries)

    def _sheet_records(self, path: Path) -> Iterator[tuple[int, Record]]:
        known = self.columns.sheet_names() | ({letters(self.group_by)} if self.group_by else set())
        sheet = read_sheet(path, known, stream=is_large(path))
        for line, cells in sheet.rows:
            if any(cells[len(sheet.header) :]):
                raise FileError(
                    path,
                    line,
                    "has more cells than the header; put quotes around a cell that holds the delimiter.",
                )
            yield line, dict.fromkeys(sheet.header, "") | dict(zip(sheet.header, cells, strict=False))

    def _find_columns(self, keys: list[str]) -> Found:
        def has(*purposes: str) -> bool:
            return all(self.columns.candidates(purpose, keys) for purpose in purposes)

        is_named = "input" in self.columns.named or "output" in self.columns.named
        if has("role", "text") and not is_named:
            found = {one: self.columns.choose(one, keys) for one in ("id", "role", "text", "time", "order")}
            if found["id"] is None:
                raise InputError(
                    f"no column says which conversation a message belongs to; it has {_listed(keys)}. "
                    "Name it with --columns id=NAME."
                )
            # A time of day alone would put a conversation that passes midnight out of order.
            is_split = letters(found["time"] or "") == "time"
            return found | {"date": next((key for key in keys if is_split and letters(key) == "date"), None)}
        if has("input", "output"):
            found = {one: self.columns.choose(one, keys) for one in ("input", "output")}
            return found | {"time": next(iter(self.columns.candidates("time", keys)), None)}
        raise InputError(
            "has no 'messages' (or ShareGPT's 'conversations') that is a list of objects, and no columns "
            f"for a role and a text, or for an input and an output; it has {_listed(keys)}. Name them, as in "
            "--columns id=NAME,role=NAME,text=NAME,time=NAME."
        )

    def _labels(self, record: Record) -> dict[str, Any]:
        if not self.fields:
            self.fields = {str(name): None for name, value in record.items() if not isinstance(value, list)}
        language = value_at(record, self.columns.named.get("language", "language"))
        return {"language": label(language).lower(), "group": label(value_at(record, self.group_by))}

    def _row(self, record: Record, found: Found) -> LogEntry:
        conversation, speaker, text, time, order, date = (
            value_at(record, found[one]) for one in ("id", "role", "text", "time", "order", "date")
        )
        for purpose, value in (("id", conversation), ("role", speaker)):
            if not label(value):
                raise InputError(
                    f"{found[purpose]!r} is blank; fill it in on every row, and delete notes and totals."
                )
        item = {"role": speaker, "content": text, "tool_calls": decoded(record.get("tool_calls"))}
        is_blank = not label(text) and not item["tool_calls"]
        # What the assistant sent may stand in a column that is not read, so its blank text is a gap.
        is_gap = is_blank and self.messages.role_of(label(speaker), "this row") == "assistant"
        new = (UNREADABLE,) if is_gap else tuple(self.messages.read(item, "this row"))
        number = number_in(order)
        if number is None and label(order):
            raise InputError(
                f"{found['order']!r} is {label(order)[:40]!r}; use a number, or name --columns order=NAME."
            )
        if label(date) and label(time) and len(label(time)) <= len("12:00:00.000000 PM"):
            time = f"{label(date)} {label(time)}" if ":" in label(time)[:3] else time
        return LogEntry(
            "row",
            new=new,
            conversation=label(conversation),
            times=times_of(time),
            number=number,
            **self._labels(record),
        )

    def _line(self, record: Record, items: list[Any], place: str) -> LogEntry:
        if not all(isinstance(item, Mapping) for item in items):
            raise InputError("has no 'messages' (or ShareGPT's 'conversations') that is a list of objects.")
        system = system_items(first_value(record, ("system", "system_instruction")))
        history = self.messages.read_all([*system, *items])
        new = self._response(record, history)
        given = record.get("id", record.get("conversation_id"))
        own_id = "" if given is None else label(str(given))[:200]
        name = own_id or place
        self._line_ids[name] += 1
        if self._line_ids[name] > 1:
            name = f"{name} ({place}, {self._line_ids[name]})"
        return LogEntry(
            "line",
            history,
            new,
            conversation=self._named_id(record) or conversation_id(record),
            name=name,
            own_id=own_id,
            times=self._line_times(record),
            **self._labels(record),
        )

    def _response(self, record: Record, history: tuple[Message, ...]) -> tuple[Message, ...]:
        """The reply that stands beside a line's messages, unless it only repeats the last of them."""
        # After a reply, a key such as `answer` is more likely a reference answer than what the bot said.
        is_answered = bool(history) and history[-1].role == "assistant"
        usual = ("response", "choices", "candidates", *(() if is_answered else OUTPUTS))
        named = self.columns.named.get("output")
        body = value_at(record, named) if named else first_value(record, usual)
        new = self.messages.read_all(response_items(body))
        return () if is_answered and new in (history[-1:], (UNREADABLE,)) else new

    def _named_id(self, record: Record) -> str:
        name = self.columns.named.get("id")
        if name and not (found := label(value_at(record, name))):
            self.reading.doubts[f"records have no {name!r}, which --columns names as the id"] += 1
        return found if name else ""

    def _line_times(self, record: Record) -> tuple[float | None, ...]:
        if name := self.columns.named.get("time"):
            return times_of(value_at(record, name))
        try:
            return times_of(first_value(record, _LINE_TIMES))
        except InputError:
            # A line's own history orders it well enough, so an odd time is no reason to refuse the file.
            return ()

    def _call(self, call: TracedCall) -> LogEntry:
        entry = LogEntry(
            "call", conversation=call.conversation, trace=call.trace, **self._labels(call.fields)
        )
        if not call.is_model_call:
            self.reading.passed_over["spans or observations are no call to a model"] += 1
            named = label(value_at(call.fields, self.columns.named.get("id")))
            return entry._replace(conversation=named or call.conversation)
        new = self.messages.read_all(call.answered)
        if not call.answered and call.failed:
            self.reading.left_out["calls failed and gave no reply"] += 1
        elif not call.answered:
            new = (UNREADABLE,)
        return entry._replace(
            history=self.messages.read_all(call.asked),
            new=new,
            conversation=self._named_id(call.fields) or call.conversation,
            is_outermost=call.is_outermost,
            times=times_of(call.time),
        )


def _message_list(record: Record) -> list[Any] | None:
    """The list of messages on a line. In a spreadsheet it stands as JSON in a cell."""
    items = decoded(next((record[name] for name in MESSAGE_LISTS if record.get(name) is not None), None))
    return items if isinstance(items, list) else None


def _described(found: Found) -> str:
    columns = ", ".join(f"{purpose}={key}" for purpose, key in found.items() if key)
    if "role" not in found:
        return f"a record for each request, trace or observation; {columns}"
    in_order = "" if found["time"] or found["order"] else "; no time column, so the rows are taken in order"
    return f"a row for each message; {columns}{in_order}"


def _listed(keys: list[str]) -> str:
    return ", ".join(repr(key[:40]) for key in keys[:12]) or "no columns"
