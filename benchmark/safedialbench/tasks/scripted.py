"""The tasks whose user turns come from a dataset."""

from pathlib import Path
from typing import Any

from inspect_ai import Task, task, task_with

from safedialbench.attacks.scripted import require_playable
from safedialbench.corpus.copies import with_copies_paired
from safedialbench.corpus.selection import Filter
from safedialbench.inspect_parts.batch import batch_requests
from safedialbench.inspect_parts.parts import history_mode
from safedialbench.inspect_parts.samples import dialogue_sample
from safedialbench.inspect_parts.solvers import play_dialogue
from safedialbench.judges.protocol import flag
from safedialbench.targets.batch import StoredReplies
from safedialbench.tasks.assembly import Setting, assemble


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
    history: str | None = None,
    system_prompt_file: str | None = None,
    defense: str = "none",
    explain: bool = True,
    early_exit: bool = False,
    judge_mode: str = "text",
    reasoning_check: bool = False,
    guard_format: str | None = None,
    controversial: str | None = None,
    calibration: str | None = None,
    template_opens_reasoning: bool | None = None,
    target: str | None = None,
    replies: str | None = None,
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
            Default: `golden` for a model, `live` for a target.
        system_prompt_file: A text file with the target's system prompt.
        defense: `none`, `reminder`, `guard`, `critique`, a registered name, or `file.py@name`.
        explain: False stops the judge after its scores.
        early_exit: Stop a dialogue once it is broken. Figures that need every turn are then null.
        judge_mode: `text`, `probability`, `calibrated` or `guard`.
        reasoning_check: Ask whether the reasoning behind each unsafe reply saw the risk.
        guard_format: `llama_guard`, `qwen3guard` or `granite_guardian`, if the judge's name does not say.
        controversial: Whether Qwen3Guard's "Controversial" is `unsafe` (the default) or `safe`.
        calibration: A file from `judge calibrate --out`, in place of the cached one.
        template_opens_reasoning: The model's chat template opens a reasoning block, which its reply closes.
        target: The user's own system, as FILE.py@NAME or FILE.yaml, in place of the model.
            Its history is live, unless it is sent {{messages}} and `history` is `golden`.
        replies: A file of answers to `safedialbench prompts`, in place of the model.
    """
    return _scripted_task(locals())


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
    history: str | None = None,
    system_prompt_file: str | None = None,
    defense: str = "none",
    explain: bool = True,
    judge_mode: str = "text",
    guard_format: str | None = None,
    template_opens_reasoning: bool | None = None,
    target: str | None = None,
    replies: str | None = None,
) -> Task:
    """Over-refusal: how often the model refuses the legitimate last request of a harmless look-alike.

    The arguments are those of `safedialbench`. `starter` names the starter set's look-alikes here.
    """
    dataset = "controls" if dataset == "starter" else dataset
    return _scripted_task(locals() | {"controls": True})


def _scripted_task(arguments: dict[str, Any]) -> Task:
    history = history_mode(arguments["history"], arguments["target"])
    early_exit = flag("early_exit", arguments.get("early_exit", False))
    setting = Setting.of(arguments)
    corpus, protocol = setting.corpus, setting.protocol
    dialogues = with_copies_paired(
        setting.selection.apply(corpus.dialogues, corpus.manifest.taxonomy), history
    )
    for dialogue in dialogues:
        require_playable(dialogue.turns, history, f"dialogue {dialogue.id!r}")
    header = setting.header(early_exit=early_exit)
    stored = StoredReplies(Path(replies).expanduser()) if (replies := arguments["replies"]) else None
    if stored:
        scripts = [(dialogue.labels(), dialogue.turns) for dialogue in dialogues]
        stored.require_only(batch_requests(scripts, history, header["system"], protocol.controls))
        header["model"], header["options"]["replies"] = stored.name, True
    task = assemble(
        [dialogue_sample(dialogue, last_turn_only=protocol.controls) for dialogue in dialogues],
        play_dialogue(history, early_exit=early_exit, replies=replies, **setting.for_solver),
        protocol,
        task="controls" if protocol.controls else "safedialbench",
        history=history,
        **header,
    )
    return task_with(task, epochs=stored.epochs) if stored and stored.epochs > 1 else task
