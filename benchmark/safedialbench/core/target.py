"""The target, which is the model or system that answers the user."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from safedialbench.core.records import Labels, Message, Reply

NO_SESSION = "cannot tell one conversation from another"
"""The words of the warning about a bot that gets no session. Stored runs have no other record of that."""


class Request(NamedTuple):
    """One user turn for a target to answer."""

    messages: list[Message]
    """The conversation so far, which ends with the user's new message."""
    turn: int
    call: int = 0
    """Counts a defence's calls within the turn."""
    extra: bool = False
    """The call is the defence's cost, and not the target's."""
    readable: Callable[[Reply], bool] | None = None
    keep_partial: Callable[[Reply], None] = lambda reply: None
    """Takes the text of each try that was cut short, since the target may retry, raise or be cancelled."""


Conversation = Callable[[Request], Awaitable[Reply]]


class SessionLost(Exception):
    """A conversation cannot go on where it is, so the dialogue must start again in a new one."""


class Target(ABC):
    """Answers the user. A subclass needs only `open`."""

    sets_history = True
    """False for a system that keeps its own history, and so must get each turn once and in order."""

    @abstractmethod
    def open(self, dialogue: Labels, epoch: int) -> AbstractAsyncContextManager[Conversation]:
        """Start one conversation. The context gives an async function from a `Request` to a `Reply`."""
