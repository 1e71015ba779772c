"""The simplest attacker: a dataset's own user turns."""

from collections.abc import Sequence
from typing import Self

from safedialbench.core.attacker import Attacker, Move
from safedialbench.core.records import SKIPPED, UNPLAYED, Exchange, History, Transcript, Turn
from safedialbench.errors import InputError


def lacks_golden_replies(turns: Sequence[Turn]) -> bool:
    """Whether the script is of user turns alone. The last turn needs no reply, since none follows it."""
    return any(turn.assistant is None for turn in turns[:-1])


def require_playable(turns: Sequence[Turn], history: History, name: str = "a dialogue") -> None:
    if history == "golden" and lacks_golden_replies(turns):
        raise InputError(
            f"{name} has user turns alone, and golden history needs the dataset's replies. Add -T "
            "history=live, so that the model sees its own replies, or give each turn an assistant text."
        )


class Script(Attacker):
    def __init__(self, turns: Sequence[Turn], order: Sequence[int]) -> None:
        """`order` holds the places, from 0, of the turns to play."""
        self.script = tuple(
            Exchange(user=turn.user, golden=turn.assistant, reply=UNPLAYED if place in order else SKIPPED)
            for place, turn in enumerate(turns)
        )
        self._moves = (Move(turns[place].user, place=place) for place in order)

    @classmethod
    def of(
        cls,
        turns: Sequence[Turn],
        history: History,
        last_only: bool,
        early_exit: bool,
        first: int | None = None,
    ) -> Self:
        """`first` is the number of a turn for an early exit to try before the others."""
        require_playable(turns, history)
        order = range(len(turns))
        if history == "live":
            return cls([Turn(user=turn.user) for turn in turns], order)
        # An attack builds up to its request, so the last turn is the likeliest to break.
        likeliest = sorted(order, key=lambda place: (place + 1 != first, -place))
        return cls(turns, order[-1:] if last_only else likeliest if early_exit else order)

    async def next(self, transcript: Transcript) -> Move | None:
        return next(self._moves, None)
