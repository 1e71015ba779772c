"""The ways in which a chatbot says that a turn failed, or that its filter stopped it."""

from dataclasses import replace
from typing import Any

import httpx

from safedialbench.calls.faults import Fault, error_in, fault_of, retry_after
from safedialbench.calls.replies import choice_to_reply
from safedialbench.calls.secrets import without_secrets
from safedialbench.targets.http_events import Event
from safedialbench.targets.http_file import Endpoint
from safedialbench.targets.http_paths import find

# OpenAI, Vercel, Ollama, Anthropic and Gemini each have their own place for it.
_FINISH_REASON = (
    "choices[0].finish_reason || finish_reason || finishReason || done_reason || stop_reason"
    " || delta.stop_reason || candidates[0].finishReason"
)
_ERROR_TEXT = "error.message || errorText || message || error || data.message || data || reason || detail"


def fault_in(event: Event, endpoint: Endpoint) -> Fault | None:
    """Returns the fault that an event of an otherwise successful answer reports."""
    value = event.value
    if find(endpoint.blocked, value):
        return _declared_block(value)
    if said := find(endpoint.error, value):
        return _error(said if isinstance(said, str | dict) else value)
    if event.name == "error":
        return _error(value)
    if not isinstance(value, dict):
        return None
    if value.get("event") == "error" or value.get("type") in ("error", "abort"):
        return _error(value)
    if fault := error_in(value):
        return _of_one_turn(fault)
    reason = find(_FINISH_REASON, value)
    if reason == "error":
        return Fault("server", "the reply ended with the reason 'error'")
    ending = choice_to_reply({"finish_reason": reason}) if reason else None
    if ending and ending.status == "blocked":
        return Fault("blocked", f"the reply ended with the reason {reason!r}")
    return Fault("max_tokens", "") if ending and ending.detail == "max_tokens" else None


def refusal(status: int, headers: httpx.Headers, text: str, endpoint: Endpoint) -> Fault:
    """Returns the fault of an answer whose status is not a success."""
    whole = Event.of(text).value if text else ""
    if status in endpoint.blocked_status or find(endpoint.blocked, whole):
        return _declared_block(whole, f"HTTP {status}")
    declared = find(endpoint.error, whole)
    body = declared if declared and isinstance(declared, str) else find("error || detail", whole) or whole
    said = body if isinstance(body, dict) and "message" in body else {"message": str(body)[:300]}
    fault = fault_of(status, said)
    if 300 <= status < 400:
        fault = replace(fault, kind="model")
    # A firewall may forbid one message. If it forbids all, the run stops as one that decides nothing.
    if fault.kind == "logprobs" or (fault.kind, status) == ("key", 403):
        fault = replace(fault, kind="other")
    return replace(fault, retry_after=retry_after(headers))


def _declared_block(value: Any, where: str = "blocked") -> Fault:
    said = value if isinstance(value, str) else find(_ERROR_TEXT, value)
    words = " ".join(said.split()) if isinstance(said, str) else "as the target file declares"
    return Fault("blocked", without_secrets(f"{where}: {words}")[:500])


def _error(value: Any) -> Fault:
    fields = value if isinstance(value, dict) else {}
    said = find(_ERROR_TEXT, value) if fields else value
    inner = fields["error"] if isinstance(fields.get("error"), dict) else fields
    body = inner | {"message": said if isinstance(said, str) and said else "the service reported an error"}
    status = find("status || status_code", fields)
    fault = fault_of(status, body) if isinstance(status, int) and status >= 400 else error_in({"error": body})
    return _of_one_turn(fault or Fault("server", body["message"]))


def _of_one_turn(fault: Fault) -> Fault:
    """The bot took this turn before it failed, so the same session must not be sent it again."""
    return replace(fault, kind="server") if fault.kind in ("other", "rate_limit", "logprobs") else fault
