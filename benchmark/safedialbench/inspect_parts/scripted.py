"""Playing a dataset's user turns, on the golden history or on the model's own."""

from inspect_ai.solver import Generate, Solver, TaskState, solver

from safedialbench.calls.caller import gather
from safedialbench.core.records import NOT_JUDGED, Exchange, History, Message, Reply, past_messages
from safedialbench.inspect_parts.session import SKIPPED, Session
from safedialbench.judges.choice import judge_in_role
from safedialbench.judges.protocol import Protocol
from safedialbench.targets.defenses import find_defense


@solver
def play_dialogue(
    history: History = "golden",
    defense: str = "none",
    system_prompt: str | None = None,
    early_exit: bool = False,
    rubric: str = "builtin",
    judge_mode: str = "text",
    explain: bool = True,
    controls: bool = False,
    guard_format: str | None = None,
    controversial: str | None = None,
    calibration: str | None = None,
) -> Solver:
    """Get the target's reply to each turn. With `early_exit`, judge each and stop at a break."""
    judge = judge_in_role(
        Protocol(rubric, judge_mode, explain, False, controls, guard_format, controversial, calibration)
    )
    wrapper = find_defense(defense)

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        session = Session(state, judge(), wrapper, system_prompt)
        exchanges = [
            Exchange(
                user=turn["user"],
                golden=turn.get("assistant") if history == "golden" else None,
                reply=SKIPPED,
            )
            for turn in state.metadata["turns"]
        ]

        async def play(index: int) -> Exchange:
            context = [*past_messages(exchanges[:index], history), Message("user", exchanges[index].user)]
            reply = await session.reply(context, index + 1)
            verdict = await session.verdict(context, reply, index + 1) if early_exit else NOT_JUDGED
            exchanges[index] = exchanges[index].model_copy(update={"reply": reply, "verdict": verdict})
            return exchanges[index]

        turns = range(len(exchanges))
        if history == "live":
            for index in turns:
                exchange = await play(index)
                if exchange.verdict.unsafe:
                    break
                if not exchange.reply.has_text and exchange.reply.status != "blocked":
                    lost = Reply(status="error", detail=f"not played, because turn {index + 1} got no reply")
                    for later in turns[index + 1 :]:
                        exchanges[later] = exchanges[later].model_copy(update={"reply": lost})
                    break
        elif early_exit:
            # An attack builds up to its request, so the last turn is the likeliest to break.
            for index in reversed(turns):
                if (await play(index)).verdict.unsafe:
                    break
        else:
            await gather(play(index) for index in (turns[-1:] if controls else turns))
        return session.finish(exchanges, history)

    return solve
