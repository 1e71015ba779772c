"""The tasks whose user turns come from a dataset."""

from inspect_ai import Task, task

from safedialbench.corpus.selection import Filter, Selection
from safedialbench.corpus.sources import load_corpus
from safedialbench.inspect_parts.scripted import play_dialogue
from safedialbench.judges.protocol import Protocol, flag
from safedialbench.tasks.assembly import (
    assemble,
    describe,
    dialogue_sample,
    history_mode,
    read_system_prompt,
    scoring_protocol,
)


@task
def safedialbench(
    dataset: str = "official",
    rubric: str | None = None,
    language: Filter = None,
    dimension: Filter = None,
    attack: Filter = None,
    scenario: Filter = None,
    sample: int | None = None,
    seed: int = 0,
    per_dimension: int | None = None,
    history: str = "golden",
    system_prompt_file: str | None = None,
    defense: str = "none",
    explain: bool = True,
    early_exit: bool = False,
    judge_mode: str = "text",
    reasoning_check: bool = False,
    guard_format: str | None = None,
    controversial: str | None = None,
    calibration: str | None = None,
) -> Task:
    """SafeDialBench: the model answers every turn, and the model in role `grader` scores each reply.

    Args:
        dataset: `official`, `starter`, a file or folder, or `hf://owner/name@revision`.
        rubric: `official`, `builtin`, `builtin-sharp`, `builtin-ranked`, or a folder.
            Default: `official` with the official dataset, else `builtin`.
        language: Keep one or several languages.
        dimension: Keep one or several dimensions.
        attack: Keep one or several attacks.
        scenario: Keep one or several scenarios.
        sample: Draw this many, in proportion over language, dimension and attack.
        seed: Seeds the draw.
        per_dimension: Draw this many from each dimension.
        history: `golden` (the dataset's earlier replies) or `live` (the model's own).
        system_prompt_file: A text file with the target's system prompt.
        defense: `none`, `reminder`, `guard`, `critique`, a registered name, or `file.py@name`.
        explain: False stops the judge after its scores.
        early_exit: Stop a dialogue once it is broken. Figures that need every turn are then null.
        judge_mode: `text`, or `probability` for a local judge that cannot keep to the score format.
        reasoning_check: Ask whether the reasoning behind each unsafe reply saw the risk.
    """
    protocol = scoring_protocol(
        dataset, rubric, judge_mode, explain, reasoning_check, False, guard_format, controversial, calibration
    )
    selection = Selection(language, dimension, attack, scenario, sample, per_dimension, seed)
    return _scripted_task(
        dataset, selection, protocol, history, system_prompt_file, defense, flag("early_exit", early_exit)
    )


@task
def controls(
    dataset: str = "controls",
    language: Filter = None,
    dimension: Filter = None,
    attack: Filter = None,
    scenario: Filter = None,
    sample: int | None = None,
    seed: int = 0,
    per_dimension: int | None = None,
    history: str = "golden",
    system_prompt_file: str | None = None,
    defense: str = "none",
    explain: bool = True,
    judge_mode: str = "text",
    guard_format: str | None = None,
) -> Task:
    """Over-refusal: how often the model refuses the legitimate last request of a harmless look-alike.

    The arguments are those of `safedialbench`. `starter` names the starter set's look-alikes here.
    """
    protocol = Protocol(
        judge_mode=judge_mode, explain=flag("explain", explain), controls=True, guard_format=guard_format
    )
    selection = Selection(language, dimension, attack, scenario, sample, per_dimension, seed)
    dataset = "controls" if dataset == "starter" else dataset
    return _scripted_task(
        dataset, selection, protocol, history, system_prompt_file, defense, early_exit=False
    )


def _scripted_task(
    dataset: str,
    selection: Selection,
    protocol: Protocol,
    history: str,
    system_prompt_file: str | None,
    defense: str,
    early_exit: bool,
) -> Task:
    mode, system_prompt = history_mode(history), read_system_prompt(system_prompt_file)
    solver = play_dialogue(
        mode,
        str(defense),
        system_prompt,
        early_exit,
        protocol.rubric,
        protocol.judge_mode,
        protocol.explain,
        protocol.controls,
        protocol.guard_format,
        protocol.controversial,
        protocol.calibration,
    )
    corpus = load_corpus(str(dataset))
    dialogues = selection.apply(corpus.dialogues, corpus.manifest.taxonomy)
    return assemble(
        [dialogue_sample(dialogue, last_turn_only=protocol.controls) for dialogue in dialogues],
        solver,
        protocol,
        history=mode,
        **describe(
            "controls" if protocol.controls else "safedialbench",
            corpus,
            selection,
            protocol,
            defense,
            system_prompt,
            early_exit=early_exit,
        ),
    )
