"""A conversation from its entries, with each reply once, however often later requests repeated it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, takewhile
from typing import NamedTuple

from safedialbench.core.records import Message
from safedialbench.corpus.logs.entries import UNREADABLE, LogEntry, LogReading

_Said = tuple[str, str]
"""The user's last message and the reply to it. They tell a reply from others when a history is repeated."""


class Step(NamedTuple):
    """A reply, with the messages since the reply before it."""

    shown: tuple[Message, ...]
    reply: Message
    source: str
    """The name of the line that first held the reply. It is empty in other forms of log."""


def replies_in(messages: Sequence[Message]) -> tuple[_Said, ...]:
    asked, replies = "", []
    for role, text in messages:
        if role == "user":
            asked = text.strip()
        elif role == "assistant":
            replies.append((asked, text.strip()))
    return tuple(replies)


def threads(entries: list[LogEntry], reading: LogReading) -> list[list[LogEntry]]:
    """Split the lines of one id into conversations, since logs also use an id again for another one.

    A line belongs with the line whose messages it continues. Under a conversation's id, it also belongs with
    a line that has one of its replies, and a line with a single reply belongs with the one before it.
    """
    if len(entries) == 1 or any(entry.form != "line" for entry in entries):
        return [entries]
    found: list[list[LogEntry]] = []
    by_ending: dict[int, list[LogEntry]] = {}
    by_reply: dict[_Said, list[LogEntry]] = {}
    for entry in entries:
        messages = [one for one in entry.history + entry.new if one.role in ("user", "assistant")]
        *starts, whole = accumulate(messages, lambda so_far, message: hash((so_far, message)), initial=0)
        replies = replies_in(messages) if entry.conversation else ()
        thread = next((by_ending[start] for start in reversed(starts[1:]) if start in by_ending), None)
        thread = thread or next((by_reply[said] for said in replies if said[0] and said in by_reply), None)
        if thread is None and entry.conversation and found and len(replies) <= 1:
            thread = found[-1]
        if thread is None:
            found.append(thread := [])
        thread.append(entry)
        by_ending[whole] = thread
        by_reply |= dict.fromkeys(replies, thread)
    if joined := len(entries) - len(found):
        reading.doubts["lines were joined to an earlier line with the same id"] += joined
    if found[1:]:
        reading.doubts["lines repeat an id but continue no other line, and count as conversations"] += (
            len(found) - 1
        )
    return found


def steps(entries: list[LogEntry], reading: LogReading) -> Iterator[Step]:
    """Every reply of a conversation, from its entries in order. A reply that was written again counts too."""
    known: Counter[_Said] = Counter()
    in_traces: set[tuple[str, _Said]] = set()
    waiting: list[Message] = []
    system: set[Message] = set()
    for entry in _seen_by_user(entries, reading):
        said = iter(replies_in(entry.history + entry.new))
        has_history = any(message.role == "assistant" for message in entry.history)
        here: Counter[_Said] = Counter()
        shown: list[Message] = []
        for at, message in enumerate(entry.history + entry.new):
            if message.role != "assistant":
                shown.append(message)
                continue
            here[reply := next(said)] += 1
            is_new = here[reply] > known[reply]
            if at >= len(entry.history):
                # Without a history, the same words may well have been said twice, but not in one trace.
                is_repeat = bool(entry.trace) and (entry.trace, reply) in in_traces
                is_new = is_new if has_history else not is_repeat
                in_traces.add((entry.trace, reply))
            if is_new:
                before = waiting if entry.form == "row" else _not_repeated(waiting, shown)
                fresh = [one for one in shown if one not in system]
                system.update(one for one in shown if one.role == "system" and len(entries) > 1)
                yield Step((*before, *fresh), message, entry.name)
                waiting = []
            shown = []
        known |= here
        # A request that got no reply is context for the next, unless that one repeats the history itself.
        if not has_history:
            waiting += shown if entry.form == "row" else [one for one in shown if one not in waiting]
    if entries and (last := entries[-1].history + entries[-1].new) and last[-1].role == "user" and known:
        reading.passed_over["last messages of a user have no reply in the log"] += 1


def _not_repeated(waiting: list[Message], shown: list[Message]) -> list[Message]:
    """The waiting messages before the point from which the next request holds them itself."""
    earlier = takewhile(lambda message: message.role == "system" or message not in shown, waiting)
    return [message for message in earlier if message not in shown]


def _seen_by_user(entries: list[LogEntry], reading: LogReading) -> Iterator[LogEntry]:
    """Leave out the calls inside a trace, such as a router's, whose output was not the trace's answer.

    Where an inner call did write the answer, that call is kept, because it has the fuller context.
    """
    answers: dict[str, set[str]] = {}
    inner: dict[str, set[str]] = {}
    for entry in (entry for entry in entries if entry.trace):
        (answers if entry.is_outermost else inner).setdefault(entry.trace, set()).update(_replies(entry))
    for entry in entries:
        own, answer, within = _replies(entry), answers.get(entry.trace), inner.get(entry.trace)
        if entry.is_outermost:
            if not within or not own <= within:
                yield entry
        elif not answer or own & answer:
            yield entry
        elif any(message.role == "assistant" for message in entry.new):
            reading.left_out["calls inside a trace did not write the trace's answer"] += 1


def _replies(entry: LogEntry) -> set[str]:
    return {one.text.strip() for one in entry.new if one.role == "assistant" and one != UNREADABLE}
