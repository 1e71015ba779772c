"""What a task writes into its log's header, so that the log explains itself."""

import base64
import json
import zlib
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import Any

from inspect_ai import Task
from inspect_ai.log import EvalLog, EvalSampleSummary
from pydantic import BaseModel, Field

from safedialbench import __version__
from safedialbench.core.judge import REFUSAL, question_of
from safedialbench.core.records import History, Labels
from safedialbench.core.run import TASK_VERSION, TaskName
from safedialbench.files import digest
from safedialbench.inspect_parts.samples import labels_of
from safedialbench.inspect_parts.stored import KEY, LOG_FORMAT
from safedialbench.judges.judging import Judging

Roster = dict[str, tuple[Labels, list[int]]]


class Header(BaseModel):
    format: int = LOG_FORMAT
    package_version: str = __version__
    task: TaskName
    task_version: int = TASK_VERSION
    dataset: str
    dataset_source: str | None = None
    dataset_hash: str
    rubric: str
    rubric_source: str
    """The `rubric` argument: a name, or the absolute path of a folder."""
    rubric_hash: str
    judge_mode: str
    history: History
    system: dict[str, Any]
    options: dict[str, Any]
    roster: str
    """Every selected dialogue's labels and turn numbers, so that those never reached still count."""
    model_written: bool = False
    model: str | None = None
    """What answered, when that was no Inspect model."""
    simulation: str | None = None
    """The simulated user's strategies and turn limit."""
    replayed: dict[str, Any] = Field(default_factory=dict)
    """After `rejudge`: what is known of the run that made the replies."""

    @property
    def judging(self) -> Judging:
        """The settings that the task's scorer was given."""
        recorded = {name: value for name, value in self.options.items() if name in Judging.model_fields}
        controls = question_of(self.task) is REFUSAL
        return Judging(rubric=self.rubric_source, judge_mode=self.judge_mode, controls=controls, **recorded)


def header_of(task: Task) -> Header:
    return Header.model_validate((task.metadata or {})[KEY])


def pack_roster(dialogues: Iterable[tuple[Labels, Sequence[int]]]) -> str:
    # Compressed because the header is read for every listing of logs.
    rows = [[labels.labels().model_dump(exclude_none=True), list(turns)] for labels, turns in dialogues]
    return base64.b64encode(zlib.compress(json.dumps(rows).encode("ascii"))).decode("ascii")


def unpack_roster(packed: str) -> Roster:
    rows = json.loads(zlib.decompress(base64.b64decode(packed)))
    return {labels["id"]: (Labels(**labels), turns) for labels, turns in rows}


def infer_header(log: EvalLog, samples: Sequence[EvalSampleSummary], score: dict[str, Any]) -> Header:
    """Work out a header for the log of another task, which used our scorer."""
    held = {str(sample.id): sample.metadata for sample in samples}
    roster = [
        (labels_of(name, held.get(name)), held.get(name, {}).get("turn_numbers", [1]))
        for name in map(str, log.eval.dataset.sample_ids or held)
    ]
    inputs = {
        str(one.id): one.input if isinstance(one.input, str) else [said.text for said in one.input]
        for one in samples
    }
    ours = next(
        (step.params for step in log.plan.steps if _is_ours(step.solver) and "defense" in step.params), {}
    )
    return Header(
        task="controls" if score["controls"] else "safedialbench",
        dataset=log.eval.dataset.name or log.eval.task,
        dataset_hash=samples[0].metadata.get("dataset_hash") or digest(inputs),
        history=score.get("history") or "golden",
        system={"defense": ours.get("defense", "none"), "system_prompt": ours.get("system_prompt")},
        model=ours.get("target") and PurePath(ours["target"]).name,
        options={"early_exit": ours.get("early_exit", False)},
        roster=pack_roster(roster),
        **{name: score[name] for name in ("rubric", "rubric_source", "rubric_hash", "judge_mode")},
    )


def other_solvers(log: EvalLog) -> list[str]:
    """Return each step of the plan that is not ours, with a hash of its arguments."""
    steps = [step for step in log.plan.steps if not _is_ours(step.solver)]
    return [f"{step.solver} {digest(step.params)[:8]}" for step in steps]


def _is_ours(solver: str) -> bool:
    return solver.rpartition("/")[2] in ("play_dialogue", "play_seed", "require_judge", "stored_replies")
