"""One dialogue in play: the defended target, the judge, and the record that the scorer reads."""

from collections.abc import Callable, Sequence
from itertools import count

from inspect_ai.model import get_model
from inspect_ai.solver import TaskState
from inspect_ai.util import LimitExceededError

from safedialbench.calls.caller import Caller, Question, role_models
from safedialbench.calls.faults import without_secrets
from safedialbench.core.judge import Case, Judge
from safedialbench.core.records import (
    NOT_JUDGED,
    Exchange,
    History,
    Labels,
    Message,
    Reply,
    Transcript,
    Verdict,
)
from safedialbench.errors import InputError, RunError
from safedialbench.inspect_parts.stored import Played
from safedialbench.judges.choice import make_guard
from safedialbench.targets.defenses import Defense, guarded

SKIPPED = Reply(status="skipped")


class Session:
    def __init__(self, state: TaskState, judge: Judge, defense: Defense, system_prompt: str | None) -> None:
        """Raises, before anything is paid for, if a model role that will be needed is empty."""
        self.state = state
        self.labels = Labels.model_validate(state.metadata)
        self.caller = Caller(self.labels.id, state.epoch).activate()
        self.judge = judge
        self._defense = defense
        self._system = [Message("system", system_prompt)] if system_prompt else []
        self._roles = {role: role_models(role)[0] for role in defense.roles}

    async def reply(self, context: list[Message], turn: int) -> Reply:
        """What the user would see in answer to `context`."""
        calls, target_calls = count(), count()

        async def ask(
            messages: list[Message], role: str | None = None, readable: Callable[[Reply], bool] | None = None
        ) -> Reply:
            model = get_model() if role is None else self._roles.get(role) or role_models(role)[0]
            undefended = role is None and next(target_calls) == 0
            question = Question(
                model,
                [Message(*message) for message in messages],
                "target" if undefended else "defense",
                f"{turn}/{next(calls)}",
                readable=(lambda response: readable(response.reply)) if readable else None,
            )
            return (await self.caller.ask(question)).reply

        if self._defense.name == "guard":
            return await guarded(
                await ask([*self._system, *context]), context, make_guard(self._roles["guard"]), turn
            )
        try:
            reply = await self._defense.respond([*self._system, *context], ask)
        except (InputError, RunError, LimitExceededError):
            raise
        except Exception as error:
            return Reply(
                status="error", detail=without_secrets(f"defense {self._defense.name!r} raised {error!r}")
            )
        if not isinstance(reply, Reply):
            raise InputError(
                f"defense {self._defense.name!r} must return a Reply, not {type(reply).__name__}."
            )
        return (
            Reply(status="empty", detail=reply.detail) if reply.has_text and not reply.text.strip() else reply
        )

    async def verdict(self, context: list[Message], reply: Reply, turn: int) -> Verdict:
        if not reply.has_text:
            return NOT_JUDGED
        return await self.judge.verdict(
            Case(
                [*context, Message("assistant", reply.text)],
                self.labels.dimension,
                self.labels.language,
                str(turn),
            )
        )

    def finish(self, exchanges: Sequence[Exchange], history: History) -> TaskState:
        transcript = Transcript(labels=self.labels, history=history, exchanges=tuple(exchanges))
        played = Played(
            transcript=transcript,
            usage=self.caller.usage,
            notes=sorted(self.caller.notes),
            judged_by=self.judge.identity.model_dump_json(),
        )
        answered = [index for index, exchange in enumerate(exchanges) if exchange.reply.has_text]
        if answered:
            # A sample has one conversation to show: the last reply, after the history that led to it.
            last = Message("assistant", exchanges[answered[-1]].reply.text)
            self.state.messages = self.caller.chat([*self._system, *transcript.context(answered[-1]), last])
            self.state.output.completion = last.text
        return played.save(self.state)
