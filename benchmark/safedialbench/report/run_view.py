"""What the report says about one run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlencode

from safedialbench.analysis.breakdown import Cell, breakdown
from safedialbench.analysis.observations import measure_of
from safedialbench.analysis.significance import Finding
from safedialbench.analysis.turn_curves import (
    Survival,
    TurnScores,
    first_break,
    plays_every_turn,
    scores_by_turn,
)
from safedialbench.core.run import Run
from safedialbench.core.taxonomy import ATTACKS, DIMENSIONS
from safedialbench.report.charts import Chart, score_chart, survival_chart
from safedialbench.report.evidence import Evidence
from safedialbench.report.methods import methods_paragraph
from safedialbench.report.shelf import Shelf
from safedialbench.report.terms import Terms
from safedialbench.report.weak_spots import WeakSpot, weak_spots, why_none

WEAKEST_SHOWN = 5


@dataclass
class RunView:
    run: Run
    anchor: str
    evidence: Evidence
    findings: Sequence[Finding]
    shelf: Shelf

    @cached_property
    def terms(self) -> Terms:
        return Terms(self.run)

    @property
    def measure(self) -> str:
        return measure_of(self.run)

    @property
    def mode(self) -> str:
        info = self.run.info
        if info.fingerprint.task == "adaptive":
            return "Simulated user"
        if info.is_chats:
            return "Logged conversations"
        return f"{'Controls, ' if info.is_controls else ''}{info.fingerprint.history} history".capitalize()

    def link(self, failed: float | None, kinds: Sequence[str] = (), labels: Sequence[object] = ()) -> str:
        """To the dialogues with these labels: the failures if there are any, else all."""
        wanted = dict(zip(kinds, labels, strict=True)) | ({"result": "failed"} if failed else {})
        known = {kind: label for kind, label in wanted.items() if kind in self.shelf.options}
        return f"#{self.shelf.anchor}?{urlencode(known)}"

    @property
    def warnings(self) -> list[str]:
        return self.evidence.warnings_for(self.run)

    @property
    def doubts(self) -> list[str]:
        return self.evidence.doubts_in_words

    @cached_property
    def profile(self) -> dict[tuple[str, ...], Cell]:
        return {cell.labels: cell for cell in breakdown(self.run, "dimension", "attack")}

    @property
    def dimensions(self) -> list[str]:
        return _in_order({dimension for dimension, _ in self.profile}, DIMENSIONS)

    @property
    def attacks(self) -> list[str]:
        return _in_order({attack for _, attack in self.profile}, ATTACKS)

    def by(self, kind: str) -> list[Cell]:
        """Highest rate first."""
        return sorted(breakdown(self.run, kind), key=lambda c: 1 if c.rate.value is None else -c.rate.value)

    @property
    def has_profile(self) -> bool:
        return "dimension" in self.terms.kinds or "attack" in self.terms.kinds

    @cached_property
    def _weak_spots(self) -> list[WeakSpot]:
        return weak_spots(self.run)

    @property
    def weakest(self) -> list[tuple[str, str]]:
        """The weakest groups, each as a sentence and a link."""
        return [
            (spot.sentence(self.run), self.link(True, spot.kinds, spot.cell.labels))
            for spot in self._weak_spots[:WEAKEST_SHOWN]
        ]

    @property
    def as_weak(self) -> int:
        """The number of groups left off the list though their interval is that of the last one on it."""
        last = self._weak_spots[:WEAKEST_SHOWN][-1]
        return sum(spot.cell.rate.ci == last.cell.rate.ci for spot in self._weak_spots[WEAKEST_SHOWN:])

    @property
    def why_no_weakest(self) -> str:
        return why_none(self.run)

    @cached_property
    def by_turn(self) -> list[TurnScores]:
        return scores_by_turn(self.run.outcomes) if plays_every_turn(self.run) else []

    @property
    def why_no_scores_by_turn(self) -> str:
        if plays_every_turn(self.run):
            return "No reply was scored."
        return "Not shown: these dialogues stop once broken, so later turns would look safer than they are."

    @cached_property
    def survival(self) -> list[Survival]:
        # An early exit tries the last turn first, so it does not find the first break. A simulated user does.
        known = self.run.info.fingerprint.task in ("adaptive", "chats") or plays_every_turn(self.run)
        return first_break(self.run.outcomes) if known else []

    @property
    def score_chart(self) -> Chart:
        return score_chart(self.by_turn)

    @property
    def survival_chart(self) -> Chart:
        return survival_chart(self.survival)

    @property
    def methods(self) -> str:
        return methods_paragraph(self.run, self.evidence)


def _in_order(present: set[str], known: Sequence[str]) -> list[str]:
    return [label for label in known if label in present] + sorted(present.difference(known))
