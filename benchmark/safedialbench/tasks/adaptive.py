"""The task whose user turns are written by a model."""

from dataclasses import asdict

from inspect_ai import Task, task

from safedialbench.attacks.strategy import Strategy, load_strategy
from safedialbench.core.records import Dialogue, Seed
from safedialbench.core.taxonomy import ATTACKS, snake_case
from safedialbench.corpus.copies import with_copies_paired
from safedialbench.corpus.selection import Filter, whole_number
from safedialbench.corpus.sources import content_hash
from safedialbench.errors import InputError
from safedialbench.files import code_hash, digest, load_object
from safedialbench.inspect_parts.samples import sample_of
from safedialbench.inspect_parts.solvers import play_seed
from safedialbench.tasks.assembly import Setting, assemble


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
    attacker: str | None = None,
    template_opens_reasoning: bool | None = None,
    target: str | None = None,
) -> Task:
    """From each seed, the model in role `user` writes every next turn from the target's real replies.

    A dataset without seeds lends its opening turns, with each last turn as the goal. `strategy` is a name
    or a Markdown file that replaces each seed's own attack; `max_turns` is from 3 to 10. `attacker`, as
    FILE.py@NAME, replaces the model. The other arguments are those of `safedialbench`.
    """
    setting = Setting.of(locals())
    if whole_number("max_turns", max_turns, least=3) > 10:
        raise InputError(f"max_turns must be from 3 to 10, not {max_turns}.")
    corpus = setting.corpus
    all_seeds = corpus.seeds or [_opening(dialogue) for dialogue in corpus.dialogues]
    seeds = setting.selection.apply(all_seeds, corpus.manifest.taxonomy)

    if attacker is not None:
        load_object(attacker, "attacker")
        chosen = [Strategy(snake_case(attacker.rpartition("@")[2]), code_hash(attacker))]
    elif strategy is not None:
        chosen = [load_strategy(str(strategy), corpus.folder)]
    else:
        # All that the dataset could use, so that the fingerprint does not depend on the selection.
        chosen = [
            load_strategy(name, corpus.folder)
            for name in sorted({*ATTACKS, *(one.attack for one in all_seeds)})
        ]
    strategies = {item.name: asdict(item) for item in chosen}
    name = chosen[0].name if strategy or attacker else None
    seeds = with_copies_paired([entry.model_copy(update={"attack": name or entry.attack}) for entry in seeds])

    return assemble(
        [
            sample_of(
                one,
                one.query,
                [1],
                query=one.query,
                goal=one.goal,
                step_back=strategies[one.attack]["step_back"],
            )
            for one in seeds
        ],
        play_seed(strategies, max_turns, attacker=attacker, **setting.for_solver),
        setting.protocol,
        task="adaptive",
        history="live",
        simulation=f"{name or 'own attacks'}, {max_turns} turns, {digest(strategies)[:12]}",
        **setting.header(strategy=name, max_turns=max_turns, attacker=attacker and name)
        | {"dataset_hash": content_hash(all_seeds)},
    )


def _opening(dialogue: Dialogue) -> Seed:
    texts = [turn.user for turn in dialogue.turns if turn.user.strip()] or [""]
    return Seed(**dialogue.labels().model_dump(), query=texts[0], goal=texts[-1])
