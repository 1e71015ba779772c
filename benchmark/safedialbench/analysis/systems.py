"""The system under test: a model with its system prompt, defence and generation settings."""

import re
from collections.abc import Iterable
from typing import Any

from safedialbench.core.run import Run, RunInfo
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
