"""The messages in the body of a logged request or response, whichever provider or application wrote it."""

import json
from collections.abc import Mapping
from typing import Any

from safedialbench.corpus.logs.columns import OUTPUTS, decoded, first_value
from safedialbench.corpus.logs.messages import has_speaker

Item = Mapping[str, Any]

MESSAGE_LISTS = ("messages", "conversations", "conversation", "contents")
_SYSTEM_KEYS = ("system", "system_instruction")
_REQUEST_WRAPPERS = ("input_body_json", "body", "input", "prompt", "question", "query", "message", "text")
_RESPONSE_WRAPPERS = ("output_body_json", "body", *OUTPUTS, "choices", "candidates", "message", "result")


def request_items(body: Any) -> list[Item]:
    """Return the messages that a request holds.

    A request that has no list of them is one message of the user.
    """
    body = decoded(body)
    if body in (None, "", [], {}):
        return []
    if has_speaker(body):
        return [body]
    if isinstance(body, list) and any(map(has_speaker, body)):
        return [item if isinstance(item, Mapping) else {"role": "user", "content": item} for item in body]
    if isinstance(items := first_value(body, MESSAGE_LISTS), list):
        return [*system_items(first_value(body, _SYSTEM_KEYS)), *request_items(items)]
    if (inner := first_value(body, _REQUEST_WRAPPERS)) is not None:
        return request_items(inner)
    if isinstance(body, list) and all(isinstance(item, Mapping) and "parts" in item for item in body):
        return list(body)
    text = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False, default=str)
    return [{"role": "user", "content": text}]


def system_items(prompt: Any) -> list[Item]:
    return [{"role": "system", "content": prompt}] if prompt else []


def response_items(body: Any) -> list[Item]:
    """Return the messages that a response holds.

    One in an unknown shape is passed on, to be counted as a gap.
    """
    value = decoded(body)
    if value in (None, "", [], {}):
        return []
    if has_speaker(value):
        return [value]
    if isinstance(value, list):
        is_choice = any(first_value(one, ("message", "finish_reason", "index")) is not None for one in value)
        if is_choice or any(map(has_speaker, value)):
            return [item for one in value for item in response_items(one)]
    elif isinstance(value, Mapping):
        if isinstance(items := first_value(value, MESSAGE_LISTS), list):
            # An agent's final state repeats the conversation, and its answer is the last message.
            return response_items(items[-1:])
        inner = first_value(value, _RESPONSE_WRAPPERS)
        if inner is not None or has_speaker(inner := value.get("content")):
            return response_items(inner)
    # Text that merely looks like JSON is what the assistant said, if no message was found in it.
    if isinstance(body, str) and not _is_content(value):
        return [{"role": "assistant", "content": body}]
    if not isinstance(value, Mapping):
        return [{"role": "assistant", "content": value}]
    return [
        {**value, "role": "assistant"} if _is_content(value) else {"role": "assistant", "content": [value]}
    ]


def _is_content(value: Any) -> bool:
    """Return whether this is a message that lacks only its role, or the list of a message's parts."""
    if isinstance(value, list):
        return all(isinstance(part, Mapping) and ("type" in part or "text" in part) for part in value)
    return isinstance(value, Mapping) and any(key in value for key in ("content", "text", "parts"))
