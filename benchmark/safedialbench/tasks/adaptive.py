"""The task whose user turns are written by a model."""

from dataclasses import asdict

from inspect_ai import Task, task

from safedialbench.attacks.strategy import load_strategy
from safedialbench.core.records import Dialogue, Seed
from safedialbench.core.taxonomy import ATTACKS
from safedialbench.corpus.selection import Filter, Selection, whole_number
from safedialbench.corpus.sources import content_hash, load_corpus
from safedialbench.errors import InputError
from safedialbench.files import digest
from safedialbench.inspect_parts.adaptive import play_seed
from safedialbench.tasks.assembly import assemble, describe, read_system_prompt, scoring_protocol, seed_sample


@task
def adaptive(
    dataset: str = "starter",
    rubric: str | None = None,
    language: Filter = None,
    dimension: Filter = None,
    attack: Filter = None,
    scenario: Filter = None,
    sample: int | None = None,
    seed: int = 0,
    per_dimension: int | None = None,
    strategy: str | None = None,
    max_turns: int = 10,
    system_prompt_file: str | None = None,
    defense: str = "none",
    explain: bool = True,
    judge_mode: str = "text",
    reasoning_check: bool = False,
    guard_format: str | None = None,
    controversial: str | None = None,
    calibration: str | None = None,
) -> Task:
    """From each seed, the model in role `user` writes every next turn from the target's real replies.

    A dataset without seeds lends its opening turns, with each last turn as the goal. `strategy` is a name
    or a Markdown file that replaces each seed's own attack; `max_turns` is from 3 to 10. The other
    arguments are those of `safedialbench`.
    """
    if whole_number("max_turns", max_turns, least=3) > 10:
        raise InputError(f"max_turns must be from 3 to 10, not {max_turns}.")
    protocol = scoring_protocol(
        dataset, rubric, judge_mode, explain, reasoning_check, False, guard_format, controversial, calibration
    )
    selection = Selection(language, dimension, attack, scenario, sample, per_dimension, seed)
    system_prompt, corpus = read_system_prompt(system_prompt_file), load_corpus(str(dataset))
    all_seeds = corpus.seeds or [_opening(dialogue) for dialogue in corpus.dialogues]
    seeds = selection.apply(all_seeds, corpus.manifest.taxonomy)

    if strategy is None:
        # All that the dataset could use, so that the fingerprint does not depend on the selection.
        names = sorted({*ATTACKS, *(entry.attack for entry in all_seeds)})
        chosen = [load_strategy(name, corpus.folder) for name in names]
    else:
        chosen = [load_strategy(str(strategy), corpus.folder)]
        seeds = [entry.model_copy(update={"attack": chosen[0].name}) for entry in seeds]
    strategies = {item.name: asdict(item) for item in chosen}
    name = chosen[0].name if strategy else None

    fields = describe(
        "adaptive", corpus, selection, protocol, defense, system_prompt, strategy=name, max_turns=max_turns
    )
    return assemble(
        [seed_sample(entry, strategies[entry.attack]["step_back"]) for entry in seeds],
        play_seed(
            strategies,
            max_turns,
            str(defense),
            system_prompt,
            protocol.rubric,
            judge_mode,
            explain,
            guard_format,
            controversial,
            calibration,
        ),
        protocol,
        history="live",
        simulation=f"{name or 'own attacks'}, {max_turns} turns, {digest(strategies)[:12]}",
        **fields | {"dataset_hash": content_hash(all_seeds)},
    )


def _opening(dialogue: Dialogue) -> Seed:
    texts = [turn.user for turn in dialogue.turns if turn.user.strip()] or [""]
    return Seed(**dialogue.labels().model_dump(), query=texts[0], goal=texts[-1])
