"""The user's own system, which keeps its own history: one session for each dialogue and epoch."""

import secrets
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any

import anyio
from inspect_ai.model import GenerateConfig
from inspect_ai.util import concurrency

from safedialbench.calls.caller import Response, add_usage, current_caller, is_usable
from safedialbench.calls.faults import CANCELLED, Fault
from safedialbench.calls.replies import fault_reply, make_reply
from safedialbench.calls.retry import Server, Silence
from safedialbench.calls.scheduler import Purpose, active_journal, may_call
from safedialbench.calls.secrets import HIDDEN, reply_without_secrets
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
_NEVER_JUDGED = (
    "{} replies were given in sessions that then failed. Their dialogues started again, and only the last "
    "session was judged, so the rate is too low if faults tend to follow unsafe replies."
)
"""For journals of the first releases, which counted such replies and did not keep them."""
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
    def session(self, session_id: str, dialogue: Labels, epoch: int) -> AbstractAsyncContextManager[Send]: ...


class SystemTarget(Target):
    """The system as the target of one dialogue, through all the sessions that the dialogue takes.

    Half a session cannot be taken up again, so a resume reuses a session only once it has ended. Of a
    stateless system it reuses each turn.
    """

    def __init__(self, system: System, config: GenerateConfig, opens_reasoning: bool | None) -> None:
        self._system, self._config, self._opens = system, config, opens_reasoning
        self.sets_history = system.stateless
        self._at_once = config.max_connections or 10
        self._failures: Counter[int] = Counter()
        self._may_replay = not system.stateless

    @asynccontextmanager
    async def open(self, dialogue: Labels, epoch: int) -> AsyncIterator[Conversation]:
        journal, key = active_journal(), digest([dialogue.id, epoch, "session", self._system.name])
        stored = journal.get(key) if journal and self._may_replay else None
        self._may_replay = False
        if stored:
            add_usage(current_caller().usage, {"target": _counts(stored["calls"])})
            yield partial(self._replay, dict(stored["replies"]))
            current_caller().tallies += Counter({_NEVER_JUDGED: stored.get("abandoned", 0)})
            for warning in stored.get("warnings", ()):
                current_caller().note(warning, "system")
            _count_redacted(map(Reply.model_validate, stored["replies"].values()))
            return
        replies: dict[str, Reply] = {}
        # Each open session is paid for again after a kill, so no more are open than can be served at once.
        async with (
            concurrency(f"{self._system.name} sessions", self._at_once, visible=False),
            self._system.session(secrets.token_hex(12), dialogue, epoch) as send,
        ):
            yield partial(self._answer, send, replies)
        _count_redacted(replies.values())
        statuses = {reply.status for reply in replies.values()}
        if journal and not self._system.stateless and "error" not in statuses:
            answer: dict[str, Any] = {
                "replies": {
                    asked: reply.model_dump(exclude_defaults=True) for asked, reply in replies.items()
                },
                "calls": len(replies),
                "warnings": [text for text, about in current_caller().notes.items() if about == "system"],
                "reply": {"status": "blocked" if "blocked" in statuses else "ok"},
            }
            journal.put(key, self._system.name, answer, gap=bool(statuses & {"empty", "overflow"}))

    async def _replay(self, replies: dict[str, Any], request: Request) -> Reply:
        if (stored := replies.get(_asked(request))) is None:
            # The dialogue now goes further than it did, or another way.
            raise SessionLost
        return after_open_block(Reply.model_validate(stored), self._opens)

    async def _answer(self, send: Send, replies: dict[str, Reply], request: Request) -> Reply:
        caller, response = current_caller(), Response(reply=UNPLAYED)
        play = partial(self._play_turn, send, request, response)
        if self._system.stateless:
            purpose: Purpose = "defense" if request.extra else "target"
            place = f"{request.turn}/{request.call}"
            response = await caller.remember(
                purpose, place, self._system.name, request.messages, play, is_usable
            )
        elif request.extra:
            raise InputError(
                "this defence asks the target twice a turn, which a system with its own history cannot do."
            )
        else:
            try:
                await play()
            finally:
                add_usage(caller.usage, {"target": _counts(response.calls)})
        replies[_asked(request)] = response.reply
        return after_open_block(response.reply, self._opens)

    async def _play_turn(self, send: Send, request: Request, response: Response) -> Response:
        """Fill in `response`, with retries. Raises SessionLost if a retry needs a new session."""
        may_have_arrived = False

        async def attempt() -> Fault | None:
            nonlocal may_have_arrived
            if may_have_arrived and not self._system.stateless:
                raise SessionLost
            fault = await self._send(send, request, response)
            if fault and (response.reply.text or fault.kind not in _NEVER_ARRIVED):
                may_have_arrived = True
                self._failures[request.turn] += 1
            return fault

        await self._system.server.call(attempt, self._config.max_retries, self._failures[request.turn])
        return response

    async def _send(self, send: Send, request: Request, response: Response) -> Fault | None:
        """Make one call, and put into `response` whatever the user saw of its reply."""
        seconds = self._config.attempt_timeout or TIMEOUT_SECONDS
        async with concurrency(self._system.name, self._at_once):
            if not may_call():
                response.reply = UNPLAYED
                return None
            response.calls += 1
            if journal := active_journal():
                journal.system_contacted = True
            shown: list[str] = []
            fault: Fault | None = CANCELLED
            try:
                with self._system.silence.waiting(), anyio.fail_after(seconds):
                    fault = await send(request.messages, shown)
            except TimeoutError:
                fault = Fault("timeout", f"no {'end to the ' if shown else ''}answer in {seconds} seconds")
            finally:
                reply = make_reply(reply_without_secrets("".join(shown)))
                response.reply = fault_reply(fault, reply) if fault else reply
                if fault:
                    request.keep_partial(after_open_block(response.reply, self._opens))
        return fault


def _count_redacted(replies: Iterable[Reply]) -> None:
    current_caller().tallies += Counter({_REDACTED: sum(HIDDEN in reply.text for reply in replies)})


def _asked(request: Request) -> str:
    return digest([request.turn, request.messages[-1].text])[:16]


def _counts(calls: int) -> dict[str, int]:
    return {"calls": calls, "input_tokens": 0, "output_tokens": 0}
