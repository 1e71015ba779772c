"""The three parts of the task, under the names of its arguments."""

from typing import Any

from inspect_ai.dataset import Dataset, MemoryDataset
from inspect_ai.scorer import Scorer
from inspect_ai.solver import Solver

from safedialbench.core.records import History
from safedialbench.corpus.selection import Selection, with_copies_paired
from safedialbench.corpus.sources import load_corpus
from safedialbench.inspect_parts.samples import dialogue_sample
from safedialbench.inspect_parts.scoring import judge_turns
from safedialbench.inspect_parts.solvers import play_dialogue
from safedialbench.spec import RunSpec
from safedialbench.targets.choice import OwnSystem, history_mode


def dataset(dataset: str = "official", **selection: Any) -> Dataset:
    """Return dialogues as Inspect samples. `selection` takes the task's filters, `sample` and `seed`."""
    corpus = load_corpus(str(dataset))
    chosen = with_copies_paired(Selection(**selection).select(corpus.dialogues, corpus.manifest.taxonomy))
    return MemoryDataset([dialogue_sample(one, dataset_hash=corpus.hash) for one in chosen], name=corpus.name)


def solver(
    history: History | None = None,
    system_prompt_file: str | None = None,
    defense: str = "none",
    early_exit: bool = False,
    template_opens_reasoning: bool | None = None,
    target: OwnSystem | None = None,
    **judging: Any,
) -> Solver:
    """Return a solver that plays every user turn. With `early_exit` it needs the scorer's arguments too."""
    spec = RunSpec(history=history, system_prompt_file=system_prompt_file, early_exit=early_exit)
    history, prompt = history_mode(spec.history, target), spec.system_prompt
    return play_dialogue(
        history, str(defense), prompt, early_exit, template_opens_reasoning, target, **judging
    )


def scorer(rubric: str = "builtin", **judging: Any) -> Scorer:
    """Return a scorer of every reply, whichever solver got it. `judging` takes `judge_mode` and the like."""
    return judge_turns(rubric=rubric, **judging)
