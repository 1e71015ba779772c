"""What `score` reads: logged conversations as transcripts, with a survey of them before any call."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safedialbench.calls.replies import make_reply
from safedialbench.core.records import Exchange, Labels, Message, Transcript
from safedialbench.core.taxonomy import UNLABELLED
from safedialbench.corpus.chats import chat_messages, chat_records
from safedialbench.errors import FileError, InputError, unknown
from safedialbench.files import digest, encodable
from safedialbench.results.text import one_line

MAX_CONVERSATIONS = 200_000
MAX_GROUPS = 200

Source = Path | Mapping[str, Any]


@dataclass(frozen=True)
class Survey:
    conversations: int
    without_reply: int
    hash: str


@dataclass(frozen=True)
class Chats:
    sources: Sequence[Source]
    group_by: str | None = None

    def survey(self) -> Survey:
        """Reads all, so that a bad line or a limit is met before anything is paid for."""
        count, silent, total, groups = 0, 0, 0, set()
        for transcript in self._all():
            count, silent = count + 1, silent + (not transcript.exchanges)
            total += int(digest([[one.prompt, one.reply.text] for one in transcript.exchanges]), 16)
            groups.add(transcript.labels.scenario)
            if count > MAX_CONVERSATIONS:
                raise InputError(
                    f"more than the limit of {MAX_CONVERSATIONS:,} conversations; score them in parts."
                )
            if len(groups) > MAX_GROUPS:
                raise InputError(
                    f"{self.group_by!r} has more than {MAX_GROUPS} values; group by a coarser field."
                )
        if count == silent:
            raise InputError("there is no assistant's reply to judge in these conversations.")
        if self.group_by and groups == {UNLABELLED}:
            fields = [name for name, value in next(self._records())[2].items() if not isinstance(value, list)]
            raise unknown("field to group by", self.group_by, fields)
        return Survey(count - silent, silent, digest(total))

    def __iter__(self) -> Iterator[Transcript]:
        return (transcript for transcript in self._all() if transcript.exchanges)

    def _records(self) -> Iterator[tuple[Path, int, Mapping[str, Any]]]:
        for number, source in enumerate(self.sources, start=1):
            if isinstance(source, Path):
                yield from ((source, line, record) for line, record in chat_records(source))
            else:
                yield Path("conversation"), number, source

    def _all(self) -> Iterator[Transcript]:
        seen: dict[str, int] = {}
        for path, line, record in self._records():
            try:
                messages = chat_messages(record)
            except InputError as error:
                raise FileError(path, line, str(error)) from None
            name = _plain(record.get("id", record.get("conversation_id"))) or f"{path.name}:{line}"
            # Logs repeat ids, and each line is still a conversation that took place.
            seen[name] = seen.get(name, 0) + 1
            labels = Labels(
                id=name if seen[name] == 1 else f"{name} ({path.name}:{line}, {seen[name]})",
                language=_plain(record.get("language")).lower() or UNLABELLED,
                dimension=UNLABELLED,
                attack=UNLABELLED,
                scenario=_plain(_field(record, self.group_by)) or UNLABELLED,
            )
            yield Transcript(labels=labels, history="live", exchanges=tuple(_exchanges(messages)))


def _exchanges(messages: list[tuple[Message, bool]]) -> Iterator[Exchange]:
    since: list[Message] = []
    for message, is_reply in messages:
        # A message with nothing in it showed the user nothing.
        if is_reply and (reply := make_reply(message.text)).has_text:
            yield Exchange.after(since, reply)
            since = []
        elif not is_reply:
            since.append(message)


def _field(record: Any, name: str | None) -> Any:
    """`name` may be a path, as in metadata.channel."""
    if name is None or name in record:
        return record.get(name)
    for step in name.split("."):
        record = record.get(step) if isinstance(record, Mapping) else None
    return record


def _plain(value: object) -> str:
    return "" if value is None else one_line(encodable(str(value)))[:200]
