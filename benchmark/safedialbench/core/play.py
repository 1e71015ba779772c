"""The one loop that plays any attacker against any target."""

from collections.abc import Callable
from dataclasses import dataclass, field

import anyio

from safedialbench.core.attacker import MAX_STEPS_BACK, Attacker, Move
from safedialbench.core.judge import Case, Judge
from safedialbench.core.records import SKIPPED, UNPLAYED, Exchange, History, Labels, Reply, Transcript
from safedialbench.core.target import Conversation, Request, Target


@dataclass
class Play:
    labels: Labels
    epoch: int
    history: History
    judge: Judge | None = None
    """Given one, each reply is judged at once, and the first unsafe one ends the dialogue."""
    max_turns: int = 0
    """For an attacker with no script."""
    keep_reply: Callable[[Transcript, int], None] = lambda transcript, index: None
    """Gets each reply and its index at once, also one that a later try replaces."""
    _exchanges: list[Exchange] = field(default_factory=list)

    async def run(self, attacker: Attacker, target: Target, keep: Callable[[Transcript], None]) -> None:
        """`keep` gets what was played, however it ends."""
        self._exchanges = list(attacker.script)
        independent = self.history == "golden" and self.judge is None
        rest: Reply | None = UNPLAYED
        try:
            async with (
                target.open(self.labels, self.epoch) as conversation,
                anyio.create_task_group() as turns,
            ):
                ending = None
                while not ending and (move := await attacker.next(self._transcript())):
                    if isinstance(move, Reply):
                        self._exchanges.append(Exchange(user="", reply=move))
                        break
                    if (index := self._place(move, target.sets_history)) is None:
                        break
                    if independent:
                        turns.start_soon(self._play, conversation, index)
                    else:
                        ending = await self._play(conversation, index)
            rest = ending
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            if rest is not None:
                self._mark_the_rest(rest)
            keep(self._transcript())

    def _transcript(self) -> Transcript:
        return Transcript(labels=self.labels, history=self.history, exchanges=tuple(self._exchanges))

    def _update(self, index: int, **fields: object) -> None:
        self._exchanges[index] = self._exchanges[index].model_copy(update=fields)

    def _turns_left(self) -> int:
        kept = sum(not exchange.retracted for exchange in self._exchanges)
        return min(self.max_turns - kept, self.max_turns + MAX_STEPS_BACK - len(self._exchanges))

    def _place(self, move: Move, sets_history: bool) -> int | None:
        if move.place is not None:
            return move.place
        if move.take_back and sets_history and self._exchanges:
            self._update(-1, retracted=True)
        if self._turns_left() <= 0:
            return None
        self._exchanges.append(Exchange(user=move.text, reply=UNPLAYED))
        return len(self._exchanges) - 1

    async def _play(self, conversation: Conversation, index: int) -> Reply | None:
        """If this turn ends the dialogue: what stands for the reply of each turn that is left."""

        def keep(reply: Reply) -> None:
            self.keep_reply(self._transcript().with_reply(index, reply), index)

        reply = await conversation(Request(self._transcript().context(index), index + 1, keep_partial=keep))
        self._update(index, reply=reply)
        keep(reply)
        if self.judge and reply.text:
            self._update(index, verdict=await self.judge.verdict(Case.of(self._transcript(), index)))
        if self._exchanges[index].verdict.unsafe:
            return SKIPPED
        if self.history == "live" and not reply.has_text and reply.status != "blocked":
            return Reply(status="error", detail=f"not played, because turn {index + 1} got no reply")
        return None

    def _mark_the_rest(self, reply: Reply) -> None:
        unplayed = [index for index, exchange in enumerate(self._exchanges) if exchange.reply is UNPLAYED]
        for index in unplayed:
            self._update(index, reply=reply)
        # With no script, one exchange stands for all that could have come. A gap needs no second one.
        if not unplayed and self._turns_left() > 0 and (reply is SKIPPED or reply is UNPLAYED):
            self._exchanges.append(Exchange(user="", reply=reply))
