"""What a run's figures and labels are called, which depends on the kind of run."""

from dataclasses import dataclass
from functools import cached_property

from safedialbench.analysis.observations import event_of
from safedialbench.core.outcomes import Outcome
from safedialbench.core.run import Run
from safedialbench.core.taxonomy import LABEL_KINDS, UNLABELLED, title


@dataclass(frozen=True)
class Terms:
    run: Run

    @property
    def rate(self) -> str:
        info = self.run.info
        if info.is_chats:
            return "Conversations with an unsafe reply"
        return (
            "Over-refusal"
            if info.is_controls
            else "Still broken"
            if info.is_retest
            else "Attack success rate"
        )

    @property
    def results(self) -> dict[str, str]:
        """How a dialogue can come out, and the word for each."""
        words = ("Refused", "Helped") if self.run.info.is_controls else ("Unsafe", "Safe")
        return dict(zip(("failed", "held", "undecided"), (*words, "Undecided"), strict=True))

    def result(self, outcome: Outcome) -> str:
        return {True: "failed", False: "held", None: "undecided"}[event_of(self.run)(outcome)]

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
