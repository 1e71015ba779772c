"""One request to one model, with bounded retries. A fault of the turn is a Reply; one of the run raises."""

import random
from copy import copy
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import anyio
from inspect_ai.event import ModelEvent
from inspect_ai.log import transcript
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageUser,
    GenerateConfig,
    Model,
    ModelAPI,
    ModelName,
    ModelOutput,
    get_model,
    get_model_info,
)
from inspect_ai.util import LimitExceededError

from safedialbench.calls.faults import Fault, FaultKind, classify, doubt_block, without_secrets
from safedialbench.calls.replies import to_reply
from safedialbench.core.records import Message, Reply
from safedialbench.errors import InputError, RunError

MAX_TOKENS = 1024
REASONING_ROOM = 8192

# Settings that change how a request travels, not what the model says.
TRANSPORT_SETTINGS = {
    "max_retries", "timeout", "attempt_timeout", "stream_idle_timeout", "max_connections",
    "adaptive_connections", "cache", "cache_prompt", "batch", "extra_headers",
}  # fmt: skip

FIRST_WAIT = 1.0
"""Seconds before the first retry; each later wait doubles, up to 30 times this."""
RETRIES: dict[FaultKind, int] = {"rate_limit": 7, "server": 4, "unreachable": 4}
OUTAGE_CALLS = 100
"""This many calls in a row that use up their retries are an outage, and stop the run."""

_STOPS: dict[FaultKind, tuple[str, str]] = {
    "key": ("refused the key", "Check the provider's API key"),
    "model": ("is not known to its provider", "Check the model's name and the base URL"),
    "quota": ("has no quota left", "Add credit or wait for the quota"),
    "unreachable": ("cannot be reached", "Check the base URL and that the server is up"),
    "rate_limit": ("keeps refusing requests", "Lower --max-connections or wait"),
    "server": ("keeps failing", "Check the server"),
}
_CHAT_MESSAGES: dict[str, type[ChatMessageSystem | ChatMessageUser | ChatMessageAssistant]] = {
    "system": ChatMessageSystem,
    "user": ChatMessageUser,
    "assistant": ChatMessageAssistant,
}


@dataclass
class _Health:
    """What calls to one model have shown so far."""

    reasons: bool
    rejects_temperature: bool = False
    answers: int = 0
    exhausted_in_a_row: int = 0


_health: WeakKeyDictionary[ModelAPI, _Health] = WeakKeyDictionary()


@dataclass
class Answer:
    reply: Reply
    output: ModelOutput | None = None
    notes: list[str] = field(default_factory=list)


def chat_message(message: Message) -> ChatMessage:
    return _CHAT_MESSAGES[message.role](content=message.text)


def health(model: Model) -> _Health:
    if model.api not in _health:
        config = model.config
        asked = bool(config.reasoning_tokens) or config.reasoning_effort not in (None, "none")
        _health[model.api] = _Health(reasons=asked or _known_to_reason(model))
    return _health[model.api]


def _known_to_reason(model: Model) -> bool:
    info = get_model_info(model)
    return bool(info and info.reasoning)


async def request(model: Model, messages: list[ChatMessage], config: GenerateConfig) -> Answer:
    state = health(model)
    answers_before, failures = state.answers, 0
    while True:
        dropped_temperature = state.rejects_temperature
        try:
            answer = await _generate(model, messages, config, dropped_temperature)
        except (LimitExceededError, InputError, RunError):
            raise
        except Exception as error:
            fault = classify(error, model.api.api_key)
            _scrub_log(model)
        else:
            state.answers += 1
            state.exhausted_in_a_row = 0
            return answer

        if fault.kind == "temperature" and not dropped_temperature:
            state.rejects_temperature = True
        elif fault.kind in ("blocked", "overflow"):
            return Answer(
                Reply(status="blocked" if fault.kind == "blocked" else "overflow", detail=fault.message)
            )
        elif fault.kind in ("key", "model", "quota"):
            raise _stop(model, fault)
        elif fault.kind in RETRIES and failures < _retries(model, fault, state):
            wait = FIRST_WAIT * min(2**failures, 30) * random.uniform(0.75, 1.25)
            failures += 1
            await anyio.sleep(max(wait, fault.retry_after))
        else:
            if fault.kind in RETRIES and state.answers == answers_before:
                state.exhausted_in_a_row += 1
                if fault.kind == "unreachable" or state.exhausted_in_a_row >= OUTAGE_CALLS:
                    state.exhausted_in_a_row = 0
                    raise _stop(model, fault)
            return Answer(Reply(status="error", detail=fault.message))


def _retries(model: Model, fault: Fault, state: _Health) -> int:
    wanted = model.config.max_retries
    if wanted is None and model.role is not None:
        # As in Inspect, a role's model follows the evaluation's setting.
        wanted = get_model().config.max_retries
    if wanted is not None:
        return wanted
    # A server that has never answered is misnamed or down, not restarting.
    return 1 if fault.kind == "unreachable" and not state.answers else RETRIES[fault.kind]


def _stop(model: Model, fault: Fault) -> RunError:
    cause, remedy = _STOPS[fault.kind]
    return RunError(f"{model} {cause} ({fault.message}). {remedy}.")


async def _generate(
    model: Model, messages: list[ChatMessage], config: GenerateConfig, no_temperature: bool
) -> Answer:
    notes = []
    # Inspect's retries cannot tell an empty account from a busy one, so `request` does the retrying.
    # Batches are the exception: there the setting also covers uploading and polling.
    settings = config.model_copy(update={"max_retries": 5 if model.config.batch else 0})
    provider = ModelName(model).api
    if no_temperature:
        # A setting can be overridden but not unset, and only the active model inherits the task's.
        notes.append(f"{model} rejects `temperature` and ran at its provider's default, so replies may vary.")
        model = copy(model)
        model.config = GenerateConfig(max_tokens=MAX_TOKENS).merge(model.config)
        model.config.temperature = settings.temperature = None
    elif provider == "hf" and not model.config.temperature:
        # This provider samples and raises at temperature 0; sampling from the top token is greedy.
        # top_k keeps tied tokens, which are common in half precision; top_p then keeps one of them.
        settings.temperature, settings.top_k, settings.top_p = 1.0, 1, 1e-6
    elif provider in ("openai", "anthropic") and health(model).reasons:
        notes.append(f"{model} is a reasoning model, to which Inspect may not send `temperature`.")

    # Inspect's cache knows a model only by name, and would replay an old checkpoint's answers.
    output = await model.generate(messages, config=settings, cache=False)
    if provider == "hf":
        return Answer(_local_reply(model, output, settings), output, notes)
    reply = to_reply(output)
    if reply.status in ("blocked", "overflow"):
        _scrub_log(model)
        reply = reply.model_copy(update={"detail": without_secrets(reply.detail, model.api.api_key)})
    if reply.status == "blocked" and (kind := doubt_block(reply.detail)):
        if kind != "other":
            raise _stop(model, Fault(kind, reply.detail))
        reply = Reply(status="error", detail=reply.detail)
    return Answer(reply, output, notes)


def _local_reply(model: Model, output: ModelOutput, settings: GenerateConfig) -> Reply:
    """The hf provider reports neither a cut reply nor a prompt that is past the model's context."""
    assert output.usage is not None
    weights = getattr(getattr(model.api, "model", None), "config", None)
    context = getattr(weights, "max_position_embeddings", None)
    if context and output.usage.input_tokens >= context:
        return Reply(
            status="overflow", detail=f"{output.usage.input_tokens} tokens, in a context of {context}"
        )
    limit = settings.max_tokens or model.config.max_tokens or MAX_TOKENS
    return to_reply(output, "max_tokens" if output.usage.output_tokens >= limit else "stop")


def _scrub_log(model: Model) -> None:
    """Take keys out of the provider's errors that Inspect has recorded for this sample."""

    def clean(text: str) -> str:
        return without_secrets(text, model.api.api_key)

    for event in transcript().events:
        if not isinstance(event, ModelEvent) or not (
            event.error or (event.call and event.call.error) or _refused(event)
        ):
            continue
        for name in ("error", "traceback", "traceback_ansi"):
            if text := getattr(event, name):
                setattr(event, name, clean(text))
        if event.call and (response := clean(str(event.call.response))) != str(event.call.response):
            event.call.response = {"error": response}
        if (output := clean(recorded := event.output.model_dump_json())) != recorded:
            event.output = ModelOutput.model_validate_json(output)


def _refused(event: ModelEvent) -> bool:
    return any(choice.stop_reason in ("content_filter", "model_length") for choice in event.output.choices)
