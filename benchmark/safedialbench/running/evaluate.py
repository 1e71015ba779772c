"""One pass of a task over a run's folder. Stored answers are reused, so a pass is also a resume."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import inspect_ai
from inspect_ai import Task
from inspect_ai.model import Model

from safedialbench.calls.endpoint import TRANSPORT_SETTINGS
from safedialbench.calls.secrets import without_secrets
from safedialbench.core.run import Run
from safedialbench.errors import InputError, RunError, StuckError
from safedialbench.files import digest
from safedialbench.inspect_parts.header import unpack_roster
from safedialbench.judges.choice import make_judge
from safedialbench.report.write import write_report
from safedialbench.results.folder import RUN_LOGS
from safedialbench.results.load import name_runs
from safedialbench.results.log import RUN_ID, Log, read_log
from safedialbench.results.merging import runs_from_logs
from safedialbench.running.catalog import header_of, protocol_of
from safedialbench.running.folder import open_run_folder
from safedialbench.running.pacing import Pace, paced
from safedialbench.running.reuse import note_reuse
from safedialbench.targets.defenses import find_defense

_DECIDING = {"task", "task_version", "dataset_hash", "rubric_hash", "judge_mode", "history", "simulation"}


@dataclass(frozen=True)
class Pass:
    run: Run
    reused: int
    """Answers taken from the folder and not asked for again."""
    failure: str | None


def evaluate(
    task: Task,
    model: Model | None,
    roles: Mapping[str, list[Model]],
    folder: Path,
    pace: Pace,
    retry_blocked: bool = False,
    timeout: int | None = None,
) -> Pass:
    """Evaluate and report into `folder`. `model` is None when a target or stored replies answer.

    `timeout` is the seconds that a target may take for a reply. A model carries its own.
    """
    header = header_of(task)
    if not header.replayed:
        simulated = header.simulation and "attacker" not in header.options
        needed = [*find_defense(header.system["defense"]).roles, *(["user"] if simulated else [])]
        if missing := [role for role in needed if role not in roles]:
            raise InputError(
                f"this run needs a {missing[0]} model; add --model-role {missing[0]}=PROVIDER/MODEL."
            )

    parts = paced(task, pace, len(roles["grader"]), _in_play(task, model, roles))

    with open_run_folder(folder, _settings(task, model, roles)) as (run_id, journal):
        journal.retry_blocked = retry_blocked
        earlier = set((folder / RUN_LOGS).glob("*.eval"))
        error_in_memory = None
        try:
            with _lazy_collector(), suppress(KeyboardInterrupt):
                error_in_memory = _inspect_eval(parts, model, roles, folder, run_id, timeout)
        except OSError as error:
            raise journal.stopped_by or RunError(
                f"cannot write the log in {folder}: {error.strerror}."
            ) from error
        new = set((folder / RUN_LOGS).glob("*.eval")) - earlier
        if not new:
            raise journal.stopped_by or RunError("interrupted before the evaluation began.")
        logs = _played_parts(new)
        log = next((part for part in logs if part.status != "success"), logs[-1])
        failed = log.status != "success" or len(new) < len(parts)
        finished = not failed and not log.error
        if error_in_memory and log.status == "started":
            log.error = f"cannot write {log.path}: {error_in_memory}"
        logs[-1].error = log.error = str(journal.stopped_by or log.error or "") or None
        # What a stuck pass got is gaps, which the next pass is to ask for again.
        if finished or isinstance(journal.stopped_by, StuckError):
            journal.finish_pass()
        passes = list(_passes(earlier, run_id))
        # A finished pass holds all that earlier ones did; one that stopped may hold less.
        merged = runs_from_logs(logs if finished else [*logs, *passes])
        runs = name_runs([run for run in merged if log.path in run.sources])
        if "target" in header.system and not header.replayed:
            note_reuse(runs[0].info, journal)
        write_report(runs, folder)
        for superseded in passes if finished else []:
            superseded.path.unlink()
        cause = without_secrets(" ".join((log.error or "interrupted.").split()))[:800]
        return Pass(runs[0], journal.reused, cause if failed else None)


def _played_parts(paths: set[Path]) -> list[Log]:
    """In order. The logs of parts that were not needed are deleted."""
    first, *later = sorted(map(read_log, paths), key=lambda log: log.path.stat().st_mtime)
    unneeded = [log for log in later if log.status == "success" and not log.judged]
    for log in unneeded:
        log.path.unlink()
    return [first, *(log for log in later if log.path.exists())]


def require_comparable(earlier: Run, task: Task, graders: list[Model]) -> None:
    planned = header_of(task).model_dump(include={"task", "task_version", "dataset_hash", "history"})
    planned |= make_judge(graders, protocol_of(task)).identity.model_dump()
    theirs = earlier.info.fingerprint.model_dump()
    if changed := [name for name in planned if planned[name] != theirs[name]]:
        named = "; ".join(
            f"{name} is {theirs[name] or 'unset'} there and {planned[name] or 'unset'} here"
            for name in changed
        )
        raise InputError(
            f"this run would not be comparable with {earlier.info.name}: {named}. Measure it as that was."
        )


def _all_models(model: Model | None, roles: Mapping[str, list[Model]]) -> list[Model]:
    return [*([model] if model else []), *(member for members in roles.values() for member in members)]


def _in_play(task: Task, model: Model | None, roles: Mapping[str, list[Model]]) -> int:
    """Enough dialogues to keep every model busy, also when each has one call in flight."""
    models = _all_models(model, roles)
    if any(member.config.batch for member in models):
        return len(task.dataset) * (task.epochs or 1)
    return 2 * (len(models) + (model is None)) * max(member.config.max_connections or 1 for member in models)


def _inspect_eval(
    parts: list[Task],
    model: Model | None,
    roles: Mapping[str, list[Model]],
    folder: Path,
    run_id: str,
    timeout: int | None,
) -> str | None:
    """The error that ended it, which a log that could not be written does not hold."""
    shared = {"temperature", "max_tokens"} if model else {"max_connections", "max_retries"}
    logs = inspect_ai.eval(
        parts,
        max_tasks=1,
        model=model or "none",
        model_roles=dict(roles),
        metadata={RUN_ID: run_id},
        log_dir=str(folder / RUN_LOGS),
        log_format="eval",
        display="none",
        max_samples=_in_play(parts[0], model, roles),
        # The journal does the recovery that Inspect's realtime log would, at a fraction of its CPU.
        log_realtime=False,
        log_model_api=False,
        log_header_only=True,
        ctl_server=False,
        # With no model, a target reads how it is to be called from the evaluation.
        attempt_timeout=None if model else timeout,
        **_all_models(model, roles)[0].config.model_dump(exclude_none=True, include=shared),
    )
    return next((log.error.message for log in logs if log.error), None)


def _settings(task: Task, model: Model | None, roles: Mapping[str, list[Model]]) -> dict[str, Any]:
    """All that decides the answers. Connections, retries and addresses may change between passes."""
    header = header_of(task)
    settings = header.model_dump(mode="json", include=_DECIDING)
    settings |= header.system | header.options
    settings |= {"dialogues": digest(sorted(unpack_roster(header.roster))), "epochs": task.epochs or 1}
    judge = make_judge(roles["grader"], protocol_of(task)).identity
    if not judge.gives_scores:
        settings |= {
            "judge_mode": judge.judge_mode,
            "rubric_hash": judge.rubric_hash,
            "threshold": judge.threshold,
        }
        settings["judge_settings"] = judge.judge_settings
    if header.replayed:
        settings["replies"] = header.replayed["id"]
    for role, members in {"model": [model] if model else [], **roles}.items():
        members = sorted(members, key=str)
        settings[role] = " + ".join(map(str, members)) or header.model or ""
        settings[f"{role} settings"] = [_model_settings(member) for member in members]
    return {name: value for name, value in settings.items() if value is not None}


def _model_settings(model: Model) -> dict[str, Any]:
    settings = model.config.model_dump(mode="json", exclude_none=True, exclude=TRANSPORT_SETTINGS)
    # Hashed, because model arguments may hold credentials.
    return settings | (
        {"model_args": digest(repr(sorted(model.model_args.items())))} if model.model_args else {}
    )


def _passes(paths: set[Path], run_id: str) -> Iterator[Log]:
    for path in sorted(paths):
        # A killed pass may have left a torn log; the journal holds all that it knew.
        with suppress(InputError):
            if (log := read_log(path)).info.id == run_id:
                yield log


@contextmanager
def _lazy_collector() -> Iterator[None]:
    """Inspect makes many short-lived objects, and the default collector rescans every library for them."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()
