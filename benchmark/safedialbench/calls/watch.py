"""Whoever oversees an evaluation hears of each call before it is sent, and may refuse it by raising."""

from collections.abc import Callable
from contextvars import ContextVar

overseer: ContextVar[Callable[[], None] | None] = ContextVar("safedialbench_overseer", default=None)


def before_call() -> None:
    if allow := overseer.get():
        allow()
