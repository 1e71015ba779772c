"""Errors whose message is written for the user: the cause, then the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

RESUMES = "The answers so far are kept; the same command resumes."


class InputError(ValueError):
    """Bad input or usage. The command line exits with 2."""


class FileError(InputError):
    """Bad input at a known place."""

    def __init__(self, path: Path, line: int | None, cause: str) -> None:
        super().__init__(f"{path}:{line}: {cause}" if line else f"{path}: {cause}")
        self.path, self.line, self.cause = path, line, cause


class RunError(RuntimeError):
    """The work could not be done: a provider or a download failed. The command line exits with 3."""


class StuckError(RunError):
    """Calls were answered, but none of it came to a result."""


def unknown(kind: str, value: object, known: Iterable[str]) -> InputError:
    """Return an error for a name that is not among the known ones, suggesting the nearest."""
    names = list(known)
    nearest = get_close_matches(str(value)[:100].lower(), names, n=1, cutoff=0.4)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"use one of: {', '.join(names)}."
    return InputError(f"unknown {kind} {str(value)[:100]!r}; {hint}")
