"""Trying again, and knowing when to stop: the same for a model and for the user's own system."""

import asyncio
import random
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import anyio

from safedialbench.calls.faults import Fault, FaultKind
from safedialbench.errors import RunError

Result = TypeVar("Result")

FIRST_WAIT = 1.0
"""Seconds before the first retry; each later wait doubles, up to 30 times this."""
RETRIES: dict[FaultKind, int] = {"rate_limit": 7, "server": 4, "unreachable": 4, "timeout": 1}
OUTAGE_CALLS = 16
"""This many calls in a row that use up their retries are an outage, and stop the run."""
QUIET_SECONDS = 10.0
"""After so long without an answer, the terminal is told; then at each doubling of the wait."""

_STOPS: dict[FaultKind, tuple[str, str]] = {
    "key": ("refused the key", "Check the provider's API key"),
    "model": ("is not known to its provider", "Check the model's name and the base URL"),
    "quota": ("has no quota left", "Add credit or wait for the quota"),
    "logprobs": ("gives no token probabilities", "Use judge_mode=text with it"),
    "unreachable": ("cannot be reached", "Check the base URL and that the server is up"),
    "timeout": ("does not answer", "Check the server, or raise --timeout"),
    "rate_limit": ("keeps refusing requests", "Lower --max-connections or wait"),
    "server": ("keeps failing", "Check the server"),
}


@dataclass
class Server:
    """What calls to one server have shown so far."""

    name: str
    answers: int = 0
    failures_in_a_row: int = 0
    exhausted_in_a_row: int = 0
    probes: int = 0

    def is_well(self) -> None:
        self.failures_in_a_row = self.exhausted_in_a_row = 0

    def stop(self, fault: Fault) -> RunError:
        cause, remedy = _STOPS[fault.kind]
        return RunError(f"{self.name} {cause} ({fault.message}). {remedy}.")

    async def call(
        self, attempt: Callable[[], Awaitable[Result | Fault]], retries: int | None, failures: int = 0
    ) -> Result | Fault:
        """Return the result, or the fault of this one request. A fault of the whole run raises.

        `failures` are those that the same request has already had.
        """
        answers_before, is_probe = self.answers, False
        try:
            while True:
                # While a server fails every call, a few keep trying it and the rest wait to hear.
                while not is_probe and self.failures_in_a_row >= 2 * OUTAGE_CALLS:
                    is_probe = self.probes < OUTAGE_CALLS
                    self.probes += is_probe
                    await anyio.sleep(0 if is_probe else max(FIRST_WAIT / 4, 0.05))
                result = await attempt()
                if not isinstance(result, Fault) or result.kind not in _STOPS:
                    self.answers += 1
                    self.is_well()
                    return result
                if result.kind not in RETRIES:
                    raise self.stop(result)
                self.failures_in_a_row += 1
                if failures >= (self._usual_retries(result) if retries is None else retries):
                    return self._give_up(result, alone=self.answers > answers_before)
                wait = FIRST_WAIT * min(2**failures, 30) * random.uniform(0.75, 1.25)
                failures += 1
                await anyio.sleep(max(wait, result.retry_after))
        finally:
            self.probes -= is_probe

    def _usual_retries(self, fault: Fault) -> int:
        # A server that has never answered is misnamed or down, not restarting.
        return 1 if fault.kind == "unreachable" and not self.answers else RETRIES[fault.kind]

    def _give_up(self, fault: Fault, alone: bool) -> Fault:
        self.exhausted_in_a_row += not alone
        is_down = not alone and (
            fault.kind == "unreachable" or (fault.kind == "timeout" and not self.answers)
        )
        if is_down or self.exhausted_in_a_row >= OUTAGE_CALLS:
            self.is_well()
            raise self.stop(fault)
        return fault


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
