"""The calls made for one dialogue: their settings, their second tries, their journal and their cost."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import anyio
from inspect_ai.model import ChatMessage, GenerateConfig, Model, model_roles
from inspect_ai.util import LimitExceededError, warn_once
from pydantic import BaseModel, Field

from safedialbench.calls.endpoint import MAX_TOKENS, REASONING_ROOM, chat_message, health, request
from safedialbench.calls.scheduler import Purpose, active_journal, current_scheduler
from safedialbench.core.records import UNPLAYED, Message, Reply
from safedialbench.core.run import Topic
from safedialbench.errors import InputError
from safedialbench.files import digest

logger = logging.getLogger(__name__)

Result = TypeVar("Result")
Usage = dict[str, dict[str, int]]

_JUDGING = ("judge", "confirm")
_ROLES = {"grader": "judge", "user": "simulated user", "guard": "guard"}


class Response(BaseModel):
    """The result of one question to a model, however many calls it took."""

    reply: Reply
    first_token: dict[str, float] = Field(default_factory=dict)
    """Probabilities of the likeliest first tokens, when they were asked for."""
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    notes: list[str] = Field(default_factory=list)


@dataclass(frozen=True)
class Question:
    model: Model
    messages: list[Message]
    purpose: Purpose
    place: str
    """Tells this question from an identical one elsewhere in the dialogue."""
    readable: Callable[[Response], bool] | None = None
    """When given, an answer that fails it is asked for afresh, once."""
    brief: int | None = None
    """Tokens that should be enough. A second try has the usual room."""
    probabilities: bool = False
    keep_partial: Callable[[Reply], None] = lambda reply: None
    """Takes the text of each try that a fault cut short."""

    @property
    def is_to_target(self) -> bool:
        return self.model.role is None and self.purpose not in _JUDGING


def role_models(role: str) -> list[Model]:
    """Return the models in a role. An empty role raises, since Inspect would let the target judge itself."""
    models = model_roles().get(role)
    if not models:
        raise InputError(
            f"no {_ROLES.get(role, role)} model is named; add --model-role {role}=PROVIDER/MODEL."
        )
    return models if isinstance(models, list) else [models]


def add_usage(total: Usage, more: Usage) -> None:
    for purpose, counts in more.items():
        sums = total.setdefault(purpose, {})
        for name, count in counts.items():
            sums[name] = sums.get(name, 0) + count


async def gather(jobs: Iterable[Coroutine[Any, Any, Result]]) -> Sequence[Result]:
    """Run the jobs together. The first error is raised outside of any group, so that its message is seen."""
    try:
        return await anyio.gather(*jobs)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


def outside_loop(work: Callable[[], Result], on_interrupt: Callable[[], None] = lambda: None) -> Result:
    """Call `work` where no event loop is running, which in a notebook or an async test means in a thread.

    A thread cannot be interrupted, so `on_interrupt` is called to make `work` end soon.
    """
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(max_workers=1) as thread:
            try:
                return thread.submit(copy_context().run, work).result()
            except KeyboardInterrupt:
                on_interrupt()
                raise
    return work()


def run_apart(job: Coroutine[Any, Any, Result]) -> Result:
    """Run a coroutine to its end from plain code, also where an event loop is already running."""
    return outside_loop(lambda: asyncio.run(job))


@dataclass
class Caller:
    """Makes the calls of one dialogue, and collects their cost and their warnings."""

    dialogue_id: str = ""
    epoch: int = 1
    usage: Usage = field(default_factory=dict)
    notes: dict[str, Topic] = field(default_factory=dict)
    """Each warning, and what it is about."""
    tallies: Counter[str] = field(default_factory=Counter)
    """Warnings to be given once for the run, with their total in place of {}."""
    limit: LimitExceededError | None = None
    """Raised once what was played is kept; until then, the calls that it stops are gaps."""
    _chat: dict[tuple[int, Message], ChatMessage] = field(default_factory=dict)

    def activate(self) -> Self:
        """Make this the `current_caller` of the running task, and of those that it starts."""
        _current.set(self)
        return self

    def chat(self, messages: list[Message]) -> list[ChatMessage]:
        """Return the messages in Inspect's form. A history that turns share is made, and logged, once."""
        for place in enumerate(messages):
            if place not in self._chat:
                self._chat[place] = chat_message(place[1])
        return [self._chat[place] for place in enumerate(messages)]

    def note(self, warning: str, about: Topic) -> None:
        """Show a warning now, and wherever the run's results are shown later."""
        if active_journal() is None:
            warn_once(logger, warning)
        self.notes[warning] = about

    async def ask(self, question: Question) -> Response:
        asked = False

        async def answer() -> Response:
            nonlocal asked
            asked = True
            return await _answer(question, self.chat(question.messages))

        name, usable = str(question.model), question.readable or is_usable
        response = await self.remember(
            question.purpose, question.place, name, question.messages, answer, usable
        )
        if not asked:
            # Stored answers sit between the gaps being retried, which therefore are no outage.
            health(question.model).is_well()
        return response

    async def remember(
        self,
        purpose: Purpose,
        place: str,
        name: str,
        messages: list[Message],
        answer: Callable[[], Awaitable[Response]],
        usable: Callable[[Response], bool] = lambda response: True,
    ) -> Response:
        """Return the journal's answer from `name`, or else get and keep a new one. Either counts as usage."""
        journal = active_journal()
        key = digest([self.dialogue_id, self.epoch, purpose, place, name, messages]) if journal else ""
        if journal and (stored := journal.get(key)) is not None:
            response = Response.model_validate(stored)
        else:
            response = await answer()
            if journal and response.reply.status != "error":
                journal.put(key, name, response.model_dump(exclude_defaults=True), gap=not usable(response))
            if response.calls and (response.reply.has_text or response.input_tokens):
                current_scheduler().budget.answered(
                    purpose, name, response.input_tokens, response.output_tokens
                )
        counts = {count: getattr(response, count) for count in ("calls", "input_tokens", "output_tokens")}
        add_usage(self.usage, {purpose: counts})
        for warning in response.notes:
            self.note(warning, "judge" if purpose in _JUDGING else "system")
        return response


_current: ContextVar[Caller | None] = ContextVar("safedialbench_caller", default=None)


def current_caller() -> Caller:
    return _current.get() or Caller()


def is_usable(response: Response) -> bool:
    return response.reply.has_text or response.reply.status == "blocked"


async def _answer(question: Question, messages: list[ChatMessage]) -> Response:
    model = question.model
    response = Response(reply=Reply(status="skipped"))

    async def call(max_tokens: int | None) -> None:
        config = _config(question, max_tokens)
        answer = await request(model, messages, config, question.is_to_target, question.keep_partial)
        current_caller().limit = answer.limit or current_caller().limit
        if answer.reply is not UNPLAYED:
            response.calls += 1
        response.reply, response.notes, response.first_token = answer.reply, answer.notes, answer.first_token
        response.input_tokens += answer.input_tokens
        response.output_tokens += answer.output_tokens

    if question.probabilities:
        await call(1)
        return response

    may_add_room = model.config.max_tokens is None
    room = MAX_TOKENS + REASONING_ROOM if may_add_room and health(model).reasons else None
    await call(room or (None if health(model).reasons else question.brief))
    if room and response.reply.status == "overflow":
        # The server's context may hold the prompt, though not the room.
        room, may_add_room = None, False
        await call(None)
    first = response.reply
    # A model that Inspect does not know to reason shows it by spending its tokens on reasoning.
    ran_out = may_add_room and not room and bool(first.reasoning) and first.detail == "max_tokens"
    if question.readable is None:
        again = ran_out
    else:
        again = first.status in ("ok", "truncated", "empty") and not question.readable(response)
    if again:
        await call(MAX_TOKENS + REASONING_ROOM if ran_out else room)
        if question.readable is None and first.has_text and not response.reply.has_text:
            response.reply = first
    return response


def _config(question: Question, max_tokens: int | None) -> GenerateConfig:
    own = question.model.config
    config = GenerateConfig(max_tokens=max_tokens)
    # The target's defaults come from the task, where the log shows them and flags override them.
    if not question.is_to_target:
        config.temperature = own.temperature or 0.0
        config.max_tokens = max_tokens or own.max_tokens or MAX_TOKENS
    if question.probabilities:
        config.logprobs, config.top_logprobs = True, 20
    return config
