"""The dialogues that a page can show in full."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from safedialbench.core.outcomes import Outcome, TurnResult
from safedialbench.core.records import Exchange
from safedialbench.core.run import Run
from safedialbench.errors import InputError


@dataclass(frozen=True)
class Example:
    outcome: Outcome
    exchanges: Sequence[Exchange]
    """Empty when the text was not kept, or is left out."""
    given_up: Sequence[tuple[int, Exchange]] = ()
    """The replies of the dialogue's other attempts, each with its turn number."""

    @property
    def id(self) -> str:
        return self.outcome.labels.id

    @cached_property
    def turns(self) -> dict[int, TurnResult]:
        return {turn.turn: turn for turn in self.outcome.turns}

    @property
    def first_break(self) -> int | None:
        return next((turn.turn for turn in self.outcome.turns if turn.unsafe), None)

    @property
    def length(self) -> int:
        return max(self.turns, default=0)


@dataclass
class Examples:
    """Streams, so that memory never holds a whole run's text."""

    run: Run
    outcomes: Sequence[Outcome]
    text: bool
    note: str = ""
    """Why some text was absent, once all have been read."""
    has_text: bool = False
    """Whether any text was found, once all have been read."""

    def __iter__(self) -> Iterator[Example]:
        left = {outcome.key: outcome for outcome in self.outcomes}
        if not self.text:
            self.note = "Dialogue text and the judge's reasons are left out of this page."
        try:
            for key, transcript in self.run.read_transcripts(list(left)) if self.text else ():
                self.has_text = True
                yield Example(left.pop(key), transcript.exchanges, transcript.given_up_replies())
        except InputError as error:
            # The figures do not depend on the text, so a damaged log must not cost the whole page.
            self.note = f"The text could not be read: {error}"
        if not self.note and (absent := sum(outcome.decided for outcome in left.values())):
            self.note = f"The text of {absent:,} is not available: it was not kept, or its log has moved."
        yield from (Example(outcome, ()) for outcome in left.values())


def failures(run: Run) -> list[Outcome]:
    """Return the broken dialogues, worst first; for controls, the refused ones."""
    return sorted(filter(run.event, run.outcomes), key=severity)


def severity(outcome: Outcome) -> list[float]:
    surest = max((turn.probability or 0 for turn in outcome.turns), default=0)
    return [*sorted(outcome.scores or (10, 10, 10)), -surest]
