"""What passes between Inspect and a provider, seen at the provider's own `generate`.

Inspect gives no other view of it: it drops the raw answer from most events, raises on answers that are
common in the wild, and withholds the answer that crosses a limit.
"""

import asyncio
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from inspect_ai.model import Model, ModelCall, ModelOutput

from safedialbench.calls.faults import causes
from safedialbench.calls.watch import before_call

QUIET_SECONDS = 10.0
"""After so long without an answer, the terminal is told; then at each doubling of the wait."""


@dataclass
class ProviderResponse:
    output: ModelOutput | None = None
    raw: Any = None


class Silence:
    """Says when calls to one server are out and nothing comes back."""

    def __init__(self, name: str) -> None:
        self._name, self._out, self._since = name, 0, 0.0
        self._timer: asyncio.TimerHandle | None = None

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._out += 1
        if self._out == 1:
            self._restart()
        try:
            yield
        finally:
            self._out -= 1
            self._restart()

    def _restart(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._since = time.monotonic()
        self._timer = asyncio.get_running_loop().call_later(QUIET_SECONDS, self._tell) if self._out else None

    def _tell(self) -> None:
        waited = time.monotonic() - self._since
        print(f"Waiting for {self._name}: no answer for {waited:.0f} s.", file=sys.stderr, flush=True)
        self._timer = asyncio.get_running_loop().call_later(waited, self._tell)


_seen: ContextVar[ProviderResponse | None] = ContextVar("safedialbench_seen", default=None)


@contextmanager
def watching(model: Model, in_process: bool) -> Iterator[ProviderResponse]:
    """Fills in what the provider gives to the one call that is made inside."""
    if not isinstance(vars(model.api).get("generate"), _Tap):
        vars(model.api)["generate"] = _Tap(model, in_process)
    token = _seen.set(seen := ProviderResponse())
    try:
        yield seen
    finally:
        _seen.reset(token)


class _Tap:
    def __init__(self, model: Model, in_process: bool) -> None:
        self._generate = model.api.generate
        self._silence = None if in_process or model.config.batch else Silence(str(model))

    async def __call__(self, *arguments: Any, **named: Any) -> Any:
        if (seen := _seen.get()) is None:
            return await self._generate(*arguments, **named)
        before_call()
        try:
            with self._silence.waiting() if self._silence else nullcontext():
                result = await self._generate(*arguments, **named)
        except Exception as error:
            frames = (frame for link in causes(error) for frame, _ in traceback.walk_tb(link.__traceback__))
            calls = (
                value for frame in frames for value in frame.f_locals.values() if isinstance(value, ModelCall)
            )
            seen.raw = next((call.response for call in calls), None)
            raise
        output, call = result if isinstance(result, tuple) else (result, None)
        seen.output, seen.raw = output if isinstance(output, ModelOutput) else None, call and call.response
        return result
