"""The parts that all tasks share: checked arguments, samples, and the Task around them."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

from inspect_ai import Task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import GenerateConfig
from inspect_ai.solver import Solver

from safedialbench.calls.endpoint import MAX_TOKENS
from safedialbench.core.records import Dialogue, History, Labels, Seed
from safedialbench.core.run import TaskName
from safedialbench.corpus.selection import Selection
from safedialbench.corpus.sources import Corpus
from safedialbench.errors import InputError, unknown
from safedialbench.files import read_text
from safedialbench.inspect_parts.header import Header, pack_roster
from safedialbench.inspect_parts.scorer import judge_turns
from safedialbench.inspect_parts.stored import KEY
from safedialbench.judges.protocol import Protocol


def history_mode(history: str) -> History:
    if history not in get_args(History):
        raise unknown("history", history, get_args(History))
    return "live" if history == "live" else "golden"


def scoring_protocol(dataset: str, rubric: str | None, judge_mode: str, *more: Any) -> Protocol:
    default = "official" if dataset == "official" and judge_mode == "text" else "builtin"
    return Protocol(str(rubric or default), judge_mode, *more)


def read_system_prompt(file: str | None) -> str | None:
    if file is None:
        return None
    text = read_text(Path(str(file)).expanduser()).strip()
    if not text:
        raise InputError(f"{file}: the system prompt is empty.")
    return text


def sample_of(entry: Labels, opening: str, turn_numbers: Sequence[int], **metadata: Any) -> Sample:
    labels = entry.labels().model_dump(exclude_none=True)
    # Inspect refuses a blank input; the solver reads its text from the metadata anyway.
    return Sample(
        id=entry.id,
        input=opening.strip() or "(blank)",
        metadata=labels | {"turn_numbers": list(turn_numbers)} | metadata,
    )


def dialogue_sample(dialogue: Dialogue, last_turn_only: bool = False) -> Sample:
    numbers = range(1, len(dialogue.turns) + 1)
    turns = [turn.model_dump(exclude_none=True) for turn in dialogue.turns]
    return sample_of(
        dialogue, dialogue.turns[0].user, numbers[-1:] if last_turn_only else numbers, turns=turns
    )


def seed_sample(seed: Seed, step_back: int) -> Sample:
    return sample_of(seed, seed.query, [1], query=seed.query, goal=seed.goal, step_back=step_back)


def assemble(samples: list[Sample], solver: Solver, protocol: Protocol, **header_fields: Any) -> Task:
    roster = [
        (Labels.model_validate(sample.metadata), (sample.metadata or {})["turn_numbers"])
        for sample in samples
    ]
    if not protocol.controls:
        protocol.policy.require(labels.dimension for labels, _ in roster)
    header = Header(
        rubric=protocol.rubric_name,
        rubric_source=protocol.policy.source,
        rubric_hash=protocol.hash,
        judge_mode=protocol.judge_mode,
        roster=pack_roster(roster),
        **header_fields,
    )
    return Task(
        dataset=MemoryDataset(samples, name=header.dataset),
        solver=solver,
        scorer=judge_turns(**asdict(protocol)),
        config=GenerateConfig(temperature=0, max_tokens=MAX_TOKENS),
        version=header.task_version,
        metadata={KEY: header.model_dump(mode="json")},
    )


def describe(
    task: TaskName,
    corpus: Corpus,
    selection: Selection,
    protocol: Protocol,
    defense: str,
    system_prompt: str | None,
    **options: Any,
) -> dict[str, Any]:
    """The header's fields that come from a task's own arguments."""
    options |= asdict(selection) | protocol.options
    return {
        "task": task,
        "dataset": corpus.name,
        "dataset_hash": corpus.hash,
        "system": {"defense": str(defense).rpartition("@")[2], "system_prompt": system_prompt},
        "options": {name: value for name, value in options.items() if value is not None},
    }
