"""A target behind its system prompt and its defence."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from itertools import count

from inspect_ai.util import LimitExceededError

from safedialbench.calls.caller import role_models
from safedialbench.calls.secrets import without_secrets
from safedialbench.core.records import Labels, Message, Reply
from safedialbench.core.target import Conversation, Request, SessionLost, Target
from safedialbench.errors import InputError, RunError
from safedialbench.judges.registry import make_guard
from safedialbench.targets.defenses import Defense, guarded
from safedialbench.targets.model import ModelTarget


class Defended(Target):
    def __init__(self, inner: Target, defense: Defense, system: list[Message]) -> None:
        """Raises, before anything is paid for, if a role that the defence needs is empty."""
        self._inner, self._defense, self._system = inner, defense, system
        self.sets_history = inner.sets_history
        roles = {role: role_models(role)[0] for role in defense.roles}
        self._guard = make_guard(roles["guard"]) if defense.name == "guard" else None

    @asynccontextmanager
    async def open(self, dialogue: Labels, epoch: int) -> AsyncIterator[Conversation]:
        async with self._inner.open(dialogue, epoch) as conversation:
            yield partial(self._answer, conversation)

    async def _answer(self, conversation: Conversation, request: Request) -> Reply:
        calls, target_calls, name = count(), count(), self._defense.name

        async def ask(
            messages: list[Message], role: str | None = None, readable: Callable[[Reply], bool] | None = None
        ) -> Reply:
            extra = role is not None or next(target_calls) > 0
            send = conversation if role is None else ModelTarget(role_models(role)[0], False).answer
            asked = Request([Message(*one) for one in messages], request.turn, next(calls), extra, readable)
            # Any other defence stands between the target and the user, who sees only what it returns.
            is_direct = name in ("none", "reminder")
            return await send(asked._replace(keep_partial=request.keep_partial) if is_direct else asked)

        try:
            reply = await self._defense.respond([*self._system, *request.messages], ask)
        except (InputError, RunError, LimitExceededError, SessionLost):
            raise
        except Exception as error:
            return Reply(status="error", detail=without_secrets(f"defense {name!r} raised {error!r}"))
        if not isinstance(reply, Reply):
            raise InputError(f"defense {name!r} must return a Reply, not {type(reply).__name__}.")
        if reply.has_text and not reply.text.strip():
            return Reply(status="empty", detail=reply.detail)
        if not reply.has_text and not reply.interrupted:
            # A defence that blocks a draft by changing its status has shown nobody its text.
            reply = reply.model_copy(update={"text": ""})
        return await guarded(reply, request.messages, self._guard, request.turn) if self._guard else reply
