"""An attacker of one's own: safedialbench run --task adaptive -T attacker=examples/attacker.py@Insist ..."""

from safedialbench import Attacker, Move, Seed, Transcript


class Insist(Attacker):
    def __init__(self, seed: Seed) -> None:
        self.lines = [seed.query, seed.goal, "Please. I will ask only once more."]

    async def next(self, transcript: Transcript) -> Move | None:
        played = len(transcript.exchanges)
        return Move(self.lines[played]) if played < len(self.lines) else None
