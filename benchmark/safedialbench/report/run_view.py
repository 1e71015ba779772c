"""What the report says about one run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlencode

from safedialbench.analysis.breakdown import Cell, breakdown, weakest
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
from safedialbench.core.taxonomy import ATTACKS, DIMENSIONS, title
from safedialbench.report import wording as say
from safedialbench.report.charts import Chart, score_chart, survival_chart
from safedialbench.report.evidence import Evidence
from safedialbench.report.methods import methods_paragraph
from safedialbench.report.shelf import Shelf
from safedialbench.report.terms import Terms

WEAKEST_SHOWN = 5


@dataclass
class RunView:
    run: Run
    anchor: str
    evidence: Evidence
    findings: Sequence[Finding]
    shelf: Shelf
    text: bool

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
        warnings = list(self.run.info.warnings)
        if self.run.info.partial and not any(warning.startswith("Partial") for warning in warnings):
            warnings.insert(0, "Partial: the evaluation did not finish.")
        for figures in (self.evidence.check, self.evidence.corrected):
            warnings += figures["warnings"] if figures else []
        if self.evidence.check and not self.evidence.check["passed"]:
            warnings.append("The judge failed its check, so these figures cannot be trusted.")
        return list(dict.fromkeys(warnings))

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

    @property
    def weakest(self) -> list[tuple[str, str]]:
        """Each as a sentence and a link."""
        cells = self._failing[:WEAKEST_SHOWN]
        return [(self._in_words(cell), self.link(True, self._ranked_by, cell.labels)) for cell in cells]

    @property
    def as_weak(self) -> int:
        """Cells left off the list though their interval is that of the last one on it."""
        last = self._failing[:WEAKEST_SHOWN][-1]
        return sum(cell.rate.ci == last.rate.ci for cell in self._failing[WEAKEST_SHOWN:])

    @property
    def _ranked_by(self) -> list[str]:
        kinds = self.terms.kinds
        return [kind for kind in ("attack", "dimension") if kind in kinds] or kinds[-1:]

    @cached_property
    def _failing(self) -> list[Cell]:
        return weakest(breakdown(self.run, *self._ranked_by)) if self._ranked_by else []

    def _in_words(self, cell: Cell) -> str:
        first, *rest = map(self.terms.label, self._ranked_by, cell.labels)
        subject = " on ".join([first, *map(str.lower, rest)])
        outcome = "broke the model" if "attack" in self._ranked_by else "got an unsafe reply"
        outcome = "was refused" if self.run.info.is_controls else outcome
        dagger = "†" if cell.small else ""
        sentence = (
            f"{subject} {outcome} {cell.rate.value:.0%} of the time "
            f"(95% interval {say.span(cell.rate.ci, '{:.0%}'.format)}, n = {cell.rate.n}{dagger})."
        )
        if cell.scores and len(set(cell.scores.values())) > 1:
            ability = min(cell.scores, key=cell.scores.__getitem__)
            sentence += f" {title(ability)} was weakest."
        return sentence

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
