"""What every log format yields, and the record of how a log was read."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from safedialbench.core.records import Message

Form = Literal["row", "line", "call"]
"""A row of a message table, a line that holds a list of messages, or a call that a tracing tool recorded."""

UNREADABLE = Message("assistant", "")
"""Stands for a message of the assistant whose text could not be found. It becomes a gap."""


class LogEntry(NamedTuple):
    """One row, line or span of a log.

    Every message of the assistant here is a reply that a user saw. A tool call has the role `tool`.
    """

    form: Form
    history: tuple[Message, ...] = ()
    """Messages that other entries of the conversation may hold too."""
    new: tuple[Message, ...] = ()
    """Messages that were written at this point of the conversation."""
    conversation: str = ""
    """The id that the log gives the conversation, if it gives one."""
    name: str = ""
    """A line's own id, which tells it from every other line."""
    own_id: str = ""
    """A line's `id`, which may be the conversation's or only the line's."""
    trace: str = ""
    """The id shared by all the calls that were made for one message of the user."""
    is_outermost: bool = False
    """Whether this call stands for the whole trace, so that its output is what the user saw."""
    times: tuple[float | None, ...] = ()
    """Its time with the month read first, and with the day read first. None marks an impossible date."""
    number: float | None = None
    """Its position in the conversation, where the log has a column for that."""
    language: str = ""
    group: str = ""
    file: str = ""
    line: int = 0


@dataclass
class LogReading:
    """How the logs were read, for the user to check before anything is paid for."""

    forms: dict[str, None] = field(default_factory=dict)
    """A sentence for each file on its format and columns, without repeats."""
    left_out: Counter[str] = field(default_factory=Counter)
    """Counts of what might have been judged and is not, by a phrase that follows the number."""
    passed_over: Counter[str] = field(default_factory=Counter)
    """The same for what holds no reply, which the report need not mention."""
    doubts: Counter[str] = field(default_factory=Counter)
    """Counts of what was judged but may have been misread, by a phrase that follows the number."""
    unread_keys: set[str] = field(default_factory=set)
    """Keys that held text in messages of the assistant that could not be read."""
