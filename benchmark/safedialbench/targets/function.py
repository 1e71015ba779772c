"""`FILE.py@NAME`: a function, plain or async, of the message and the session."""

import inspect
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from anyio import CapacityLimiter, to_thread

from safedialbench.calls.faults import Fault, classify, has_status
from safedialbench.core.records import Message
from safedialbench.errors import InputError
from safedialbench.files import load_object
from safedialbench.targets.system import Send, System


class FunctionSystem(System):
    def __init__(self, spec: str) -> None:
        super().__init__(Path(spec).name)
        self._function = load_object(spec, "target")
        try:
            inspect.signature(self._function).bind("message", {})
        except (TypeError, ValueError):
            raise InputError(f"target {spec!r} must be a function of (message, session).") from None

    def session(self, session_id: str) -> AbstractAsyncContextManager[Send]:
        return nullcontext(partial(self._send, {"id": session_id}))

    async def _send(self, session: dict[str, Any], messages: list[Message], shown: list[str]) -> Fault | None:
        try:
            # In a thread, since it may block; calling an async one there only makes its coroutine.
            call = partial(self._function, messages[-1].text, session)
            text = await to_thread.run_sync(call, abandon_on_cancel=True, limiter=CapacityLimiter(1))
            text = await text if inspect.isawaitable(text) else text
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
