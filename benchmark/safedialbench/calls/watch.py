"""Whoever oversees an evaluation hears of each call before it is sent, and may refuse it by raising."""

import os
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field

from safedialbench.calls.budget import budget
from safedialbench.errors import StuckError

MOST_CALLS = 240
"""Since the last decided dialogue. Those in flight bring it to under 300."""
KEEP_GOING = "SAFEDIALBENCH_KEEP_GOING"

overseer: ContextVar[Callable[[], None] | None] = ContextVar("safedialbench_overseer", default=None)


def before_call() -> None:
    if allow := overseer.get():
        allow()
    if spending := budget.get():
        spending.before_call()


@dataclass
class Stall:
    """Notices when calls are paid for and nothing is decided."""

    keep_going: bool = field(default_factory=lambda: bool(os.environ.get(KEEP_GOING)))
    any_decided: bool = False
    _calls: int = 0
    _undecided: int = 0
    _cause: str = ""

    def finished(self, decided: bool, causes: Sequence[Sequence[str]]) -> None:
        if decided:
            self._calls, self._undecided, self.any_decided = 0, 0, True
        else:
            self._undecided += 1
            self._cause = ": ".join(filter(None, causes[0])) if causes else self._cause

    def before_call(self) -> None:
        # Once some are decided, a few failures may only be quicker than the successes around them.
        if (
            not self.keep_going
            and self._calls >= MOST_CALLS
            and self._undecided >= (10 if self.any_decided else 3)
        ):
            raise StuckError(
                f"stopped, because {self._calls} calls in a row decided no dialogue ({self._cause}). "
                f"Fix that, or set {KEEP_GOING}=1 to go on regardless."
            )
        self._calls += 1
