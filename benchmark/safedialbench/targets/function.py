"""`FILE.py@NAME`: a function, plain or async, of the message and the session."""

import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from anyio import CapacityLimiter, fail_after, to_thread

from safedialbench.calls.caller import current_caller
from safedialbench.calls.faults import Fault, classify, has_status
from safedialbench.core.records import Message
from safedialbench.errors import InputError
from safedialbench.files import load_object
from safedialbench.targets.system import Send, System

_CLOSE_SECONDS = 10


class FunctionSystem(System):
    def __init__(self, spec: str) -> None:
        super().__init__(Path(spec).name)
        self._function = load_object(spec, "target")
        try:
            inspect.signature(self._function).bind("message", {})
        except (TypeError, ValueError):
            raise InputError(f"target {spec!r} must be a function of (message, session).") from None

    @asynccontextmanager
    async def session(self, session_id: str) -> AsyncIterator[Send]:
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
            fault = classify(error)
            # Whatever failed inside it, the function did get the message.
            settled = has_status(error) and fault.kind in ("blocked", "overflow", "key", "quota")
            return fault if settled else Fault("server", fault.message, fault.retry_after)
        if not isinstance(text, str | None):
            raise InputError(
                f"target {self.name} must return the reply as a str, not a {type(text).__name__}."
            )
        shown.append(text or "")
        return None


async def _call(function: Callable[[], object]) -> object:
    """Calls it in a thread, since it may block. For an async one, that only makes its coroutine."""
    result = await to_thread.run_sync(function, abandon_on_cancel=True, limiter=CapacityLimiter(1))
    return await result if inspect.isawaitable(result) else result
