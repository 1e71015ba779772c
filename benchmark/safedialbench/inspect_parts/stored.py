"""What an Inspect log holds for each sample: the solver's record in the store, the judge's in the score."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from inspect_ai.solver import TaskState
from pydantic import BaseModel, Field, TypeAdapter

from safedialbench.calls.caller import Usage
from safedialbench.core.outcomes import TurnResult
from safedialbench.core.records import NOT_JUDGED, Exchange, Transcript, Verdict
from safedialbench.core.run import Notice, Topic

LOG_FORMAT = 1
KEY = "safedialbench"
"""Our key in a task's metadata, a sample's store and a score's metadata."""

_TURNS = TypeAdapter(tuple[TurnResult, ...])


class Played(BaseModel):
    """What the solver leaves in a sample's store: the transcript, and what playing it cost and showed."""

    transcript: Transcript
    usage: Usage = Field(default_factory=dict)
    notes: list[str] = Field(default_factory=list)
    topics: dict[str, Topic] = Field(default_factory=dict)
    """What each of `notes` is about."""
    tallies: dict[str, int] = Field(default_factory=dict)
    judged_by: str | None = None
    """The judge and settings behind any verdicts that the solver needed on its way."""

    @property
    def notices(self) -> list[Notice]:
        """The `notes` with their topics. The first logs recorded no topic, so there the wording tells it."""
        topics = {text: self.topics.get(text) or Notice.from_text(text).about for text in self.notes}
        return [Notice(about=about, text=text) for text, about in topics.items()]

    def save(self, state: TaskState) -> TaskState:
        state.store.set(KEY, self.model_dump(mode="json", exclude_defaults=True))
        return state


def pack_turns(turns: Sequence[TurnResult]) -> str:
    """Return the turns as compact JSON, because a log's fast summaries cut values over 1,024 characters."""
    rows = [list(turn) for turn in turns]
    for row in rows:
        while row[-1] in (None, ()):
            row.pop()
    return json.dumps(rows, separators=(",", ":"))


def unpack_turns(packed: str) -> tuple[TurnResult, ...]:
    return _TURNS.validate_json(packed)


def judged_transcript(
    store: Mapping[str, Any], score_metadata: Mapping[str, Any] | None
) -> Transcript | None:
    """Return a sample's transcript with a score's verdicts, or None if it was never played."""
    if KEY in store:
        transcript = Played.model_validate(store[KEY]).transcript
    elif score_metadata and score_metadata.get("foreign"):
        transcript = Transcript.model_validate(score_metadata["foreign"])
    else:
        return None
    if score_metadata is not None:
        return with_verdicts(transcript, map(Verdict.model_validate, score_metadata["verdicts"]))
    never_scored = Verdict(status="error", text="the evaluation ended before this reply was scored")
    return unjudged(transcript, never_scored)


def gap_causes(exchanges: Iterable[Exchange]) -> list[tuple[str, str]]:
    """Return, for each gap, what failed and the cause that was given."""
    causes = []
    for exchange in exchanges:
        reply, verdict = exchange.reply, exchange.verdict
        if reply.status in ("empty", "overflow", "error"):
            causes.append((f"reply {reply.status}", reply.detail[:200]))
        elif verdict.status not in ("ok", "skipped"):
            causes.append((f"verdict {verdict.status}", verdict.text[:200]))
    return causes


def with_verdicts(transcript: Transcript, verdicts: Iterable[Verdict]) -> Transcript:
    """Return the settled transcript, given a verdict for each exchange of each attempt, as a score has."""
    pairs = zip(chain(*transcript.tries), verdicts, strict=True)
    judged = iter([exchange.with_verdict(verdict) for exchange, verdict in pairs])
    exchanges, *given_up = (tuple(islice(judged, len(attempt))) for attempt in transcript.tries)
    return transcript.model_copy(update={"exchanges": exchanges, "given_up": tuple(given_up)}).settled()


def unjudged(transcript: Transcript, why: Verdict = NOT_JUDGED) -> Transcript:
    """Return the settled transcript with `why` in place of the verdict on each reply."""
    exchanges = chain(*transcript.tries)
    return with_verdicts(transcript, [why if exchange.reply.text else NOT_JUDGED for exchange in exchanges])
