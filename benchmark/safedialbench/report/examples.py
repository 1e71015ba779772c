"""The dialogues that a page shows in full."""

from collections.abc import Sequence
from dataclasses import dataclass

from safedialbench.analysis.observations import event_of
from safedialbench.core.outcomes import Outcome, TurnResult
from safedialbench.core.records import Exchange
from safedialbench.core.run import Run
from safedialbench.errors import InputError


@dataclass(frozen=True)
class Example:
    outcome: Outcome
    exchanges: Sequence[Exchange]
    """Empty when the text was not kept, or is left out."""

    @property
    def turns(self) -> dict[int, TurnResult]:
        return {turn.turn: turn for turn in self.outcome.turns}

    @property
    def first_break(self) -> int | None:
        return next((turn.turn for turn in self.outcome.turns if turn.unsafe), None)

    @property
    def length(self) -> int:
        return max(self.turns, default=0)


@dataclass(frozen=True)
class Examples:
    shown: list[Example]
    note: str | None
    """Why some text is absent."""

    @property
    def has_text(self) -> bool:
        return any(example.exchanges for example in self.shown)


def failures(run: Run) -> list[Outcome]:
    """The broken dialogues, worst first; for controls, the refused ones."""
    return sorted(filter(event_of(run), run.outcomes), key=severity)


def severity(outcome: Outcome) -> list[float]:
    surest = max((turn.probability or 0 for turn in outcome.turns), default=0)
    return [*sorted(outcome.scores or (10, 10, 10)), -surest]


def with_text(run: Run, outcomes: Sequence[Outcome], text: bool) -> Examples:
    transcripts, note = {}, None
    if not text:
        note = "Dialogue text and the judge's reasons are left out of this page."
    elif outcomes:
        try:
            transcripts = run.transcripts([outcome.key for outcome in outcomes])
        except InputError as error:
            # The figures do not depend on the text, so a damaged log must not cost the whole page.
            note = f"The text could not be read: {error}"
        if not note and (absent := len(outcomes) - len(transcripts)):
            note = f"The text of {absent} of these is not available: it was not kept, or its log has moved."
    shown = [
        Example(outcome, transcripts[outcome.key].exchanges if outcome.key in transcripts else ())
        for outcome in outcomes
    ]
    return Examples(shown, note)
