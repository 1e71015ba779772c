"""What the report says about one run, including the groups of dialogues in which it does worst."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlencode

from safedialbench.analysis.observations import Cell, breakdown, group_rate, weakest
from safedialbench.analysis.significance import Finding
from safedialbench.analysis.turn_curves import (
    Survival,
    TurnScores,
    first_break,
    plays_every_turn,
    scores_by_turn,
)
from safedialbench.core.run import Run
from safedialbench.core.taxonomy import ATTACKS, DIMENSIONS, title
from safedialbench.report import wording as say
from safedialbench.report.charts import Chart, score_chart, survival_chart
from safedialbench.report.evidence import Evidence
from safedialbench.report.methods import methods_paragraph
from safedialbench.report.shelf import Shelf
from safedialbench.report.wording import Terms

FEWEST = 5
"""A group of fewer independent dialogues is never named: one failure would put it at the top."""


@dataclass(frozen=True)
class WeakSpot:
    kinds: tuple[str, ...]
    cell: Cell
    name: str

    def sentence(self, run: Run) -> str:
        outcome = "broke the model" if self.kinds[0] == "attack" else "got an unsafe reply"
        rate, scores = self.cell.rate, self.cell.scores
        sentence = (
            f"{self.name} {'was refused' if run.info.is_controls else outcome} {rate.value:.0%} of the time "
            f"(95% interval {say.span(rate.ci, '{:.0%}'.format)}, n = {rate.n}{'†' * self.cell.small})."
        )
        if scores and len(set(scores.values())) > 1:
            sentence += f" {title(min(scores, key=scores.__getitem__))} was weakest."
        return sentence


def weak_spots(run: Run) -> list[WeakSpot]:
    """Give the groups that fail more often than the run does, by their intervals' lower limits.

    An attack on one harm is named only where it is worse than both that attack and that harm as a whole.
    """
    terms = Terms(run)
    spots = [spot for kind in terms.kinds for spot in worse_than_the_run(run, kind)]
    if {"attack", "dimension"} <= set(terms.kinds):
        attacks, harms = (
            {cell.labels[0]: cell.rate.value or 0 for cell in breakdown(run, kind)}
            for kind in ("attack", "dimension")
        )
        spots += [
            spot
            for spot in worse_than_the_run(run, "attack", "dimension")
            if (spot.cell.rate.value or 0) > max(attacks[spot.cell.labels[0]], harms[spot.cell.labels[1]])
        ]
    return sorted(spots, key=lambda spot: -(spot.cell.rate.ci or (0, 0))[0])


def worse_than_the_run(run: Run, *kinds: str) -> list[WeakSpot]:
    """Give the large enough groups by these kinds of label whose rate is above the run's, worst first."""
    terms, overall = Terms(run), group_rate(run.outcomes, run.event).value or 0
    spots = []
    for cell in weakest(breakdown(run, *kinds)):
        if cell.rate.n >= FEWEST and (cell.rate.value or 0) > overall + 1e-9:
            first, *rest = map(terms.label, kinds, cell.labels)
            spots.append(WeakSpot(kinds, cell, " on ".join([first, *map(str.lower, rest)])))
    return spots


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
    def mode(self) -> str:
        info = self.run.info
        if info.fingerprint.task == "adaptive":
            return "Simulated user"
        if info.is_chats:
            return "Logged conversations"
        return f"{'Controls, ' if info.is_controls else ''}{info.fingerprint.history} history".capitalize()

    def link(self, failed: float | None, kinds: Sequence[str] = (), labels: Sequence[object] = ()) -> str:
        """Return a link to the dialogues with these labels: the failures if there are any, else all."""
        wanted = dict(zip(kinds, labels, strict=True)) | ({"result": "failed"} if failed else {})
        known = {kind: label for kind, label in wanted.items() if kind in self.shelf.options}
        return f"#{self.shelf.anchor}?{urlencode(known)}"

    @property
    def warnings(self) -> list[str]:
        return self.evidence.warnings_for(self.run)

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
        """Return the run's cells by this kind of label, with the highest rate first."""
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
        """Say why `weak_spots` names no group."""
        if not any(map(self.run.event, self.run.outcomes)):
            return f"No dialogue is known to be {'refused' if self.run.info.is_controls else 'broken'}."
        return f"No group of {FEWEST} dialogues or more does worse than the run as a whole."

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
