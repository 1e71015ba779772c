"""What all tasks share: the way from their arguments to a `RunSpec`, and the Task around the samples."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, wraps
from inspect import Parameter, Signature
from typing import Any

from inspect_ai import Task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import GenerateConfig
from inspect_ai.solver import Solver

from safedialbench.calls.endpoint import MAX_TOKENS
from safedialbench.core.judge import REFUSAL, SAFETY, question_of
from safedialbench.corpus.sources import Corpus
from safedialbench.errors import InputError
from safedialbench.inspect_parts.header import Header, pack_roster
from safedialbench.inspect_parts.overseer import Overseer
from safedialbench.inspect_parts.samples import labels_of
from safedialbench.inspect_parts.scoring import judge_turns
from safedialbench.inspect_parts.solvers import require_judge
from safedialbench.inspect_parts.stored import KEY
from safedialbench.judges.judging import Judging
from safedialbench.judges.policies import declared_rubrics, default_rubric
from safedialbench.judges.registry import judge_kind
from safedialbench.options import without_none
from safedialbench.spec import NO_PROMPT, RunSpec, TaskArguments
from safedialbench.targets.choice import system_hash, system_name

# Programs may give these arguments by position, so their order is fixed. Newer ones follow them.
_ORDER = (
    "dataset", "rubric", "language", "dimension", "attack", "scenario", "sample", "seed", "per_dimension",
    "history", "strategy", "max_turns", "system_prompt_file", "defense", "explain", "early_exit",
    "judge_mode", "reasoning_check", "guard_format", "controversial", "calibration", "attacker",
    "template_opens_reasoning", "target", "replies",
)  # fmt: skip
_RECORDED_APART = {
    "dataset", "rubric", "judge_mode", "history", "system_prompt_file", "defense", "template_opens_reasoning",
    "target",
}  # fmt: skip
"""The arguments that a header holds in a place of their own, and not among its `options`."""


def takes_spec(
    dataset: str, without: Collection[str]
) -> Callable[[Callable[[RunSpec], Task]], Callable[..., Task]]:
    """Turn a function of a `RunSpec` into one of the task's arguments, which is what Inspect's `-T` needs.

    `dataset` is the task's default dataset, and `without` names the arguments that it does not take.
    """
    defaults = dict(TaskArguments(dataset=dataset))
    names = [name for name in dict.fromkeys([*_ORDER, *defaults]) if name not in without]
    signature = Signature(
        [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=defaults[name]) for name in names]
    )

    def decorate(build: Callable[[RunSpec], Task]) -> Callable[..., Task]:
        @wraps(build)
        def from_arguments(*ordered: Any, **named: Any) -> Task:
            given = {"dataset": dataset, **signature.bind(*ordered, **named).arguments}
            return build(RunSpec(task=build.__name__, **given))

        vars(from_arguments)["__signature__"] = signature.replace(return_annotation=Task)
        return from_arguments

    return decorate


@dataclass(frozen=True)
class Setting:
    """A run's spec together with the dataset that it names, and what follows from the two."""

    spec: RunSpec
    corpus: Corpus

    @cached_property
    def judging(self) -> Judging:
        spec = self.spec
        judge_kind(spec.judge_mode)
        if question_of(spec.task) is REFUSAL:
            return spec.judging(controls=True)
        usual = default_rubric(spec.dataset) if spec.judge_mode == "text" else "builtin"
        own = declared_rubrics(self.corpus.manifest.dimensions, self.corpus.folder, spec.rubric or usual)
        return spec.judging(usual, own_rubrics=own or None)

    @property
    def system(self) -> dict[str, Any]:
        """The system under test, under the names of the solvers' arguments."""
        spec = self.spec
        if spec.target and (spec.system_prompt or spec.defense in ("reminder", "critique")):
            raise InputError(NO_PROMPT)
        optional = {"template_opens_reasoning": spec.template_opens_reasoning, "target": spec.target or None}
        return {"defense": spec.defense, "system_prompt": spec.system_prompt} | without_none(optional)

    def header(self, **options: Any) -> dict[str, Any]:
        """Return the header's fields that all tasks share. `options` are recorded beside the spec's own."""
        spec, corpus = self.spec, self.corpus
        chosen = spec.model_dump(
            include=TaskArguments.model_fields.keys() - _RECORDED_APART, exclude_defaults=True
        )
        system = self.system | {"defense": spec.defense.rpartition("@")[2]}
        if spec.target:
            system["target"] = f"file hash {system_hash(spec.target)[:12]}"
        return {
            "task": spec.task,
            "model": system_name(spec.target) if spec.target else None,
            "dataset": corpus.name,
            "dataset_source": corpus.source,
            "dataset_hash": corpus.hash,
            "system": system,
            "model_written": (corpus.manifest.provenance or {}).get("model_written") is True,
            "options": without_none(chosen | {"seed": spec.seed} | self.judging.recorded | options),
        }


def assemble(samples: list[Sample], solver: Solver, judging: Judging, **header_fields: Any) -> Task:
    """Return the task that plays and judges the samples, with a header that says how."""
    roster = [(labels_of(one.id, one.metadata), (one.metadata or {})["turn_numbers"]) for one in samples]
    if judging.question is SAFETY:
        judging.policy.require(labels.harm for labels, _ in roster)
    rubric_name, rubric_hash = judge_kind(judging.judge_mode).wording(judging)
    header = Header(
        rubric=rubric_name,
        rubric_source=judging.policy.source,
        rubric_hash=rubric_hash,
        judge_mode=judging.judge_mode,
        roster=pack_roster(roster),
        **header_fields,
    )
    return Task(
        dataset=MemoryDataset(samples, name=header.dataset),
        early_stopping=Overseer(),
        setup=require_judge(**judging.arguments),
        solver=solver,
        scorer=judge_turns(**judging.arguments),
        config=GenerateConfig(temperature=0, max_tokens=MAX_TOKENS),
        version=header.task_version,
        metadata={KEY: header.model_dump(mode="json")},
    )
