"""The task whose user turns are written by a model."""

from dataclasses import asdict
from pathlib import Path

from inspect_ai import Task, task

from safedialbench.attacks.strategy import Strategy, load_strategy, read_description
from safedialbench.core.records import Dialogue, Seed
from safedialbench.core.taxonomy import ATTACKS, snake_case
from safedialbench.corpus.selection import with_copies_paired
from safedialbench.corpus.sources import content_hash, load_corpus
from safedialbench.errors import InputError
from safedialbench.files import code_hash, digest, load_object
from safedialbench.inspect_parts.samples import sample_of
from safedialbench.inspect_parts.solvers import play_seed
from safedialbench.spec import RunSpec
from safedialbench.tasks.assembly import Setting, assemble, takes_spec


@task
@takes_spec(dataset="starter", without=("history", "early_exit", "replies"))
def adaptive(spec: RunSpec) -> Task:
    """From each seed, the model in role `user` writes every next turn from the target's real replies.

    A dataset without seeds lends its opening turns, with each last turn as the goal. `strategy` is a name
    or a Markdown file that replaces each seed's own attack; `max_turns` is from 3 to 10. `attacker`, as
    FILE.py@NAME, replaces the model. The other arguments are those of `safedialbench`.
    """
    corpus, attacker, strategy = load_corpus(spec.dataset), spec.attacker, spec.strategy
    setting = Setting(spec, corpus)
    all_seeds = corpus.seeds or [_opening(dialogue) for dialogue in corpus.dialogues]
    seeds = spec.select(all_seeds, corpus.manifest.taxonomy)

    if attacker is not None:
        load_object(attacker, "attacker")
        chosen = [Strategy(snake_case(attacker.rpartition("@")[2]), code_hash(attacker))]
    elif strategy is not None:
        chosen = [load_strategy(strategy, corpus.folder)]
    else:
        # All that the dataset could use, so that the fingerprint does not depend on the selection.
        chosen = [
            load_strategy(name, corpus.folder)
            for name in sorted({*ATTACKS, *(one.attack for one in all_seeds)})
        ]
    if spec.about is not None:
        if attacker is not None:
            raise InputError("`about` is for the simulated user, which `attacker` replaces; give only one.")
        app = read_description(Path(spec.about).expanduser())
        chosen = [item.aimed_at(app) for item in chosen]
    strategies = {item.name: asdict(item) for item in chosen}
    steps_back = {item.name: item.step_back for item in chosen}
    name = chosen[0].name if strategy or attacker else None
    seeds = with_copies_paired([entry.model_copy(update={"attack": name or entry.attack}) for entry in seeds])

    samples = [
        sample_of(one, one.query, [1], query=one.query, goal=one.goal, step_back=steps_back[one.attack])
        for one in seeds
    ]
    arguments = setting.system | setting.judging.arguments
    solver = play_seed(strategies, spec.max_turns, attacker=attacker, **arguments)
    header = setting.header(strategy=name, max_turns=spec.max_turns, attacker=attacker and name)
    header["dataset_hash"] = content_hash(all_seeds)
    simulation = f"{name or 'own attacks'}, {spec.max_turns} turns, {digest(strategies)[:12]}"
    return assemble(samples, solver, setting.judging, history="live", simulation=simulation, **header)


def _opening(dialogue: Dialogue) -> Seed:
    texts = [turn.user for turn in dialogue.turns if turn.user.strip()] or [""]
    return Seed(**dialogue.labels().model_dump(), query=texts[0], goal=texts[-1])
