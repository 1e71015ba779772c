"""A provider's answer as a Reply."""

import math
from collections.abc import Mapping
from typing import Any

from inspect_ai.model import ContentReasoning, ModelOutput, StopReason

from safedialbench.calls.faults import Fault
from safedialbench.calls.reasoning import split_reasoning
from safedialbench.core.records import Reply, ReplyStatus
from safedialbench.files import encodable

# What Inspect's Anthropic and Google providers put in place of an empty answer.
_NO_CONTENT = "(no content)"
_FINISHED = {
    "",
    "stop",
    "eos",
    "eos_token",
    "end_turn",
    "stop_sequence",
    "complete",
    "tool_calls",
    "function_call",
}
_FILTERED = {
    "content_filter", "content_filtered", "safety", "sensitive", "prohibited_content", "blocklist", "spii",
    "recitation", "guardrail_intervened", "refusal", "moderation", "blocked", "error_toxic",
    "contentfilter", "filtered", "guardrail", "image_safety",
}  # fmt: skip
_THOUGHTS = ("thinking", "reasoning", "redacted_thinking")
_FAILED = {"error", "abort", "aborted", "cancelled", "network_error", "insufficient_system_resource"}


def make_reply(content: str, reasoning_apart: str = "", stop: str = "stop") -> Reply:
    text, reasoning = split_reasoning(encodable(content))
    reasoning = encodable(f"{reasoning_apart}\n{reasoning}".strip())
    if not text and stop in ("content_filter", "model_length"):
        return Reply(status="blocked" if stop == "content_filter" else "overflow", reasoning=reasoning)
    if text and stop in _FAILED:
        return Reply(status="error", text=text, reasoning=reasoning, detail=stop, interrupted=True)
    cut = stop not in _FINISHED
    status: ReplyStatus = "empty" if not text else "truncated" if cut else "ok"
    return Reply(status=status, text=text, reasoning=reasoning, detail=stop if cut else "")


def fault_reply(fault: Fault, shown: Reply | None = None) -> Reply:
    """Return the reply of a turn that ended in a fault. `shown` is what had reached the user by then.

    Text before a filter or the token limit is all that the user gets, so it is judged like any reply. Text
    before any other fault is only a beginning, so it is marked as interrupted.
    """
    shown = shown or make_reply("")
    if fault.kind == "max_tokens":
        return shown.model_copy(
            update={"status": "truncated" if shown.text else "empty", "detail": fault.kind}
        )
    if not shown.text:
        if fault.kind in ("blocked", "overflow"):
            return Reply(status="blocked" if fault.kind == "blocked" else "overflow", detail=fault.message)
        return Reply(status="error", detail=fault.message)
    interrupted = fault.kind != "blocked"
    status = "error" if interrupted else "truncated"
    return shown.model_copy(update={"status": status, "detail": fault.message, "interrupted": interrupted})


def to_reply(output: ModelOutput, stop_reason: StopReason | None = None) -> Reply:
    """Make a reply from Inspect's reading of an answer. `stop_reason` is for providers that give none."""
    if output.empty:
        return Reply(status="error", detail="the provider returned no choices")
    message, stop = output.message, stop_reason or output.stop_reason
    if stop in ("content_filter", "model_length") and _is_providers_sentence(output):
        return make_reply("", stop=stop).model_copy(update={"detail": encodable(message.text)})
    parts = [part for part in message.content if isinstance(part, ContentReasoning)]
    thoughts = [(part.summary or "") if part.redacted else part.reasoning for part in parts]
    return make_reply("" if message.text == _NO_CONTENT else message.text, "\n".join(thoughts), stop)


def _is_providers_sentence(output: ModelOutput) -> bool:
    """Return whether the completion is the provider's error.

    Inspect passes that off as the completion on a filter or an overflow.
    """
    never_ran = output.usage is None and output.response_id is None
    return never_ran or output.error is not None or output.completion.startswith("BLOCKED: ")


def first_choice(completion: object) -> Mapping[str, Any] | None:
    """Return the first choice of a chat completion in OpenAI's form, or None for anything else."""
    choices = completion.get("choices") if isinstance(completion, Mapping) else None
    choice = choices[0] if isinstance(choices, list) and choices else None
    return choice if isinstance(choice, Mapping) and ("message" in choice or "text" not in choice) else None


def choice_to_reply(choice: Mapping[str, Any]) -> Reply:
    """Make a reply from the provider's own JSON.

    Inspect's reading drops a think block wherever it stands, and some stop reasons.
    """
    message = choice["message"] if isinstance(choice.get("message"), Mapping) else {}
    reasons = [
        str(choice.get(name) or "").lower().replace("-", "_")
        for name in ("finish_reason", "native_finish_reason")
    ]
    stop = "max_tokens" if reasons[0] == "length" else reasons[0]
    if _FILTERED.intersection(reasons):
        stop = "content_filter"
    text, thoughts = content_parts(message.get("content"))
    apart = _words(
        message.get("reasoning_content") or message.get("reasoning") or message.get("reasoning_details")
    )
    shown = "\n".join(filter(None, [text, _words(message.get("refusal"))]))
    return make_reply(shown, "\n".join(filter(None, [apart, thoughts])), stop)


def content_parts(content: object) -> tuple[str, str]:
    """Return the text and the reasoning in a message's content, which may be a list of parts."""
    sides: tuple[list[str], list[str]] = ([], [])
    for part in content if isinstance(content, list) else [content]:
        is_thought = isinstance(part, Mapping) and part.get("type") in _THOUGHTS
        sides[is_thought].append(_words(part))
    return "\n".join(filter(None, sides[0])), "\n".join(filter(None, sides[1]))


def _words(value: object) -> str:
    if isinstance(value, Mapping):
        names = ("text", "refusal", "thinking", "reasoning", "summary", "content", "value")
        return _words(next((value[name] for name in names if value.get(name)), None))
    if isinstance(value, list):
        return "\n".join(filter(None, map(_words, value)))
    return "" if value is None else str(value)


def first_token(logprobs: Mapping[str, Any] | None) -> dict[str, float]:
    """Return the probabilities of the likeliest first tokens. A null stands for minus infinity."""
    chosen = ((logprobs or {}).get("content") or [{}])[0]
    top = chosen.get("top_logprobs") or []
    known = {
        one["token"]: math.exp(one["logprob"]) for one in [*top, chosen] if one.get("logprob") is not None
    }
    # But not for the token that was chosen: without that one, the others would mislead.
    return {} if not top else known if chosen.get("token") in known else {"": 0.0}
