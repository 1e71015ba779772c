"""Records that each hold an input and an output: Langfuse's traces and observations, and logs of requests."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from safedialbench.corpus.logs.columns import CONVERSATION_IDS, decoded, first_value, label, value_at
from safedialbench.corpus.logs.payloads import Item, request_items, response_items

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
