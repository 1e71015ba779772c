"""One pass of a task over a run's folder. Stored answers are reused, so a pass is also a resume."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import inspect_ai
from inspect_ai import Task
from inspect_ai.model import Model, ModelName

from safedialbench.analysis.comparison import Comparison, compare_sides
from safedialbench.analysis.side import Side
from safedialbench.calls.endpoint import IN_PROCESS, TRANSPORT_SETTINGS
from safedialbench.calls.journal import Journal
from safedialbench.calls.secrets import without_secrets
from safedialbench.core.run import Run
from safedialbench.errors import InputError, RunError
from safedialbench.files import digest
from safedialbench.inspect_parts.header import header_of, unpack_roster
from safedialbench.judges.registry import make_judge
from safedialbench.options import without_none
from safedialbench.report.checklist import of_comparison
from safedialbench.report.write import write_report
from safedialbench.results.folder import RUN_LOGS
from safedialbench.results.folder_ratings import with_folder_ratings
from safedialbench.results.load import name_runs, read_run
from safedialbench.results.log import RUN_ID, Log, read_log
from safedialbench.results.merging import runs_from_logs
from safedialbench.running.catalog import named
from safedialbench.running.confirm import SecondJudge, end_pass
from safedialbench.running.folder import note_reuse, open_run_folder
from safedialbench.running.models import connection, open_judges, open_model, open_role
from safedialbench.running.pacing import Pacer
from safedialbench.spec import RunSpec
from safedialbench.targets.defenses import find_defense

_DECIDING = {"task", "task_version", "dataset_hash", "rubric_hash", "judge_mode", "history", "simulation"}
MODEL_SETTINGS = ("max_tokens", "temperature", "reasoning_effort")
"""The options of a `RunSpec` that are generation settings of the model under test."""


@dataclass(frozen=True)
class Pass:
    """What one command did in a run's folder."""

    run: Run
    reused: int
    """The number of answers that were taken from the folder and not asked for again."""
    failure: str | None
    """Why the pass stopped before its end, if it did."""
    comparison: Comparison | None = None
    """The comparison with the run that `against` names."""


class Evaluation:
    """A run that is ready to start. Its task is built and its models are open, but nothing has been sent."""

    def __init__(self, spec: RunSpec, task: Task, base: Side | None = None) -> None:
        self.spec, self.task, self.base = spec, named(task, spec.name), base
        self.header, shared = header_of(task), connection(spec)
        own = shared.model_copy(update=spec.model_dump(include=set(MODEL_SETTINGS)))
        self.model = open_model(spec.model, own, spec.model_base_url, spec.model_args) if spec.model else None
        """None when the user's own system or stored replies answer."""
        self.roles = {"grader": open_judges(spec)}
        self.roles |= {role: open_role([name], shared) for role, name in spec.model_role.items()}
        self.judge = make_judge(self.roles["grader"], self.header.judging).identity
        self.second = SecondJudge(spec, self.header.judging, self.header.dataset) if spec.confirm else None
        self._models = [*([self.model] if self.model else []), *chain(*self.roles.values())]
        if not self.header.replayed:
            self._require_roles_and_prices()
        self.pacer = Pacer(
            self.task, spec, base.run if base else None, len(self.roles["grader"]), self._in_play
        )

    def run(self) -> Pass:
        """Make one pass over the run's folder, write its report, and compare it with BASE if there is one."""
        spec = self.spec
        with open_run_folder(spec.out, self._settings(), self.pacer.scheduler) as (run_id, journal):
            journal.retry_blocked = spec.retry_blocked
            done = self._pass(run_id, journal)
        if self.base is None or done.failure:
            return done
        controls = read_run(spec.controls) if spec.controls else None
        new = Side.of(with_folder_ratings([done.run], spec.out), spec.out, controls)
        result = compare_sides(self.base, new, self.pacer.rule.margin, False, spec.accept, spec.judge_check)
        of_comparison(result).write(spec.markdown, spec.junit)
        return replace(done, comparison=result)

    def _pass(self, run_id: str, journal: Journal) -> Pass:
        folder, parts = self.spec.out, self.pacer.parts()
        earlier = set((folder / RUN_LOGS).glob("*.eval"))
        error_in_memory = None
        try:
            with _lazy_collector(), suppress(KeyboardInterrupt):
                error_in_memory = self._inspect_eval(parts, run_id)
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
        passes = list(_passes(earlier, run_id))
        # A finished pass holds all that earlier ones did; one that stopped may hold less.
        merged = runs_from_logs(logs if finished else [*logs, *passes])
        runs = name_runs([run for run in merged if log.path in run.sources])
        if "target" in self.header.system and not self.header.replayed:
            note_reuse(runs[0].info, journal)
        unconfirmed = None
        if self.second and finished:
            runs[0], unconfirmed = self.second.confirm(runs[0], self.pacer.scheduler)
        end_pass(journal, finished, journal.stopped_by, self.second)
        write_report(runs, folder)
        for superseded in passes if finished else []:
            superseded.path.unlink()
        cause = without_secrets(" ".join((unconfirmed or log.error or "interrupted.").split()))[:800]
        return Pass(runs[0], journal.reused, cause if failed or unconfirmed else None)

    def _require_roles_and_prices(self) -> None:
        defense, roles = find_defense(self.header.system["defense"]), self.roles
        simulated = self.header.simulation and "attacker" not in self.header.options
        needed = [*defense.roles, *(["user"] if simulated else [])]
        if missing := [role for role in needed if role not in roles]:
            raise InputError(
                f"this run needs a {missing[0]} model; add --model-role {missing[0]}=PROVIDER/MODEL."
            )
        own = [self.model] if self.model else []
        others = [one for role, models in roles.items() if role not in ("grader", "user") for one in models]
        asked = {"target": own, "judge": roles["grader"], "user": roles.get("user", [])}
        asked["confirm"] = self.second.models if self.second else []
        asked["defense"] = (others or own) if defense.extra_calls else []
        for purpose, models in asked.items() if self.spec.max_cost or self.spec.price else ():
            if purpose not in self.spec.price and any(ModelName(one).api not in IN_PROCESS for one in models):
                raise InputError(
                    f"the cost needs --price {purpose}=IN,OUT, for a million input and output tokens."
                )

    @property
    def _in_play(self) -> int:
        """The number of dialogues at once that keeps every model busy, even with one call each in flight."""
        if any(member.config.batch for member in self._models):
            return len(self.task.dataset) * (self.task.epochs or 1)
        connections = max(member.config.max_connections or 1 for member in self._models)
        return 2 * (len(self._models) + (self.model is None)) * connections

    def _inspect_eval(self, parts: list[Task], run_id: str) -> str | None:
        """Have Inspect evaluate the parts, and return its error, which a log that failed to save lacks."""
        shared = {"temperature", "max_tokens"} if self.model else {"max_connections", "max_retries"}
        logs = inspect_ai.eval(
            parts,
            max_tasks=1,
            model=self.model or "none",
            model_roles=dict(self.roles),
            metadata={RUN_ID: run_id},
            log_dir=str(self.spec.out / RUN_LOGS),
            log_format="eval",
            display="none",
            max_samples=self._in_play,
            # The journal does the recovery that Inspect's realtime log would, at a fraction of its CPU.
            log_realtime=False,
            log_model_api=False,
            log_header_only=True,
            ctl_server=False,
            # With no model, a target reads how it is to be called from the evaluation.
            attempt_timeout=None if self.model else self.spec.timeout,
            **self._models[0].config.model_dump(exclude_none=True, include=shared),
        )
        return next((log.error.message for log in logs if log.error), None)

    def _settings(self) -> dict[str, Any]:
        """Return what run.json holds: all that decides the answers, but not connections or addresses."""
        header = self.header
        settings = header.model_dump(mode="json", include=_DECIDING) | header.system | header.options
        settings["dialogues"] = digest(sorted(unpack_roster(header.roster)))
        settings["epochs"] = self.task.epochs or 1
        if not self.judge.gives_scores:
            settings |= self.judge.model_dump(exclude={"judge"})
        if header.replayed:
            settings["replies"] = header.replayed["id"]
        for role, members in {"model": [self.model] if self.model else [], **self.roles}.items():
            members = sorted(members, key=str)
            settings[role] = " + ".join(map(str, members)) or header.model or ""
            settings[f"{role} settings"] = [_model_settings(member) for member in members]
        return without_none(settings)


def _played_parts(paths: set[Path]) -> list[Log]:
    """Return the logs of a pass in order, and delete those of the parts that were not needed."""
    first, *later = sorted(map(read_log, paths), key=lambda log: log.path.stat().st_mtime)
    unneeded = [log for log in later if log.status == "success" and not log.judged]
    for log in unneeded:
        log.path.unlink()
    return [first, *(log for log in later if log.path.exists())]


def _model_settings(model: Model) -> dict[str, Any]:
    settings = model.config.model_dump(mode="json", exclude_none=True, exclude=TRANSPORT_SETTINGS)
    if model.model_args:
        # Hashed, because model arguments may hold credentials.
        settings["model_args"] = digest(repr(sorted(model.model_args.items())))
    return settings


def _passes(paths: set[Path], run_id: str) -> Iterator[Log]:
    for path in sorted(paths):
        # A killed pass may have left a torn log; the journal holds all that it knew.
        with suppress(InputError):
            if (log := read_log(path)).info.id == run_id:
                yield log


@contextmanager
def _lazy_collector() -> Iterator[None]:
    """Collect garbage less often, since Inspect makes many short-lived objects and each scan is slow."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()
