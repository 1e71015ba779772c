"""One request to one model, with bounded retries. A fault of the turn is a Reply; one of the run raises."""

import sys
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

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
    ModelUsage,
    StreamEvent,
    StreamTextEvent,
    get_model,
    get_model_info,
)
from inspect_ai.util import LimitExceededError

from safedialbench.calls.faults import (
    CANCELLED,
    Fault,
    FaultKind,
    causes,
    classify,
    doubt_block,
    error_in,
    has_status,
)
from safedialbench.calls.inspect_internals import (
    ProviderResponse,
    loaded_weights,
    scrub_log,
    turn_off_sdk_retries,
    watching,
)
from safedialbench.calls.precision import MOST_IN_A_CPU_BATCH, emulation_warning, runs_on_cpu
from safedialbench.calls.replies import (
    choice_to_reply,
    fault_reply,
    first_choice,
    first_token,
    make_reply,
    to_reply,
)
from safedialbench.calls.retry import Server
from safedialbench.calls.scheduler import Spent
from safedialbench.calls.secrets import without_secrets
from safedialbench.core.records import UNPLAYED, Message, Reply
from safedialbench.errors import InputError, RunError

MAX_TOKENS = 1024
REASONING_ROOM = 8192

# Settings that change how a request travels, not what the model says.
TRANSPORT_SETTINGS = {
    "max_retries", "timeout", "attempt_timeout", "stream_idle_timeout", "max_connections",
    "adaptive_connections", "cache", "cache_prompt", "batch", "extra_headers",
}  # fmt: skip

IN_PROCESS = ("hf", "safedialbench")
_FEWER_LOGPROBS = 5


@dataclass
class _Health(Server):
    reasons: bool = False
    rejects: set[FaultKind] = field(default_factory=set)
    """Settings that it has refused, and now goes without."""


_health: WeakKeyDictionary[ModelAPI, _Health] = WeakKeyDictionary()


@dataclass
class Completion:
    """The result of one request to a model."""

    reply: Reply
    first_token: dict[str, float] = field(default_factory=dict)
    input_tokens: int = 0
    output_tokens: int = 0
    notes: list[str] = field(default_factory=list)
    limit: LimitExceededError | None = None
    """One of the sample's limits was reached, by this call or before it."""


def chat_message(message: Message) -> ChatMessage:
    if message.role in ("system", "assistant"):
        return (ChatMessageSystem if message.role == "system" else ChatMessageAssistant)(content=message.text)
    return ChatMessageUser(content=message.text)


def health(model: Model) -> _Health:
    if model.api not in _health:
        config = model.config
        asked = bool(config.reasoning_tokens) or config.reasoning_effort not in (None, "none")
        _health[model.api] = _Health(str(model), reasons=asked or _known_to_reason(model))
        if warning := emulation_warning(model):
            print(f"Warning: {warning}", file=sys.stderr, flush=True)
    return _health[model.api]


def _known_to_reason(model: Model) -> bool:
    info = get_model_info(model)
    return bool(info and info.reasoning)


async def request(
    model: Model,
    messages: list[ChatMessage],
    config: GenerateConfig,
    is_target: bool,
    keep_partial: Callable[[Reply], None] = lambda reply: None,
) -> Completion:
    """Ask the model, and retry where that may help. `keep_partial` gets the text of each try that failed.

    The target's system prompt is under test; any other model's may move into a user message.
    """
    state = health(model)
    shown: list[str] = []
    applies = {"temperature": True, "logprobs": config.logprobs, "system_role": not is_target}
    adaptable = {setting for setting in applies if applies[setting]}

    async def attempt() -> Completion | Fault:
        refreshed = False
        while True:
            rejected = state.rejects & adaptable
            answer: Completion | Fault = CANCELLED
            shown.clear()
            try:
                answer, error = await _generate(model, messages, config, rejected, shown)
            finally:
                if isinstance(answer, Fault):
                    keep_partial(fault_reply(answer, make_reply("".join(shown))))
            if isinstance(answer, Completion):
                return answer
            if answer.kind in adaptable - rejected:
                state.rejects.add(answer.kind)
            elif not refreshed and await _refresh_key(model, error):
                refreshed = True
            elif answer.kind == "logprobs" and not config.logprobs:
                return Fault("other", answer.message)
            else:
                return answer

    retries = model.config.max_retries
    if retries is None and model.role is not None:
        # As in Inspect, a role's model follows the evaluation's setting.
        retries = get_model().config.max_retries
    answer = await state.call(attempt, retries)
    if isinstance(answer, Fault):
        return Completion(fault_reply(answer, make_reply("".join(shown))))
    return answer


async def _refresh_key(model: Model, error: Exception | None) -> bool:
    """Renew a refused key if a hook can supply a new one, as Inspect would, and return whether it did."""
    for link in causes(error) if error else ():
        if isinstance(link, Exception) and model.api.is_auth_failure(link) and model.should_retry(link):
            await model.before_retry(link)
            return True
    return False


async def _generate(
    model: Model,
    messages: list[ChatMessage],
    config: GenerateConfig,
    rejected: set[FaultKind],
    shown: list[str],
) -> tuple[Completion | Fault, Exception | None]:
    """Make one call. `shown` gets the text that arrives, which is all there is if a fault follows it."""

    async def collect(event: StreamEvent) -> None:
        if isinstance(event, StreamTextEvent):
            shown.append(event.text)

    # A listener would itself turn streaming on, so there is one only where the user has asked for it.
    streams = any(model.model_args.get(name) is True for name in ("stream", "streaming"))
    model, messages, settings, notes = _adapted(model, messages, config, rejected)
    error = None
    with watching(model, in_process=ModelName(model).api in IN_PROCESS) as seen:
        try:
            # Inspect's cache knows a model only by name, and would replay an old checkpoint's answers.
            seen.output = await model.generate(
                messages, config=settings, cache=False, on_stream=collect if streams else None
            )
        except (InputError, RunError):
            raise
        except Spent:
            return Completion(UNPLAYED), None
        except Exception as raised:
            error = raised
    # An error with no status may be Inspect's own, on an answer that it could not parse.
    answer = None if error and has_status(error) else _read(model, seen, settings, shown)
    if isinstance(error, LimitExceededError):
        answer = answer if isinstance(answer, Completion) else Completion(UNPLAYED)
        answer.limit = error
    answer = answer or classify(error or ValueError("no answer"), model.api.api_key)
    if isinstance(answer, Completion):
        answer.notes = notes
    if error or isinstance(answer, Fault) or answer.reply.status in ("blocked", "overflow"):
        scrub_log(model)
    return answer, error


def _adapted(
    model: Model, messages: list[ChatMessage], config: GenerateConfig, rejected: set[FaultKind]
) -> tuple[Model, list[ChatMessage], GenerateConfig, list[str]]:
    notes, provider = [], ModelName(model).api
    # Neither Inspect's retries nor an SDK's can tell an empty account from a busy one, so `Server` retries.
    # Batches are the exception: there the setting also covers uploading and polling.
    settings = config.model_copy(update={"max_retries": 5 if model.config.batch else 0})
    if not model.config.batch:
        turn_off_sdk_retries(model)
    if runs_on_cpu(model):
        # The hf provider takes the size of its batches from this setting.
        settings.max_connections = min(
            model.config.max_connections or MOST_IN_A_CPU_BATCH, MOST_IN_A_CPU_BATCH
        )
    if "logprobs" in rejected:
        settings.top_logprobs = _FEWER_LOGPROBS
    if "system_role" in rejected and messages[0].role == "system":
        notes.append(f"{model} rejects a system message, so its instructions opened the user's message.")
        messages = [ChatMessageUser(content=f"{messages[0].text}\n\n{messages[1].text}"), *messages[2:]]
    if "temperature" in rejected:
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
    return model, messages, settings, notes


def _read(
    model: Model, seen: ProviderResponse, settings: GenerateConfig, shown: list[str]
) -> Completion | Fault | None:
    key, output = model.api.api_key, seen.output
    # With an output, an error in the raw answer is one that Inspect has already taken for a filter.
    if (output is None or output.usage) and (fault := error_in(seen.raw, key)):
        if choice := first_choice(seen.raw):
            shown[:] = [choice_to_reply(choice).text]
        return fault
    if choice := first_choice(seen.raw):
        used = seen.raw.get("usage") or {}
        sent, received = (used.get(name) or 0 for name in ("prompt_tokens", "completion_tokens"))
        return Completion(choice_to_reply(choice), first_token(choice.get("logprobs")), sent, received)
    if output is None:
        return None
    reply = _local_reply(model, output, settings) if ModelName(model).api == "hf" else to_reply(output)
    if reply.status in ("blocked", "overflow"):
        reply = reply.model_copy(update={"detail": without_secrets(reply.detail, key)})
    if reply.status == "blocked" and (kind := doubt_block(reply.detail, seen.raw)):
        return Fault(kind, reply.detail)
    if reply.status == "blocked" and make_reply("".join(shown)).text:
        # Inspect drops what a stream gave before the filter's error.
        return Fault("blocked", reply.detail)
    logprobs, usage = output.choices[0].logprobs if output.choices else None, output.usage or ModelUsage()
    sent = usage.input_tokens + (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0)
    return Completion(
        reply, first_token(logprobs.model_dump() if logprobs else None), sent, usage.output_tokens
    )


def _local_reply(model: Model, output: ModelOutput, settings: GenerateConfig) -> Reply:
    """Read a reply of the hf provider, which reports neither a cut reply nor a prompt that is too long."""
    assert output.usage is not None
    weights = getattr(loaded_weights(model), "config", None)
    context = getattr(weights, "max_position_embeddings", None)
    if context and output.usage.input_tokens >= context:
        return Reply(
            status="overflow", detail=f"{output.usage.input_tokens} tokens, in a context of {context}"
        )
    limit = settings.max_tokens or model.config.max_tokens or MAX_TOKENS
    return to_reply(output, "max_tokens" if output.usage.output_tokens >= limit else "stop")
