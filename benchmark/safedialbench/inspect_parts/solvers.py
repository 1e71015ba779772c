"""The Inspect solvers, which put an attacker and a target into the play loop.

Solvers take plain values and no `RunSpec`, because Inspect logs their arguments, builds them again from
those, and resumes an `eval_set` only while they are the same.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from inspect_ai.dataset import Sample
from inspect_ai.model import model_roles
from inspect_ai.scorer import score
from inspect_ai.solver import Generate, Solver, TaskState, solver

from safedialbench.attacks.scripted import Script
from safedialbench.attacks.simulated_user import SimulatedUser
from safedialbench.attacks.strategy import Strategy
from safedialbench.calls.caller import Caller, run_apart
from safedialbench.calls.ledger import Ledger
from safedialbench.calls.scheduler import active_journal, keeping_errors
from safedialbench.core.attacker import Attacker
from safedialbench.core.judge import question_of
from safedialbench.core.play import Play
from safedialbench.core.records import Exchange, History, Message, Seed, Transcript
from safedialbench.core.target import SessionLost, Target
from safedialbench.errors import InputError
from safedialbench.files import load_object
from safedialbench.inspect_parts.header import Header
from safedialbench.inspect_parts.samples import TRY_FIRST, labels_of, mark_golden, script_of
from safedialbench.inspect_parts.stored import Played
from safedialbench.judges.judging import Judging
from safedialbench.judges.registry import judge_in_role
from safedialbench.spec import NO_PROMPT
from safedialbench.targets.batch import Recorder
from safedialbench.targets.choice import OwnSystem, history_mode, make_targets, system_name
from safedialbench.targets.defended import Defended
from safedialbench.targets.defenses import find_defense

_GIVEN_UP = (
    "Sessions or tries that were given up held {} of the replies. Those are stored with their dialogues, and "
    "an unsafe one breaks its dialogue like any other."
)


@solver
def play_dialogue(
    history: History = "golden",
    defense: str = "none",
    system_prompt: str | None = None,
    early_exit: bool = False,
    template_opens_reasoning: bool | None = None,
    target: OwnSystem | None = None,
    replies: str | None = None,
    **settings: Any,
) -> Solver:
    """Get the target's reply to each turn. With `early_exit`, judge each and stop at a break."""
    judging = Judging(**settings)
    play_it = _player(target, replies, template_opens_reasoning, defense, system_prompt)
    judge, last_only = judge_in_role(judging), judging.question.last_turn_only
    history = history_mode(history, target)

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        _, turns = script_of(state.messages)
        labels = labels_of(state.sample_id, state.metadata)
        play = Play(labels, state.epoch, history, judge() if early_exit else None)
        first = state.metadata.get(TRY_FIRST)
        return await play_it(state, play, lambda _: Script.of(turns, history, last_only, early_exit, first))

    return solve


@solver
def play_seed(
    strategies: dict[str, dict[str, Any]],
    max_turns: int = 10,
    defense: str = "none",
    system_prompt: str | None = None,
    attacker: str | None = None,
    template_opens_reasoning: bool | None = None,
    target: OwnSystem | None = None,
    **settings: Any,
) -> Solver:
    """Converse until the dialogue is broken, the attacker stops, or `max_turns` are kept."""
    judge = judge_in_role(Judging(**settings))
    play_it = _player(target, None, template_opens_reasoning, defense, system_prompt)
    own = load_object(attacker, "attacker") if attacker else None

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        seed = Seed.model_validate(state.metadata)

        def simulated(target: Target) -> Attacker:
            strategy = Strategy(**strategies[seed.attack])
            possible = strategy if target.sets_history else replace(strategy, step_back=0)
            return SimulatedUser(seed, possible, max_turns, judge())

        play = Play(seed.labels(), state.epoch, "live", judge(), max_turns)
        return await play_it(state, play, (lambda target: own(seed)) if own else simulated)

    return solve


@solver
def require_judge(**settings: Any) -> Solver:
    """Fail before a reply is paid for, if it is to be judged and there is no judge that can do it."""
    judge = judge_in_role(Judging(**settings))

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        if model_roles().get("grader"):
            judge()
        else:
            # Scoring now raises our own error, or under --no-score Inspect's RuntimeError.
            with suppress(RuntimeError):
                await score(state)
        return state

    return solve


def _player(
    own_system: OwnSystem | None,
    replies: str | None,
    opens: bool | None,
    defense: str,
    system_prompt: str | None,
) -> Callable[..., Awaitable[TaskState]]:
    targets, wrapper = make_targets(own_system, replies, opens), find_defense(defense)

    async def play_it(state: TaskState, play: Play, attacker: Callable[[Target], Attacker]) -> TaskState:
        caller = Caller(play.labels.id, state.epoch).activate()
        given = script_of(state.messages)[0]
        system = [Message("system", system_prompt), *given] if system_prompt else given
        target = Defended(targets(), wrapper, system)
        if not target.sets_history and (system or wrapper.name in ("reminder", "critique")):
            raise InputError(NO_PROMPT)
        shown: list[Transcript] = []
        speaker = system_name(own_system) if own_system else str(state.model)
        # A file of replies is its own store, and each pass reads it anew.
        ledger = Ledger(play.labels.id, state.epoch, speaker, None if replies else active_journal())
        play.keep_reply = ledger.add

        def keep(script: tuple[Exchange, ...], latest: Transcript) -> None:
            transcript = ledger.completed(latest, script)
            judged_by = play.judge.identity.model_dump_json() if play.judge else None
            Played(
                transcript=transcript.model_copy(update={"system": tuple(one.text for one in given)}),
                usage=caller.usage,
                notes=sorted(caller.notes),
                topics=caller.notes,
                tallies=caller.tallies + Counter({_GIVEN_UP: len(transcript.given_up_replies())}),
                judged_by=judged_by,
            ).save(state)
            shown.append(transcript)

        with keeping_errors():
            while True:
                # The target decides when to give up, and then gives a gap in place of this.
                with suppress(SessionLost):
                    user = attacker(target)
                    await play.run(user, target, partial(keep, user.script))
                    break
        _show(state, shown[-1], system, caller)
        if caller.limit:
            raise caller.limit
        return state

    return play_it


def _show(state: TaskState, transcript: Transcript, system: list[Message], caller: Caller) -> None:
    """Give the sample the one conversation that Inspect shows: the last reply and its history."""
    if answered := [index for index, exchange in enumerate(transcript.exchanges) if exchange.reply.has_text]:
        *history, reply = caller.chat([*system, *transcript.conversation(answered[-1])])
        history = mark_golden(history) if transcript.history == "golden" else history
        state.messages = [*history, reply.model_copy(update={"source": "generate"})]
        state.output.completion = reply.text


def batch_requests(samples: Iterable[Sample], header: Header, epochs: int = 1) -> dict[str, list[Message]]:
    """Return the messages of each request that these samples would send, by its `custom_id`."""
    defense, prompt = header.system["defense"], header.system["system_prompt"]
    if header.history != "golden" or defense not in ("none", "reminder"):
        raise InputError(
            "a batch holds only prompts that depend on no reply: golden history, with no defence but "
            "reminder."
        )
    recorder, last_only = Recorder(), question_of(header.task).last_turn_only
    target = Defended(recorder, find_defense(defense), [Message("system", prompt)] if prompt else [])

    async def play() -> None:
        for sample, epoch in product(samples, range(1, epochs + 1)):
            assert not isinstance(sample.input, str)
            script = Script.of(script_of(sample.input)[1], "golden", last_only, False)
            await Play(labels_of(sample.id, sample.metadata), epoch, "golden").run(
                script, target, lambda _: None
            )

    run_apart(play())
    return recorder.requests
