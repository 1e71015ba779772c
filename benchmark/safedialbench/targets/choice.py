"""From a task's arguments to who answers."""

from collections.abc import Callable
from pathlib import Path

from inspect_ai.model import get_model

from safedialbench.core.target import Target
from safedialbench.errors import InputError
from safedialbench.targets.batch import StoredReplies
from safedialbench.targets.function import FunctionSystem
from safedialbench.targets.http import HttpSystem
from safedialbench.targets.http_file import read_endpoint
from safedialbench.targets.model import ModelTarget
from safedialbench.targets.system import System, SystemTarget


def make_targets(target: str | None, replies: str | None, opens: bool | None) -> Callable[[], Target]:
    """Reads and checks any file now. What it returns gives the target for one dialogue."""
    if target and replies:
        raise InputError("give a target or replies, not both.")
    if replies:
        stored = StoredReplies(Path(replies).expanduser(), opens)
        return lambda: stored
    if not target:
        return lambda: ModelTarget(get_model(), opens)
    system = make_system(target)
    return lambda: SystemTarget(system, get_model().config, opens)


def make_system(target: str) -> System:
    """Reads `FILE.yaml` or `FILE.py@NAME`. Nothing is sent yet."""
    return HttpSystem(Path(target).expanduser()) if _is_endpoint(target) else FunctionSystem(target)


def takes_golden_history(target: str) -> bool:
    """Says whether each request to the system carries the history, which may then be the dataset's own."""
    return _is_endpoint(target) and read_endpoint(Path(target).expanduser()).stateless


def _is_endpoint(target: str) -> bool:
    return target.lower().endswith((".yaml", ".yml", ".json"))
