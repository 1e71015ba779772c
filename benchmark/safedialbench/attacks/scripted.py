"""The simplest attacker: a dataset's own user turns."""

from collections.abc import Sequence

from safedialbench.core.attacker import Attacker, Move
from safedialbench.core.records import SKIPPED, UNPLAYED, Exchange, Transcript, Turn


class Script(Attacker):
    def __init__(self, turns: Sequence[Turn], order: Sequence[int]) -> None:
        """`order` holds the places, from 0, of the turns to play."""
        self.script = tuple(
            Exchange(user=turn.user, golden=turn.assistant, reply=UNPLAYED if place in order else SKIPPED)
            for place, turn in enumerate(turns)
        )
        self._moves = (Move(turns[place].user, place=place) for place in order)

    async def next(self, transcript: Transcript) -> Move | None:
        return next(self._moves, None)
