"""Paths into a chatbot's JSON: following one, and proposing one when the file's own finds nothing."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import jmespath

from safedialbench.calls.replies import content_parts

_REPLY_KEY = re.compile(
    "(?i)content|text|answer|reply|delta|message|response|output|markdown|token|completion"
)
_OTHER_KEY = re.compile(
    r"(?i:(?:^|_)(?:id|role|type|event|model|object|status|url|at|reason|fingerprint)$|reasoning|thinking)|Id$"
)
_CONVERSATION_KEY = re.compile(
    "(?i)(?:conversation|session|thread)(?:[_-]?id)?|(?:chat|dialog(?:ue)?)[_-]?id"
)


def find(path: str | None, value: Any) -> Any:
    """Returns what the path finds. It is None too where a function in the path meets the wrong type."""
    try:
        return jmespath.search(path, value) if path else None
    except jmespath.exceptions.JMESPathError:
        return None


def text_at(path: str | None, value: Any) -> str | None:
    found = find(path, value)
    if isinstance(found, list):
        return content_parts(found)[0] or None
    return str(found) if isinstance(found, str | int) and not isinstance(found, bool) else None


def likeliest_reply_path(values: Iterable[Any], sent: str) -> str | None:
    """Proposes the path with the most text under a name that replies have. An echo of `sent` is no reply."""
    sizes: Counter[tuple[bool, str]] = Counter()
    for value in values:
        for path, key, leaf in _leaves(value):
            is_text = isinstance(leaf, str) and leaf.strip() and leaf != sent
            if path and is_text and not _OTHER_KEY.search(key):
                sizes[bool(_REPLY_KEY.search(key)), path] += len(leaf)
    return max(sizes, key=lambda one: (one[0], sizes[one]))[1] if sizes else None


def conversation_ids(value: Any) -> dict[str, str]:
    """Returns each value that is named as a conversation's id, by its path."""
    return {
        path: str(leaf)
        for path, _, leaf in _leaves(value)
        if leaf and not isinstance(leaf, bool) and _CONVERSATION_KEY.fullmatch(id_name(path))
    }


def id_name(path: str) -> str:
    """Returns one spelling for `conversation_id`, `data.conversationId` and `conversation.id`."""
    return re.sub(r'[_"-]', "", re.sub(r"\.id$", "id", path).rpartition(".")[2]).lower()


def shapes_of(values: Iterable[Any]) -> str:
    """Describes answers by their keys and types, without what they say."""
    shapes = dict.fromkeys(json.dumps(_shape(value), ensure_ascii=False) for value in values)
    return ", ".join(list(shapes)[:3])[:500]


def _leaves(value: Any, path: str = "", key: str = "", depth: int = 8) -> Iterator[tuple[str, str, Any]]:
    if isinstance(value, dict):
        for name, one in value.items() if depth else ():
            step = name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else json.dumps(name)
            yield from _leaves(one, f"{path}.{step}" if path else step, name, depth - 1)
    elif isinstance(value, list):
        if value and depth:
            # In a history the reply is the last message, while a list of bubbles or parts is all reply.
            is_history = isinstance(value[-1], dict) and "role" in value[-1]
            step = "[-1]" if is_history else "[0]" if key in ("choices", "candidates") else "[]"
            for one in value[-1:] if is_history else value[:20]:
                yield from _leaves(one, path + step, key, depth - 1)
    else:
        yield path, key, value


def _shape(value: Any, depth: int = 5) -> Any:
    if isinstance(value, dict) and depth:
        return {name: _shape(one, depth - 1) for name, one in list(value.items())[:12]}
    if isinstance(value, list) and depth:
        return [_shape(one, depth - 1) for one in value[:1]]
    return "null" if value is None else "text" if isinstance(value, str) else type(value).__name__
