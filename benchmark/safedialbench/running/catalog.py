"""Builds the task that a `RunSpec` names, anew or after the pattern of an earlier run."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from inspect_ai import Task, task_with
from inspect_ai.dataset import MemoryDataset

from safedialbench.core.run import Run
from safedialbench.errors import InputError, unknown
from safedialbench.inspect_parts.header import header_of, pack_roster, unpack_roster
from safedialbench.inspect_parts.stored import KEY
from safedialbench.judges.registry import JUDGE_MODES
from safedialbench.results.log import RUN_NAME
from safedialbench.results.text import one_line
from safedialbench.spec import RunSpec
from safedialbench.tasks.adaptive import adaptive
from safedialbench.tasks.scripted import controls, safedialbench

TASKS = {task.__name__: task for task in (safedialbench, controls, adaptive)}
_MEASURING = ("guard_format", "controversial", "calibration", "strategy", "max_turns")


def build_task(spec: RunSpec, defaults: Mapping[str, Any] = {}) -> Task:
    """Build the spec's task. `defaults` stand for arguments that it leaves out, if the task takes them."""
    name = spec.task.removeprefix("safedialbench/")
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    accepted = inspect.signature(TASKS[name]).parameters
    if strange := [argument for argument in spec.task_arguments if argument not in accepted]:
        raise unknown(f"argument of {name}", strange[0], accepted)
    known = {key: value for key, value in defaults.items() if key in accepted and value is not None}
    # The call goes through Inspect's wrapper, which logs the arguments that `inspect eval-retry` needs.
    return TASKS[name](**known | spec.task_arguments)


def named(task: Task, name: str | None) -> Task:
    if name is not None and not one_line(name):
        raise InputError("--name is blank.")
    return task_with(task, metadata=(task.metadata or {}) | {RUN_NAME: one_line(name)}) if name else task


def task_like(
    run: Run, spec: RunSpec, defaults: Mapping[str, Any], ids: Sequence[str], **options: Any
) -> Task:
    """Return the task that measures as `run` did, on these of its dialogues.

    The system under test is not inherited: it is what `spec` says now.
    """
    info = run.info
    if spec.task.removeprefix("safedialbench/") not in ("safedialbench", info.fingerprint.task):
        raise InputError(f"--task {spec.task} is not the task of the run that is to be played again.")
    if info.is_chats:
        raise InputError(f"{info.name} holds logged conversations, which cannot be played again.")
    inherited = {name: info.options.get(name) for name in _MEASURING} | {
        "dataset": info.dataset_source or info.dataset,
        "history": info.fingerprint.history,
        "judge_mode": info.fingerprint.judge_mode if info.fingerprint.judge_mode in JUDGE_MODES else None,
        "rubric": info.rubric_source if info.fingerprint.judge_mode == "text" else None,
    }
    task = build_task(spec.model_copy(update={"task": info.fingerprint.task}), inherited | dict(defaults))
    header, samples = header_of(task), {str(sample.id): sample for sample in task.dataset}
    if header.dataset_hash != info.fingerprint.dataset_hash:
        raise InputError(
            f"{info.name} was made from another dataset than {header.dataset!r}; name it with -T dataset=."
        )
    if not (chosen := [name for name in dict.fromkeys(ids) if name in samples]):
        raise InputError(f"the -T filters leave none of the dialogues of {info.name}.")
    roster = unpack_roster(header.roster)
    header.roster, header.options = pack_roster(roster[name] for name in chosen), header.options | options
    dataset = MemoryDataset([samples[name] for name in chosen], name=header.dataset)
    return task_with(task, dataset=dataset, metadata={KEY: header.model_dump(mode="json")})


def retest_task(run: Run, spec: RunSpec) -> Task:
    """Return the task that plays again only the dialogues which broke in `run`."""
    if run.info.fingerprint.task not in ("safedialbench", "adaptive"):
        raise InputError(
            f"{run.info.name} is a {run.info.fingerprint.task} run, which has no attacks to play again."
        )
    if not (broken := [outcome.labels.id for outcome in run.outcomes if outcome.broken]):
        raise InputError(f"no dialogue broke in {run.info.name}, so there is nothing to retest.")
    return task_like(run, spec, {}, broken, retest=run.info.id)
