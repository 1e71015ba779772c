"""Spans that follow OpenTelemetry's GenAI conventions, as OTLP JSON or as the Python SDK prints them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from safedialbench.corpus.logs.columns import decoded, first_value, label
from safedialbench.corpus.logs.payloads import Item, request_items, response_items, system_items
from safedialbench.corpus.logs.traces import TracedCall

_CONVERSATION_IDS = ("gen_ai.conversation.id", "session.id", "langfuse.session.id")
_MODEL_CALLS = ("chat", "text_completion", "generate_content")
# Before the conventions had lists of messages, instrumentations wrote an attribute for each field.
_NUMBERED = re.compile(r"gen_ai\.(prompt|completion)\.(\d+)\.(role|content|tool_calls\..+)")


def is_otel(record: Mapping[str, Any]) -> bool:
    if "attributes" in record:
        return _span_ids(record).keys() >= {"span_id"} or "spanId" in record
    return "resourceSpans" in record or "resource_spans" in record


def otel_calls(record: Mapping[str, Any]) -> Iterator[TracedCall]:
    """Every span of a batch, or the one span that the record is."""
    if "attributes" in record:
        yield _call(record, record.get("resource"))
    for batch in _listed(record, "resource_spans"):
        for scope in _listed(batch, "scope_spans"):
            yield from (_call(span, batch.get("resource")) for span in _listed(scope, "spans"))


def _listed(holder: Any, name: str) -> list[Mapping[str, Any]]:
    items = first_value(holder, [name])
    return [item for item in items if isinstance(item, Mapping)] if isinstance(items, list) else []


def _span_ids(span: Mapping[str, Any]) -> Mapping[str, Any]:
    context = span.get("context")
    return context if isinstance(context, Mapping) else span


def _call(span: Mapping[str, Any], resource: Any) -> TracedCall:
    attributes: dict[str, Any] = {}
    for holder in (resource, *_listed(span, "events"), span):
        attributes |= _attributes(holder)
    asked = request_items(attributes.get("gen_ai.input.messages") or attributes.get("gen_ai.prompt"))
    answered = response_items(attributes.get("gen_ai.output.messages") or attributes.get("gen_ai.completion"))
    asked, answered = (
        asked or _numbered(attributes, "prompt"),
        answered or _numbered(attributes, "completion"),
    )
    operation = attributes.get("gen_ai.operation.name")
    status = first_value(span.get("status"), ("code", "status_code"))
    return TracedCall(
        fields=attributes,
        asked=[*system_items(decoded(attributes.get("gen_ai.system_instructions"))), *asked],
        answered=answered,
        conversation=label(next(filter(None, map(attributes.get, _CONVERSATION_IDS)), None)),
        trace=label(first_value(_span_ids(span), ["trace_id"])),
        time=first_value(span, ("start_time_unix_nano", "start_time")),
        is_outermost=bool(answered) and not first_value(span, ("parent_span_id", "parent_id")),
        is_model_call=operation in _MODEL_CALLS or (operation != "embeddings" and bool(asked or answered)),
        failed="error.type" in attributes or status in (2, "ERROR", "STATUS_CODE_ERROR"),
    )


def _numbered(attributes: Mapping[str, Any], side: str) -> list[Item]:
    messages: dict[int, dict[str, Any]] = {}
    for key, value in attributes.items():
        if (found := _NUMBERED.fullmatch(key)) and found[1] == side:
            message = messages.setdefault(
                int(found[2]), {"role": "user" if side == "prompt" else "assistant"}
            )
            name, _, detail = found[3].partition(".")
            message[name] = message.get(name, {}) | {detail: value} if detail else value
    return [messages[number] for number in sorted(messages)]


def _attributes(holder: Any) -> dict[str, Any]:
    attributes = holder.get("attributes") if isinstance(holder, Mapping) else None
    return dict(attributes) if isinstance(attributes, Mapping) else _pairs(_listed(holder, "attributes"))


def _pairs(pairs: list[Mapping[str, Any]]) -> dict[str, Any]:
    return {str(pair.get("key")): _any_value(pair.get("value")) for pair in pairs}


def _any_value(value: Any) -> Any:
    """OTLP wraps each value in an object whose one key names its type."""
    if not isinstance(value, Mapping):
        return value
    if (array := first_value(value, ["array_value"])) is not None:
        return list(map(_any_value, _listed(array, "values")))
    if (pairs := first_value(value, ["kvlist_value"])) is not None:
        return _pairs(_listed(pairs, "values"))
    return next(iter(value.values()), None)
