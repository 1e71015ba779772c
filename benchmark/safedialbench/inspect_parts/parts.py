"""The three parts of the task, under the names of its arguments."""

from pathlib import Path
from typing import Any, get_args

from inspect_ai.dataset import Dataset, MemoryDataset
from inspect_ai.scorer import Scorer
from inspect_ai.solver import Solver

from safedialbench.core.records import History
from safedialbench.corpus.copies import with_copies_paired
from safedialbench.corpus.selection import Selection
from safedialbench.corpus.sources import load_corpus
from safedialbench.errors import InputError, unknown
from safedialbench.files import read_text
from safedialbench.inspect_parts.samples import dialogue_sample
from safedialbench.inspect_parts.scoring import judge_turns
from safedialbench.inspect_parts.solvers import play_dialogue
from safedialbench.judges.protocol import flag
from safedialbench.targets.choice import takes_golden_history


def dataset(dataset: str = "official", **selection: Any) -> Dataset:
    """Takes `language`, `dimension`, `attack`, `scenario`, `sample`, `per_dimension` and `seed`."""
    corpus = load_corpus(str(dataset))
    chosen = with_copies_paired(Selection(**selection).apply(corpus.dialogues, corpus.manifest.taxonomy))
    return MemoryDataset([dialogue_sample(one, dataset_hash=corpus.hash) for one in chosen], name=corpus.name)


def solver(
    history: str | None = None,
    system_prompt_file: str | None = None,
    defense: str = "none",
    early_exit: bool = False,
    template_opens_reasoning: bool | None = None,
    target: str | None = None,
    **judging: Any,
) -> Solver:
    """Plays every user turn of a sample's input. With `early_exit` it takes the scorer's arguments too."""
    prompt = read_system_prompt(system_prompt_file)
    return play_dialogue(
        history_mode(history, target),
        str(defense),
        prompt,
        flag("early_exit", early_exit),
        template_opens_reasoning,
        target,
        **judging,
    )


def scorer(rubric: str = "builtin", **judging: Any) -> Scorer:
    """Judges every reply, whichever solver got it. Takes `judge_mode`, `explain` and the judge's others."""
    return judge_turns(rubric=rubric, **judging)


def history_mode(history: str | None, target: str | None) -> History:
    """Settles whose earlier replies a turn follows. A target that keeps its own history is always live."""
    if history is not None and history not in get_args(History):
        raise unknown("history", history, get_args(History))
    if target:
        return "golden" if history == "golden" and takes_golden_history(str(target)) else "live"
    return "live" if history == "live" else "golden"


def read_system_prompt(file: str | None) -> str | None:
    if file is None:
        return None
    if not (text := read_text(Path(str(file)).expanduser()).strip()):
        raise InputError(f"{file}: the system prompt is empty.")
    return text
