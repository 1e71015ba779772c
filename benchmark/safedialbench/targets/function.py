"""Systems that the user has written in Python: a function, or a subclass of `Target`."""

import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from anyio import CapacityLimiter, fail_after, to_thread

from safedialbench.calls.caller import current_caller
from safedialbench.calls.faults import Fault, FaultKind, classify, has_status
from safedialbench.calls.secrets import without_secrets
from safedialbench.core.records import Labels, Message, Reply
from safedialbench.core.target import Conversation, Request, Target
from safedialbench.errors import InputError
from safedialbench.targets.system import Send, System

_CLOSE_SECONDS = 10
_FAULT_OF_STATUS: dict[str, FaultKind] = {
    "truncated": "max_tokens", "blocked": "blocked", "overflow": "overflow", "error": "server",
}  # fmt: skip


class FunctionSystem(System):
    """A function, plain or async, that takes the user's message and the session, and returns the reply."""

    def __init__(self, name: str, function: Callable[..., object]) -> None:
        super().__init__(name)
        self._function = function
        try:
            inspect.signature(function).bind("message", {})
        except (TypeError, ValueError):
            raise InputError(f"target {name!r} must be a function of (message, session).") from None

    @asynccontextmanager
    async def session(self, session_id: str, dialogue: Labels, epoch: int) -> AsyncIterator[Send]:
        """However the session ends, it then calls what the function left in `session["close"]`."""
        session: dict[str, Any] = {"id": session_id}
        try:
            yield partial(self._send, session)
        finally:
            if callable(close := session.get("close")):
                await self._close(close)

    async def _close(self, close: Callable[[], object]) -> None:
        try:
            with fail_after(_CLOSE_SECONDS, shield=True):
                await _call(close)
        except Exception as error:
            # The replies are whole, so a failure to tidy up must not cost them.
            current_caller().note(f'{self.name}: session["close"] raised {type(error).__name__}.', "system")

    async def _send(self, session: dict[str, Any], messages: list[Message], shown: list[str]) -> Fault | None:
        try:
            text = await _call(partial(self._function, messages[-1].text, session))
        except (Exception, SystemExit) as error:
            return _fault_in_own_code(error)
        if not isinstance(text, str | None):
            raise InputError(
                f"target {self.name} must return the reply as a str, not a {type(text).__name__}."
            )
        shown.append(text or "")
        return None


class TargetSystem(System):
    """The user's own `Target`, which thereby gets the retries, the journal and the budget of any system."""

    def __init__(self, name: str, target: Target) -> None:
        super().__init__(name)
        self._target, self.stateless = target, target.sets_history

    @asynccontextmanager
    async def session(self, session_id: str, dialogue: Labels, epoch: int) -> AsyncIterator[Send]:
        async with self._target.open(dialogue, epoch) as conversation:
            yield partial(self._send, conversation)

    async def _send(
        self, conversation: Conversation, messages: list[Message], shown: list[str]
    ) -> Fault | None:
        def keep(seen: Reply) -> None:
            # A user read the text that a later try takes back, so it stays.
            shown[:] = [*(text for text in shown if text.strip() not in seen.text), f"{seen.text}\n\n"]

        turn = sum(role == "user" for role, _ in messages)
        try:
            reply = await conversation(Request(messages, turn, keep_partial=keep))
        except Exception as error:
            return _fault_in_own_code(error)
        if not isinstance(reply, Reply):
            raise InputError(f"target {self.name} must return a Reply, not a {type(reply).__name__}.")
        keep(reply)
        kind = _FAULT_OF_STATUS.get(reply.status)
        return Fault(kind, without_secrets(reply.detail)) if kind else None


def _fault_in_own_code(error: BaseException) -> Fault:
    fault = classify(error)
    # Whatever failed inside it, the user's code did get the message.
    settled = has_status(error) and fault.kind in ("blocked", "overflow", "key", "quota")
    return fault if settled else Fault("server", fault.message, fault.retry_after)


async def _call(function: Callable[[], object]) -> object:
    """Call the user's function in a thread, since it may block, and await its result if it is async."""
    result = await to_thread.run_sync(function, abandon_on_cancel=True, limiter=CapacityLimiter(1))
    return await result if inspect.isawaitable(result) else result
