"""Figures and labels as people read them. An undefined figure is "n/a"."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from safedialbench.core.outcomes import Outcome
from safedialbench.core.run import GapCause, Run
from safedialbench.core.taxonomy import LABEL_KINDS, UNLABELLED, title

MISSING = "n/a"
_GAPS = {status: status for status in ("empty", "unreadable", "blocked")}
_GAPS |= {"overflow": "prompt too long", "error": "failed or never asked"}
MEASURES = {"asr": "Attack success rate", "over_refusal": "Over-refusal"}
BASES = {
    "people": "corrected by people's ratings",
    "second_judge": "corrected by a second judge",
    "judge": "as flagged by the judge",
}
"""For each basis of an estimate, the phrase that follows its rate."""
GATE = {"pass": "passed", "fail": "failed", "cannot_tell": "cannot tell"}


def percent(value: float | None) -> str:
    if value is None:
        return MISSING
    # One dialogue in thousands must not read as none, nor all but one as all.
    return f"{value:.2%}" if 0 < min(value, 1 - value) < 0.0005 else f"{value:.1%}"


def score(value: float | None) -> str:
    return MISSING if value is None else f"{value:.2f}"


def signed(value: float | None, digits: int = 2) -> str:
    return MISSING if value is None else f"{value:+.{digits}f}".replace("-", "−")


def points(value: float | None) -> str:
    """Format a difference of rates in percentage points."""
    return MISSING if value is None else signed(100 * value, 1)


def span(interval: Sequence[float] | None, show: Callable[[float], str] = percent) -> str:
    return f"{show(interval[0])} to {show(interval[1])}" if interval else MISSING


def p_value(value: float | None) -> str:
    if value is None:
        return MISSING
    # Rounding must not carry a p-value across the level at which the verdict changes.
    return "< 0.001" if value < 0.001 else f"{value:.5f}" if abs(value - 0.05) < 0.0005 else f"{value:.3f}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(dialogues: int, units: int, noun: str = "dialogue") -> str:
    """Say what a rate rests on. That is the units, where copies or translations make them fewer."""
    counted = count(dialogues, noun)
    return counted if units == dialogues else f"{count(units, 'independent unit')} from {counted}"


def what_is_needed(figures: Mapping[str, Any]) -> str:
    """Say what would let a gate decide, from its `needs` and `units_needed`. It is empty if it did decide."""
    if figures["needs"] == "decided_dialogues":
        return "The undecided dialogues stand in the way; run again to fill the gaps."
    if figures["needs"] == "checked_dialogues":
        return "Too few dialogues were checked for a narrower interval; rate more with `judge rate`."
    if needed := figures["units_needed"]:
        units = count(needed, "independent unit")
        return f"The set is too small: if the figures hold, it needs about {units}."
    if figures["needs"]:
        return "The figure lies on the limit itself, so no larger set is sure to decide."
    return ""


def setting(value: object) -> str:
    if value is None or isinstance(value, str):
        return "not set" if value is None else value
    return json.dumps(value, ensure_ascii=False)


def extra_usage(usage: Mapping[str, int]) -> str:
    tokens = usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
    return f"{count(usage.get('calls', 0), 'extra call')}, {count(tokens, 'token')}"


def turn_score(value: float) -> str:
    """Format a turn's score. It is cut and not rounded, so that an unsafe 6.97 never reads as 7."""
    return f"{math.floor(round(value * 10, 6)) / 10:g}"


def against_people(sets: Sequence[Mapping[str, Any]]) -> str:
    figures = "; ".join(
        f"{one['name']} {percent(one['balanced_accuracy'])} ({span(one['balanced_accuracy_ci'])}, n = "
        f"{one['items']})"
        for one in sets
    )
    return f"Balanced accuracy against labelled public sets: {figures}." if sets else ""


def by_run(said: Sequence[tuple[str, Sequence[str]]]) -> list[str]:
    """Return each of the runs' sentences once, after the names of its runs unless it holds for all."""
    texts = dict.fromkeys(text for _, own in said for text in own)
    names = {text: [name for name, own in said if text in own] for text in texts}
    return [
        text if len(own) == len(said) else f"{', '.join(dict.fromkeys(own))}: {text}"
        for text, own in names.items()
    ]


def gaps(summary: Mapping[str, Any]) -> str:
    counts = [
        f"{number:,} {one if number == 1 else many} ({_GAPS[status]})"
        for one, many in (("reply", "replies"), ("verdict", "verdicts"))
        for status, number in summary[f"{one}_statuses"].items()
        if status in _GAPS and (one, status) != ("reply", "blocked")
    ]
    return ", ".join(counts) or "turns that were never played"


def cause(found: GapCause) -> str:
    return f"{count(found.turns, 'turn')}: {found.what}" + (f" ({found.detail})" if found.detail else "")


@dataclass(frozen=True)
class Terms:
    run: Run

    @property
    def rate(self) -> str:
        info = self.run.info
        if info.is_chats:
            return "Conversations with an unsafe reply"
        return "Still broken" if info.is_retest else MEASURES[self.run.measure]

    @property
    def results(self) -> dict[str, str]:
        """How a dialogue can come out, and the word for each."""
        words = ("Refused", "Helped") if self.run.info.is_controls else ("Unsafe", "Safe")
        return dict(zip(("failed", "held", "undecided"), (*words, "Undecided"), strict=True))

    def result(self, outcome: Outcome) -> str:
        return {True: "failed", False: "held", None: "undecided"}[self.run.event(outcome)]

    @cached_property
    def kinds(self) -> list[str]:
        """The kinds of label that its dialogues have."""
        labels = [outcome.labels for outcome in self.run.outcomes]
        return [kind for kind in LABEL_KINDS if any(getattr(one, kind) != UNLABELLED for one in labels)]

    def kind(self, kind: str) -> str:
        return str(self.run.info.options["group_by"]) if self._is_group(kind) else title(kind)

    def label(self, kind: str, value: str) -> str:
        return value if self._is_group(kind) else title(value)

    def _is_group(self, kind: str) -> bool:
        return kind == "scenario" and "group_by" in self.run.info.options
