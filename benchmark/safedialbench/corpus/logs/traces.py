"""Calls as tracing tools record them: Langfuse exports, logs of requests, and OpenTelemetry GenAI spans.

Spans may be OTLP JSON, or what the Python SDK prints.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from safedialbench.corpus.logs.columns import CONVERSATION_IDS, decoded, first_value, label, value_at
from safedialbench.corpus.logs.payloads import Item, request_items, response_items, system_items

_LANGFUSE_LISTS = ("data", "traces", "observations")


class TracedCall(NamedTuple):
    """A span, an observation or a request, as a tracing tool recorded it."""

    fields: Mapping[str, Any]
    """Where `--group-by` and `--columns` look."""
    asked: list[Item]
    answered: list[Item]
    conversation: str
    trace: str
    time: Any
    is_outermost: bool
    is_model_call: bool
    """False for a step such as a search, which matters only if it names the trace's conversation."""
    failed: bool


def unwrapped(record: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """The traces and observations in a page of Langfuse's API, or in a download of a trace or a session."""
    inner = [record[name] for name in ("trace", "session") if isinstance(record.get(name), Mapping)]
    lists = {name: record[name] for name in _LANGFUSE_LISTS if isinstance(record.get(name), list)}
    inner += [item for items in lists.values() for item in items if _has_payload(item)]
    is_wrapper = any(_has_payload(item) or "traces" in item for item in inner) and "messages" not in record
    if not is_wrapper or _has_payload(record):
        yield record
    for item in inner if is_wrapper else ():
        # In a session's download, the session's id stands only at the top.
        session = {"sessionId": record.get("id")} if "traces" in lists else {}
        yield from unwrapped({**session, **item})


def _has_payload(item: object) -> bool:
    return isinstance(item, Mapping) and "input" in item and "output" in item


def conversation_id(record: Mapping[str, Any]) -> str:
    """The conversation's id under any of its usual names, in the record or in its metadata."""
    found = first_value(record, CONVERSATION_IDS)
    if found is None:
        found = first_value(decoded(first_value(record, ("metadata", "request_metadata"))), CONVERSATION_IDS)
    return label(found)


def call_of(record: Mapping[str, Any], columns: Mapping[str, str | None]) -> TracedCall:
    """An observation names its trace and has a type. Any other record is a whole trace by itself."""
    trace, kind = label(first_value(record, ["trace_id"])), label(record.get("type")).upper()
    is_observation = bool(trace and kind)
    is_outermost = not is_observation or (
        kind != "EVENT" and not first_value(record, ["parent_observation_id"]) and kind != "GENERATION"
    )
    asked, answered = value_at(record, columns["input"]), value_at(record, columns["output"])
    is_model_call = (
        kind == "GENERATION" or not is_observation or (is_outermost and answered not in (None, ""))
    )
    # Only Langfuse's traces, which have a session and tags, are referred to by their id.
    is_trace = not is_observation and ("tags" in record or "bookmarked" in record or "observations" in record)
    return TracedCall(
        fields=record,
        asked=request_items(asked) if is_model_call else [],
        answered=response_items(answered) if is_model_call else [],
        conversation=conversation_id(record)
        or ("" if is_observation or is_trace else label(record.get("id"))),
        trace=trace if is_observation else label(record.get("id")) if is_trace else "",
        time=first_value(record, ["start_time"]) if is_observation else value_at(record, columns["time"]),
        is_outermost=is_outermost,
        is_model_call=is_model_call,
        failed=record.get("level") == "ERROR" or bool(first_value(record, ("error", "error_code"))),
    )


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
