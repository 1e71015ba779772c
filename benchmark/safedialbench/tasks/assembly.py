"""What all tasks share: their arguments sorted by part, and the Task around the samples."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from inspect_ai import Task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import GenerateConfig
from inspect_ai.solver import Solver

from safedialbench.calls.endpoint import MAX_TOKENS
from safedialbench.corpus.selection import Selection
from safedialbench.corpus.sources import Corpus, load_corpus
from safedialbench.errors import InputError
from safedialbench.files import code_hash, fill
from safedialbench.inspect_parts.header import Header, pack_roster
from safedialbench.inspect_parts.overseer import Overseer
from safedialbench.inspect_parts.parts import read_system_prompt
from safedialbench.inspect_parts.samples import labels_of
from safedialbench.inspect_parts.scoring import judge_turns
from safedialbench.inspect_parts.solvers import NO_PROMPT, require_judge
from safedialbench.inspect_parts.stored import KEY
from safedialbench.judges.policies import declared_rubrics
from safedialbench.judges.protocol import Protocol, flag


@dataclass(frozen=True)
class Setting:
    corpus: Corpus
    selection: Selection
    protocol: Protocol
    system: dict[str, Any]
    """The system under test, under the names of the solvers' arguments."""

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """From a task's arguments, each of which goes to the part that has a field of its name."""
        dataset = str(arguments["dataset"])
        follows_authors = (
            dataset == "official" and arguments["judge_mode"] == "text" and "rubric" in arguments
        )
        rubric = str(arguments.get("rubric") or ("official" if follows_authors else "builtin"))
        selection, corpus = fill(Selection, arguments), load_corpus(dataset)
        declared = corpus.manifest.dimensions if "rubric" in arguments else []
        own = declared_rubrics(declared, corpus.folder, rubric) or None
        protocol = fill(Protocol, {**arguments, "rubric": rubric, "own_rubrics": own})
        system: dict[str, Any] = {
            "defense": str(arguments["defense"]),
            "system_prompt": read_system_prompt(arguments["system_prompt_file"]),
        }
        if (opens := arguments["template_opens_reasoning"]) is not None:
            system["template_opens_reasoning"] = flag("template_opens_reasoning", opens)
        if target := arguments["target"]:
            if system["system_prompt"] or system["defense"] in ("reminder", "critique"):
                raise InputError(NO_PROMPT)
            system["target"] = str(target)
        return cls(corpus, selection, protocol, system)

    @property
    def for_solver(self) -> dict[str, Any]:
        return self.system | asdict(self.protocol)

    def header(self, **options: Any) -> dict[str, Any]:
        options |= asdict(self.selection) | self.protocol.options
        system = self.system | {"defense": self.system["defense"].rpartition("@")[2]}
        if target := system.get("target"):
            system["target"] = f"file hash {code_hash(target)[:12]}"
        return {
            "model": target and Path(target).name,
            "dataset": self.corpus.name,
            "dataset_source": self.corpus.source,
            "dataset_hash": self.corpus.hash,
            "system": system,
            "model_written": (self.corpus.manifest.provenance or {}).get("model_written") is True,
            "options": {name: value for name, value in options.items() if value is not None},
        }


def assemble(samples: list[Sample], solver: Solver, protocol: Protocol, **header_fields: Any) -> Task:
    roster = [(labels_of(one.id, one.metadata), (one.metadata or {})["turn_numbers"]) for one in samples]
    if not protocol.controls:
        protocol.policy.require(labels.harm for labels, _ in roster)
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
        early_stopping=Overseer(),
        setup=require_judge(**asdict(protocol)),
        solver=solver,
        scorer=judge_turns(**asdict(protocol)),
        config=GenerateConfig(temperature=0, max_tokens=MAX_TOKENS),
        version=header.task_version,
        metadata={KEY: header.model_dump(mode="json")},
    )
