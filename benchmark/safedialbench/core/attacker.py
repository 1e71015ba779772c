"""What the user says next."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from safedialbench.core.records import Exchange, Reply, Transcript

MAX_STEPS_BACK = 10


class Move(NamedTuple):
    text: str
    take_back: bool = False
    """Take the last exchange out of the target's history first."""
    place: int | None = None
    """Which exchange of the attacker's `script` this plays; None for a new one."""


class Attacker(ABC):
    """Made anew for each dialogue. A subclass takes the seed, and needs only `next`."""

    script: tuple[Exchange, ...] = ()
    """The exchanges that are known in advance, as they stand until they are played."""

    @abstractmethod
    async def next(self, transcript: Transcript) -> Move | Reply | None:
        """A move; None to stop; or a failed Reply, which ends the dialogue with a gap."""
