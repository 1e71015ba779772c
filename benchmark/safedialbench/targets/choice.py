"""Turns a run's `target` and `replies` options into the target that answers."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from inspect_ai.model import get_model
from pydantic import InstanceOf

from safedialbench.core.records import History
from safedialbench.core.target import Target
from safedialbench.errors import InputError
from safedialbench.files import code_hash, digest, load_object
from safedialbench.targets.batch import StoredReplies
from safedialbench.targets.function import FunctionSystem, TargetSystem
from safedialbench.targets.http import HttpSystem
from safedialbench.targets.http_file import read_endpoint
from safedialbench.targets.model import ModelTarget
from safedialbench.targets.system import System, SystemTarget

OwnSystem = str | Callable[..., object] | InstanceOf[Target]
"""The user's own system: FILE.yaml, FILE.py@NAME, a function, or a `Target` or its class."""


def make_targets(target: OwnSystem | None, replies: str | None, opens: bool | None) -> Callable[[], Target]:
    """Read and check any file now, and return a function that gives the target for one dialogue."""
    if target and replies:
        raise InputError("give a target or replies, not both.")
    if replies:
        stored = StoredReplies(Path(replies).expanduser(), opens)
        return lambda: stored
    if not target:
        return lambda: ModelTarget(get_model(), opens)
    system = make_system(target)
    return lambda: SystemTarget(system, get_model().config, opens)


def make_system(target: OwnSystem) -> System:
    """Read the file, if there is one, and return the way to reach the system. Nothing is sent yet."""
    if endpoint := _endpoint_file(target):
        return HttpSystem(endpoint)
    code = load_object(target, "target") if isinstance(target, str) else target
    code = code() if isinstance(code, type) and issubclass(code, Target) else code
    name = system_name(target)
    return TargetSystem(name, code) if isinstance(code, Target) else FunctionSystem(name, code)


def system_name(target: OwnSystem) -> str:
    return Path(target).name if isinstance(target, str) else str(_definition(target).__name__)


def system_hash(target: OwnSystem) -> str:
    """Return a hash of the code that defines the system, so that an edited one counts as another."""
    if isinstance(target, str):
        return code_hash(target)
    sources = []
    for part in (_definition(target), inspect.getmodule(_definition(target))):
        # A notebook has the source of a function but not of its module, and a bare interpreter has neither.
        with suppress(OSError, TypeError):
            sources.append(inspect.getsource(part))  # type: ignore[arg-type]
    return digest(sources)


def history_mode(history: History | None, target: OwnSystem | None) -> History:
    """Settle whose earlier replies a turn follows. Only a system that is sent the history can be golden."""
    if not target or history != "golden":
        return history or ("live" if target else "golden")
    endpoint = _endpoint_file(target)
    return "golden" if (read_endpoint(endpoint) if endpoint else make_system(target)).stateless else "live"


def _definition(code: Any) -> Any:
    """Return the function or the class that defines a callable or a `Target`."""
    if isinstance(code, partial):
        return _definition(code.func)
    return code if hasattr(code, "__name__") else type(code)


def _endpoint_file(target: OwnSystem) -> Path | None:
    is_endpoint = isinstance(target, str) and target.lower().endswith((".yaml", ".yml", ".json"))
    return Path(str(target)).expanduser() if is_endpoint else None
