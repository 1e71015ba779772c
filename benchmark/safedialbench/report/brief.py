"""What `report --brief` says: one run's result on a page or two, for a reader who will not open the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from safedialbench.analysis.comparison import Comparison, compare_sides
from safedialbench.analysis.side import Side, controls_for, same_system
from safedialbench.errors import InputError
from safedialbench.report.run_view import RunView, WeakSpot, worse_than_the_run

_WEAKEST_OF_A_KIND = 3


@dataclass(frozen=True)
class Brief:
    """The brief is about the last attack run given. The one before it is the last run to compare it with."""

    views: Sequence[RunView]
    judge_checks: Sequence[Path] = ()

    @cached_property
    def releases(self) -> list[RunView]:
        return [view for view in self.views if not view.run.info.is_controls] or list(self.views)

    @property
    def view(self) -> RunView:
        return self.releases[-1]

    @property
    def before(self) -> RunView | None:
        return self.releases[-2] if self.releases[1:] else None

    @property
    def controls(self) -> RunView | None:
        return self._controls_of(self.view)

    @property
    def weakest(self) -> dict[str, list[WeakSpot]]:
        """The weakest harms and attacks, or for logged conversations the weakest groups."""
        known = self.view.terms.kinds
        kinds = [kind for kind in ("dimension", "attack") if kind in known] or known[-1:]
        return {kind: worse_than_the_run(self.view.run, kind)[:_WEAKEST_OF_A_KIND] for kind in kinds}

    @cached_property
    def change(self) -> Comparison | str:
        """The comparison with the run before, or a sentence that says why there is none."""
        if self.before is None:
            return "No earlier run was given. To see the change, name the earlier run before this one."
        old, new = self.before.run.info, self.view.run.info
        if differences := old.fingerprint.differences(new.fingerprint):
            parts = ", ".join(differences).replace("_", " ")
            return f"It cannot be compared with {old.name}, which was measured differently ({parts})."
        try:
            return compare_sides(self._side(self.before), self._side(self.view), checks=self.judge_checks)
        except InputError as error:
            return f"It cannot be compared with {old.name}: {error}"

    @property
    def warnings_on_change(self) -> list[str]:
        """The comparison's warnings, with its doubts first, less those that the top of the brief gives."""
        if isinstance(self.change, str):
            return []
        texts = dict.fromkeys([*self.change["doubts"].values(), *self.change["warnings"]])
        return [text for text in texts if not any(own in text for own in self.view.warnings)]

    def _side(self, view: RunView) -> Side:
        controls = self._controls_of(view)
        return Side(view.run, controls.run if controls else None)

    def _controls_of(self, view: RunView) -> RunView | None:
        if view.run.info.is_controls:
            return None
        info = view.run.info
        own = controls_for(view.run, [other.run for other in self.views])
        releases = (other.run.info for other in self.releases)
        alike = [one for one in releases if same_system(info, one) and info.fingerprint == one.fingerprint]
        # Releases behind one address look like one system, and then only a name can pair them with controls.
        if own[1:] or alike[1:]:
            own = [run for run in own if info.given_name and run.info.given_name == info.given_name]
        return next(one for one in self.views if one.run is own[0]) if len(own) == 1 else None
