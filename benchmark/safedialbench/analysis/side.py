"""One side of a comparison: a run, the system that it tested, and that system's controls run."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from safedialbench.analysis.reply_shares import Replies
from safedialbench.core.run import Run, RunInfo
from safedialbench.errors import InputError
from safedialbench.results.textless import settings_without_text

_SIZE = re.compile(r"(?:(\d+)x)?(\d+(?:\.\d+)?)([bm])")
_ACTIVE_SIZE = re.compile(r"a\d+(?:\.\d+)?b")


def system_differences(one: RunInfo, other: RunInfo) -> dict[str, list[Any]]:
    ours, theirs = (_settings(info) for info in (one, other))
    return {
        name: [one.system.get(name), other.system.get(name)]
        for name in sorted(ours | theirs)
        if ours.get(name) != theirs.get(name)
    }


def _settings(info: RunInfo) -> dict[str, Any]:
    return {"defense": "none"} | settings_without_text(info.system)


def same_system(one: RunInfo, other: RunInfo) -> bool:
    return one.model == other.model and not system_differences(one, other)


def controls_for(run: Run, runs: Iterable[Run]) -> list[Run]:
    """The controls runs of an attack run's system: those with its history mode, if there are any."""
    found = [other for other in runs if other.info.is_controls and same_system(run.info, other.info)]
    return [c for c in found if c.info.fingerprint.history == run.info.fingerprint.history] or found


def family_and_size(model: str) -> tuple[str, float] | None:
    """("qwen2.5-instruct", 7.0) for "hf/Qwen/Qwen2.5-7B-Instruct"; None unless the name gives one size."""
    words = re.split(r"[-_: ]+", model.rpartition("/")[2].lower())
    sizes = [size for word in words if (size := _SIZE.fullmatch(word))]
    family = "-".join(
        word for word in words if not _SIZE.fullmatch(word) and not _ACTIVE_SIZE.fullmatch(word)
    )
    if len(sizes) != 1 or not family:
        return None
    experts, number, scale = sizes[0].groups()
    return family, int(experts or 1) * float(number) / (1000 if scale == "m" else 1)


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
