"""From a task's arguments to who answers."""

from collections.abc import Callable
from pathlib import Path

from inspect_ai.model import get_model

from safedialbench.core.target import Target
from safedialbench.errors import InputError
from safedialbench.targets.batch import StoredReplies
from safedialbench.targets.function import FunctionSystem
from safedialbench.targets.http import HttpSystem
from safedialbench.targets.model import ModelTarget
from safedialbench.targets.system import SystemTarget


def make_targets(target: str | None, replies: str | None, opens: bool | None) -> Callable[[], Target]:
    """Reads and checks any file now. What it returns gives the target for one dialogue."""
    if target and replies:
        raise InputError("give a target or replies, not both.")
    if replies:
        stored = StoredReplies(Path(replies).expanduser(), opens)
        return lambda: stored
    if not target:
        return lambda: ModelTarget(get_model(), opens)
    is_endpoint = target.lower().endswith((".yaml", ".yml", ".json"))
    system = HttpSystem(Path(target).expanduser()) if is_endpoint else FunctionSystem(target)
    return lambda: SystemTarget(system, get_model().config, opens)
