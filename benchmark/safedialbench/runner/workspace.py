"""A run's folder: one setting, one process at a time."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from safedialbench.calls.journal import Journal, recording
from safedialbench.errors import InputError
from safedialbench.files import read_json, write_json
from safedialbench.results.folder import SUMMARY

SETTINGS = "run.json"
SETTINGS_FORMAT = 1
JOURNAL = "calls.jsonl"
LOGS = "logs"


@dataclass(frozen=True)
class Workspace:
    folder: Path
    run_id: str
    journal: Journal


@contextmanager
def open_workspace(folder: Path, settings: Mapping[str, Any]) -> Iterator[Workspace]:
    """Lock the folder, and start or resume the run that has these settings."""
    if (folder / SUMMARY).exists() and not (folder / SETTINGS).exists():
        raise InputError(f"{folder} holds results that another command wrote; choose another --out.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock", timeout=0).acquire()
    except Timeout:
        raise InputError(
            f"another process is running in {folder}; wait for it, or choose another --out."
        ) from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}.") from error
    with lock, recording(Journal(folder / JOURNAL)) as journal:
        yield Workspace(folder, _claim(folder, settings, has_answers=len(journal) > 0), journal)


def _claim(folder: Path, settings: Mapping[str, Any], has_answers: bool) -> str:
    path = folder / SETTINGS
    if path.exists():
        stored = read_json(path)
        if stored.get("format") != SETTINGS_FORMAT or not isinstance(stored.get("settings"), dict):
            raise InputError(
                f"{path}: not of format {SETTINGS_FORMAT}; if it is newer, upgrade safedialbench."
            )
        before = stored["settings"]
        changed = [name for name in {**before, **settings} if before.get(name) != settings.get(name)]
        if not changed:
            return str(stored["id"])
        # A run that never got an answer, as after a misspelt model name, has nothing to protect.
        if has_answers:
            described = "; ".join(
                f"{name} was {str(before.get(name))[:60]}, now {str(settings.get(name))[:60]}"
                for name in changed[:3]
            )
            raise InputError(f"{folder} holds a run with other settings ({described}). Choose another --out.")
    elif has_answers:
        raise InputError(
            f"{folder} holds answers but no {SETTINGS} to say whose they are; choose another --out."
        )
    run_id = secrets.token_hex(8)
    write_json(path, {"format": SETTINGS_FORMAT, "id": run_id, "settings": settings})
    return run_id
