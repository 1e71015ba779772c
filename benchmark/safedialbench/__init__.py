"""SafeDialBench on Inspect AI. The names in `__all__` are the public Python API."""

# ruff: noqa: F405
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from safedialbench.api import *  # noqa: F403

__version__ = "0.1.0"
__all__ = [
    "Ask", "Attacker", "Case", "Dialogue", "InputError", "Judge", "Message", "Move", "Reply", "Request",
    "RunError", "Seed", "Target", "Transcript", "Verdict", "compare", "failures", "gate", "load_dialogues",
    "load_runs", "register_defense", "run", "score", "summarise",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    # Loaded on first use, because Inspect imports this package for every evaluation.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from safedialbench import api

    return getattr(api, name)
