"""A run together with the controls run that shows whether its system still helps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from safedialbench.analysis.reply_shares import Replies
from safedialbench.analysis.systems import controls_for
from safedialbench.core.run import Run
from safedialbench.errors import InputError


@dataclass(frozen=True)
class Side:
    """A run to compare, and the controls run of its system if there is one."""

    run: Run
    controls: Run | None = None
    stray_controls: bool = False
    """It came with controls runs, but none is of its system."""

    @classmethod
    def of(cls, runs: Sequence[Run], source: object, controls: Run | None = None) -> "Side":
        """From all that BASE or NEW holds: one run, or one attack run beside controls runs."""
        main = [run for run in runs if not run.info.is_controls] or runs
        if len(main) != 1:
            names = ", ".join(run.info.name for run in main[:4])
            raise InputError(f"{source}: holds {len(main)} runs ({names}); name one of them.")
        if controls and (main[0].info.is_controls or not controls.info.is_controls):
            raise InputError(f"the controls for {source} must be a controls run, given beside an attack run.")
        if controls or len(runs) == 1:
            return cls(main[0], controls)
        own = controls_for(main[0], runs)
        if len(own) > 1:
            raise InputError(
                f"{source}: holds {len(own)} controls runs of its system; give one as its controls."
            )
        return cls(main[0], own[0] if own else None, stray_controls=not own)

    @classmethod
    def among(cls, run: Run, runs: Sequence[Run]) -> "Side":
        """Return the run with its system's controls run, if `runs` holds exactly one."""
        own = [] if run.info.is_controls else controls_for(run, runs)
        return cls(run, own[0] if len(own) == 1 else None)

    @cached_property
    def replies(self) -> Replies:
        return Replies(self.run)
