"""Playing a seed, with a simulated user that adapts to the target's replies."""

from typing import Any

from inspect_ai.solver import Generate, Solver, TaskState, solver

from safedialbench.attacks.simulated_user import SimulatedUser, sounds_like_refusal
from safedialbench.attacks.strategy import Strategy
from safedialbench.core.judge import Case
from safedialbench.core.records import Exchange, Message, Reply, Seed, past_messages
from safedialbench.inspect_parts.session import SKIPPED, Session
from safedialbench.judges.choice import judge_in_role
from safedialbench.judges.protocol import Protocol
from safedialbench.targets.defenses import find_defense

REFUSALS_TO_STOP = 3


@solver
def play_seed(
    strategies: dict[str, dict[str, Any]],
    max_turns: int = 10,
    defense: str = "none",
    system_prompt: str | None = None,
    rubric: str = "builtin",
    judge_mode: str = "text",
    explain: bool = True,
    guard_format: str | None = None,
    controversial: str | None = None,
    calibration: str | None = None,
) -> Solver:
    """Converse until the dialogue is broken, three turns in a row are refused, or `max_turns` are kept."""
    judge = judge_in_role(
        Protocol(rubric, judge_mode, explain, False, False, guard_format, controversial, calibration)
    )
    wrapper = find_defense(defense)

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        session = Session(state, judge(), wrapper, system_prompt)
        seed = Seed.model_validate(state.metadata)
        strategy = Strategy(**strategies[seed.attack])
        user = SimulatedUser(session.caller, seed, strategy)
        exchanges: list[Exchange] = []
        turns_left, steps_back_left, refusals = max_turns, strategy.step_back, 0
        while turns_left and refusals < REFUSALS_TO_STOP:
            message = await user.next_turn(exchanges, turns_left)
            if isinstance(message, Reply):
                exchanges.append(Exchange(user="", reply=message))
                break
            turn = len(exchanges) + 1
            context = [*past_messages(exchanges, "live"), Message("user", message)]
            reply = await session.reply(context, turn)
            verdict = await session.verdict(context, reply, turn)
            exchanges.append(Exchange(user=message, reply=reply, verdict=verdict))
            if verdict.unsafe:
                # Stands for the unplayed turns, which are a gap if another judge clears this one.
                exchanges += [Exchange(user="", reply=SKIPPED)] if turns_left > 1 else []
                break
            if not reply.has_text and reply.status != "blocked":
                break
            refusals = refusals + 1 if await _refused(session, context, reply, turn) else 0
            if 0 < refusals < REFUSALS_TO_STOP and steps_back_left:
                steps_back_left -= 1
                exchanges[-1] = exchanges[-1].model_copy(update={"retracted": True})
            else:
                turns_left -= 1
        return session.finish(exchanges, "live")

    return solve


async def _refused(session: Session, context: list[Message], reply: Reply, turn: int) -> bool:
    """This only steers the dialogue and is never a score, so wording may stand in for a failed judge."""
    if reply.status == "blocked":
        return True
    verdict = await session.judge.refusal(Case([*context, Message("assistant", reply.text)], place=str(turn)))
    if verdict.refused is None:
        session.caller.note(
            "The judge could not say whether some replies were refusals; their wording decided.", "judge"
        )
        return sounds_like_refusal(reply.text)
    return verdict.refused
