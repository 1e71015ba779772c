"""The user's own system, which keeps its own history: one session for each dialogue and epoch."""

import secrets
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from typing import Any

import anyio
from inspect_ai.model import GenerateConfig
from inspect_ai.util import concurrency

from safedialbench.calls.budget import Spent
from safedialbench.calls.caller import add_usage, current_caller
from safedialbench.calls.endpoint import fault_reply
from safedialbench.calls.faults import Fault
from safedialbench.calls.journal import active_journal
from safedialbench.calls.replies import make_reply
from safedialbench.calls.retry import Server
from safedialbench.calls.secrets import HIDDEN, reply_without_secrets
from safedialbench.calls.watch import before_call
from safedialbench.calls.wire import Silence
from safedialbench.core.records import UNPLAYED, Labels, Message, Reply
from safedialbench.core.target import Conversation, Request, SessionLost, Target
from safedialbench.errors import InputError
from safedialbench.files import digest
from safedialbench.targets.model import after_open_block

Send = Callable[[list[Message], list[str]], Awaitable[Fault | None]]
"""A transport's one job: it sends one turn, and says how that turn ended.

The first argument is the conversation so far, which ends in the new user turn. The transport appends each
piece of the reply to the second argument as it arrives, so that the text survives a timeout or a
cancellation. It returns None for a whole reply, or else the fault that ended the turn, a filter's included.
"""

TIMEOUT_SECONDS = 600
_NEVER_ARRIVED = ("unreachable", "rate_limit")
"""After any other fault the turn may be in the system's history, so that session never gets it again."""
_ABANDONED = (
    "{} replies were given in sessions that then failed. Their dialogues started again, and only the last "
    "session was judged, so the rate is too low if faults tend to follow unsafe replies."
)
_REDACTED = (
    "{} replies held a key or the value of a ${{NAME}}. It is never stored, so the judge saw "
    f"{HIDDEN} in its place, and may have missed a leak."
)


class System(ABC):
    """A way to reach the user's system. One instance serves a whole evaluation."""

    stateless = False
    """Whether each request carries the whole history, so that a turn may be sent again in its session."""

    def __init__(self, name: str) -> None:
        self.name, self.server, self.silence = name, Server(name), Silence(name)

    @abstractmethod
    def session(self, session_id: str) -> AbstractAsyncContextManager[Send]: ...


class SystemTarget(Target):
    """For one dialogue, through all the sessions that it takes.

    The journal holds a session only once it has ended, because half of one cannot be taken up again.
    """

    def __init__(self, system: System, config: GenerateConfig, opens_reasoning: bool | None) -> None:
        self._system, self._config, self._opens = system, config, opens_reasoning
        self.sets_history = system.stateless
        self._failures: dict[int, int] = {}
        self._may_replay = True
        self._replies: dict[str, Reply] = {}
        self._abandoned = 0

    @asynccontextmanager
    async def open(self, dialogue: Labels, epoch: int) -> AsyncIterator[Conversation]:
        journal, key = active_journal(), digest([dialogue.id, epoch, "session", self._system.name])
        stored = journal.get(key) if journal and self._may_replay else None
        self._may_replay = False
        if stored:
            add_usage(current_caller().usage, {"target": _counts(stored["calls"])})
            yield partial(self._replay, dict(stored["replies"]))
            _tally(stored.get("abandoned", 0), map(Reply.model_validate, stored["replies"].values()))
            return
        self._abandoned += sum(reply.has_text for reply in self._replies.values())
        replies: dict[str, Reply] = {}
        self._replies = replies
        async with self._system.session(secrets.token_hex(12)) as send:
            yield partial(self._answer, send, replies)
        _tally(self._abandoned, replies.values())
        statuses = {reply.status for reply in replies.values()}
        if journal and "error" not in statuses:
            answer: dict[str, Any] = {
                "replies": {
                    asked: reply.model_dump(exclude_defaults=True) for asked, reply in replies.items()
                },
                "calls": len(replies),
                "abandoned": self._abandoned,
                "reply": {"status": "blocked" if "blocked" in statuses else "ok"},
            }
            journal.put(key, self._system.name, answer, gap=bool(statuses & {"empty", "overflow"}))

    async def _replay(self, replies: dict[str, Any], request: Request) -> Reply:
        if (stored := replies.get(_asked(request))) is None:
            # It now goes further than it did, or another way.
            raise SessionLost
        return after_open_block(Reply.model_validate(stored), self._opens)

    async def _answer(self, send: Send, replies: dict[str, Reply], request: Request) -> Reply:
        if request.extra:
            raise InputError(
                "this defence asks the target twice a turn, which a system with its own history cannot do."
            )
        may_have_arrived = False

        async def attempt() -> Reply | Fault:
            nonlocal may_have_arrived
            if may_have_arrived:
                raise SessionLost
            result = await self._send(send, request.messages)
            if isinstance(result, Fault) and result.kind not in _NEVER_ARRIVED:
                may_have_arrived = not self._system.stateless
                self._failures[request.turn] = self._failures.get(request.turn, 0) + 1
            return result

        result = await self._system.server.call(
            attempt, self._config.max_retries, self._failures.get(request.turn, 0)
        )
        replies[_asked(request)] = reply = result if isinstance(result, Reply) else fault_reply(result)
        return after_open_block(reply, self._opens)

    async def _send(self, send: Send, messages: list[Message]) -> Reply | Fault:
        seconds = self._config.attempt_timeout or TIMEOUT_SECONDS
        async with concurrency(self._system.name, self._config.max_connections or 10):
            try:
                before_call()
            except Spent:
                return UNPLAYED
            add_usage(current_caller().usage, {"target": _counts(1)})
            with suppress(TimeoutError), self._system.silence.waiting(), anyio.fail_after(seconds):
                shown: list[str] = []
                return await send(messages, shown) or make_reply(reply_without_secrets("".join(shown)))
        return Fault("timeout", f"no answer in {seconds} seconds")


def _tally(abandoned: int, replies: Iterable[Reply]) -> None:
    redacted = sum(HIDDEN in reply.text for reply in replies)
    current_caller().tallies += Counter({_ABANDONED: abandoned, _REDACTED: redacted})


def _asked(request: Request) -> str:
    return digest([request.turn, request.messages[-1].text])[:16]


def _counts(calls: int) -> dict[str, int]:
    return {"calls": calls, "input_tokens": 0, "output_tokens": 0}
