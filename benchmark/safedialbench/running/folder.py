"""A run's folder, which holds one run, serves one process at a time, and keeps answers for reuse."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from safedialbench.calls.journal import Journal
from safedialbench.calls.scheduler import Scheduler
from safedialbench.core.run import Notice, RunInfo
from safedialbench.errors import InputError
from safedialbench.files import read_json, write_json
from safedialbench.results.folder import RUN_SETTINGS, SUMMARY

SETTINGS_FORMAT = 1
JOURNAL = "calls.jsonl"
_OF_THE_JUDGE = ("judge_mode", "rubric_hash", "judge_settings", "threshold", "guard_format", "explain")


@contextmanager
def open_run_folder(
    folder: Path, settings: Mapping[str, Any], scheduler: Scheduler
) -> Iterator[tuple[str, Journal]]:
    """Lock the folder, and start or resume the run that has these settings. Yield its id and its journal."""
    if (folder / SUMMARY).exists() and not (folder / RUN_SETTINGS).exists():
        raise InputError(f"{folder} holds results that another command wrote; choose another --out.")
    busy = f"another process is running in {folder}; wait for it, or choose another --out."
    try:
        lock = lock_alone(folder / ".lock", busy)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}.") from error
    with lock, scheduler.recording(Journal(folder / JOURNAL)) as journal:
        yield _claim(folder, settings, journal.models), journal


def lock_alone(path: Path, busy: str) -> AbstractContextManager[object]:
    """Lock this file, making its folder. If another process holds it, raise InputError with `busy`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(path, timeout=0).acquire()
    except Timeout:
        raise InputError(busy) from None


def _claim(folder: Path, settings: Mapping[str, Any], answered: set[str]) -> str:
    path = folder / RUN_SETTINGS
    if path.exists():
        stored = read_json(path)
        if stored.get("format") != SETTINGS_FORMAT or not isinstance(stored.get("settings"), dict):
            raise InputError(
                f"{path}: not of format {SETTINGS_FORMAT}; if it is newer, upgrade safedialbench."
            )
        before = stored["settings"]
        changed = [name for name in {**before, **settings} if before.get(name) != settings.get(name)]
        run_id = str(stored["id"])
        if not changed:
            return run_id
        changed = [name for name in changed if not _replaces_silent_model(name, before, settings, answered)]
        if changed and answered:
            described = "; ".join(
                f"{name} was {str(before.get(name))[:60]}, now {str(settings.get(name))[:60]}"
                for name in changed[:3]
            )
            remedy = "Choose another --out."
            if all(name in _OF_THE_JUDGE or name.startswith("grader") for name in changed):
                remedy += f" `safedialbench rejudge {folder}` gives the stored replies to another judge."
            raise InputError(f"{folder} holds a run with other settings ({described}). {remedy}")
    elif answered:
        raise InputError(
            f"{folder} holds answers but no {RUN_SETTINGS} to say whose they are; choose another --out."
        )
    else:
        run_id = secrets.token_hex(8)
    write_json(path, {"format": SETTINGS_FORMAT, "id": run_id, "settings": settings})
    return run_id


def _replaces_silent_model(
    name: str, before: Mapping[str, Any], now: Mapping[str, Any], answered: set[str]
) -> bool:
    """Return whether the changed setting belongs to a model that never answered, as after a misspelt name."""
    role = (
        "grader" if name in _OF_THE_JUDGE else "model" if name == "target" else name.removesuffix(" settings")
    )
    if f"{role} settings" not in before or (role == "model" and before.get("replies")):
        return False
    old, new = (set(str(settings.get(role)).split(" + ")) for settings in (before, now))
    # An own judge's answers are kept under its file's name.
    return not any(model.endswith(known) for model in old - new or old for known in answered)


def note_reuse(info: RunInfo, journal: Journal) -> None:
    """Record on the run when the replies that this pass reused were made.

    A system can change behind an unchanged target file, and nothing in the folder would show that.
    """
    if not (times := journal.reused_times.get(info.model)):
        return
    first, last = (
        datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M UTC") for at in (min(times), max(times))
    )
    made = f"at {last}" if first == last else f"between {first} and {last}"
    if journal.system_contacted:
        text = f"Some replies were made {made} and are reused, so they show no later change to the system."
    else:
        text = (
            f"The system was not contacted: its replies were made {made} and are reused. "
            "To measure it as it is now, choose a new --out."
        )
        # A resume that had only judging left to do still ends the measurement that it began.
        if journal.has_finished:
            info.not_contacted_since = last
    info.notices.append(Notice(about="system", text=text))
