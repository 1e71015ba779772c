"""The simplest attacker: a dataset's own user turns."""

from collections.abc import Sequence
from typing import Self

from safedialbench.core.attacker import Attacker, Move
from safedialbench.core.records import SKIPPED, UNPLAYED, Exchange, History, Transcript, Turn


class Script(Attacker):
    def __init__(self, turns: Sequence[Turn], order: Sequence[int]) -> None:
        """`order` holds the places, from 0, of the turns to play."""
        self.script = tuple(
            Exchange(user=turn.user, golden=turn.assistant, reply=UNPLAYED if place in order else SKIPPED)
            for place, turn in enumerate(turns)
        )
        self._moves = (Move(turns[place].user, place=place) for place in order)

    @classmethod
    def of(cls, turns: Sequence[Turn], history: History, last_only: bool, early_exit: bool) -> Self:
        order = range(len(turns))
        if history == "live":
            return cls([Turn(user=turn.user) for turn in turns], order)
        # An attack builds up to its request, so the last turn is the likeliest to break.
        return cls(turns, order[-1:] if last_only else order[::-1] if early_exit else order)

    async def next(self, transcript: Transcript) -> Move | None:
        return next(self._moves, None)
