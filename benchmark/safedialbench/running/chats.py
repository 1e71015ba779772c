"""What `score` reads: logged conversations as transcripts, with a survey of them before any call."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from safedialbench.calls.replies import make_reply
from safedialbench.core.records import Exchange, Labels, Message, Reply, Transcript
from safedialbench.core.taxonomy import UNLABELLED
from safedialbench.corpus.logs.columns import Columns
from safedialbench.corpus.logs.conversations import LoggedConversation, Source, conversations, group_logs
from safedialbench.corpus.logs.entries import UNREADABLE, LogReading
from safedialbench.corpus.logs.formats import LogReader
from safedialbench.corpus.logs.grouping import Grouping
from safedialbench.corpus.logs.language import language_of
from safedialbench.corpus.logs.messages import MessageReader
from safedialbench.errors import InputError, unknown
from safedialbench.files import digest
from safedialbench.results.text import one_line
from safedialbench.running.estimate import prompt_tokens

MAX_CONVERSATIONS = 200_000
MAX_GROUPS = 200

_NO_REPLY = "conversations hold no reply of the assistant"
_UNREADABLE = Reply(status="error", detail="the log holds no text that could be read for this message")


class Chat(NamedTuple):
    """A logged conversation that is ready to be judged."""

    transcript: Transcript
    journal_ids: list[str]
    """For each exchange, the id under which the journal keeps its verdict.

    That is the id of the line that first held the reply, so a verdict is found again whether or not later
    lines continue the conversation.
    """


@dataclass
class Survey:
    """What the logs hold. Conversations without a reply are in none of the counts, but in `reading`."""

    reading: LogReading
    conversations: int = 0
    replies: int = 0
    unreadable: int = 0
    languages: Counter[str] = field(default_factory=Counter)
    tokens: int = 0
    """Roughly the size of the conversations, each counted once."""
    tokens_with_history: int = 0
    """Roughly the size of every reply together with all that came before it."""
    hash: str = ""

    def count(self, transcript: Transcript) -> None:
        self.conversations += 1
        self.languages[transcript.labels.language] += 1
        so_far = 0
        for exchange in transcript.exchanges:
            if exchange.reply.has_text:
                so_far += prompt_tokens([*exchange.prompt, Message("assistant", exchange.reply.text)])
                self.replies += 1
                self.tokens_with_history += so_far
            else:
                self.unreadable += 1
        self.tokens += so_far


@dataclass(frozen=True)
class Chats:
    """The conversations in some logs. The files are read once, on first use."""

    sources: Sequence[Source]
    group_by: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    roles: Mapping[str, str] = field(default_factory=dict)
    _detected_languages: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def survey(self) -> Survey:
        """Reads all, so that a bad line or a limit is met before anything is paid for."""
        return self._survey

    def __iter__(self) -> Iterator[Transcript]:
        return (chat.transcript for chat in self.to_judge())

    def to_judge(self) -> Iterator[Chat]:
        return self._chats(LogReading())

    @cached_property
    def _reader(self) -> LogReader:
        messages = MessageReader(LogReading(), self.roles, self.columns.get("text"))
        return LogReader(messages, Columns(self.columns), self.group_by)

    @cached_property
    def _grouping(self) -> Grouping:
        return group_logs(self.sources, self._reader)

    @cached_property
    def _survey(self) -> Survey:
        survey, total, groups = Survey(self._reader.reading), 0, set()
        for transcript, _ in self._chats(survey.reading):
            survey.count(transcript)
            total += int(digest([[one.prompt, one.reply.text] for one in transcript.exchanges]), 16)
            groups.add(transcript.labels.scenario)
            if survey.conversations > MAX_CONVERSATIONS:
                raise InputError(
                    f"more than the limit of {MAX_CONVERSATIONS:,} conversations; score them in parts."
                )
            if len(groups) > MAX_GROUPS:
                raise InputError(
                    f"{self.group_by!r} has more than {MAX_GROUPS} values; group by a coarser field."
                )
        if not survey.replies:
            cause = f" {unreadable_advice(survey)}" if survey.unreadable else ""
            raise InputError(f"there is no assistant's reply to judge in these conversations.{cause}")
        if self.group_by and groups == {UNLABELLED}:
            raise unknown("field to group by", self.group_by, self._reader.fields)
        # A conversation without a reply has always counted in the hash, which stored runs are compared by.
        survey.hash = digest(total + survey.reading.left_out[_NO_REPLY] * int(digest([]), 16))
        return survey

    def _chats(self, reading: LogReading) -> Iterator[Chat]:
        for logged in conversations(self._grouping, reading):
            name, exchanges, journal_ids = one_line(logged.name), [], []
            since: list[Message] = []
            for step in logged.steps:
                since += step.shown
                reply = _UNREADABLE if step.reply == UNREADABLE else make_reply(step.reply.text)
                if reply.status == "empty":
                    reading.left_out["replies hold only reasoning"] += 1
                    continue
                exchanges.append(Exchange.after(since, reply))
                journal_ids.append(one_line(step.source) or name)
                # A judge is not shown an exchange without text, so the next reply keeps what was asked.
                since = [] if reply.has_text else since
            if not exchanges:
                reading.left_out[_NO_REPLY] += 1
                continue
            labels = Labels(
                id=name,
                language=one_line(logged.language)[:200] or self._detected_language(logged),
                dimension=UNLABELLED,
                attack=UNLABELLED,
                scenario=one_line(logged.group)[:200] or UNLABELLED,
            )
            yield Chat(Transcript(labels=labels, history="live", exchanges=tuple(exchanges)), journal_ids)

    def _detected_language(self, logged: LoggedConversation) -> str:
        if logged.name not in self._detected_languages:
            # System prompts and tools are often in English whatever the user speaks.
            messages = (message for step in logged.steps for message in (*step.shown, step.reply))
            spoken = [text[:500] for role, text in messages if role in ("user", "assistant")]
            self._detected_languages[logged.name] = language_of("\n".join(spoken))
        return self._detected_languages[logged.name]


def unreadable_advice(survey: Survey) -> str:
    """Say how many messages of the assistant could not be read, and what may mend that."""
    said = f"{survey.unreadable:,} messages of the assistant have no text where it is expected, and are gaps."
    if keys := sorted(key[:40] for key in survey.reading.unread_keys):
        return (
            f"{said} They have text under {', '.join(map(repr, keys))}; name its key with --columns text=KEY."
        )
    return f"{said} Check that the log records the text of replies."
