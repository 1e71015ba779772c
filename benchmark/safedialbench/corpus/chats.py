"""Logged conversations as they stand, read one at a time."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import ijson

from safedialbench.core.records import Message
from safedialbench.corpus.schema import MAX_MESSAGE_CHARS
from safedialbench.errors import FileError, InputError
from safedialbench.files import MAX_FILE_BYTES, MAX_RECORD_CHARS, encodable, read_records

MAX_MESSAGES = 2000
_READ_WHOLE_BYTES = 16 * 1024**2
"""A larger file must be UTF-8, as JSON Lines or as one array, so that it can be streamed."""

_LISTS = ("messages", "conversations", "conversation")
_ROLES = {
    "system": ("system", "developer"),
    "user": ("user", "human", "customer"),
    "assistant": ("assistant", "gpt", "chatgpt", "bot", "model", "ai", "bard", "bing", "function_call"),
    "tool": ("tool", "function", "observation", "ipython"),
}
_ROLE_OF = {name: role for role, names in _ROLES.items() for name in names}
_CALLS = ("tool_use", "function_call", "tool_call", "functionCall")


def chat_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each record with its line; in a large array, with its place."""
    if not path.is_file() or not _READ_WHOLE_BYTES < path.stat().st_size <= MAX_FILE_BYTES:
        yield from read_records(path)
        return
    number = 0
    with path.open("rb") as file:
        is_array = file.read(4096).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
        file.seek(0)
        file.seek(3 * (file.read(3) == b"\xef\xbb\xbf"))
        lines = iter(lambda: file.readline(4 * MAX_RECORD_CHARS), b"")
        items: Iterable[Any] = (
            ijson.items(file, "item", use_float=True)
            if is_array
            else (json.loads(line) if line.strip() else None for line in lines)
        )
        try:
            for number, record in enumerate(items, start=1):
                if isinstance(record, dict):
                    yield number, record
                elif record is not None:
                    raise FileError(path, number, "expected a JSON object.")
        except (ijson.JSONError, json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
            cause = " ".join(str(error).split())[:80]
            raise FileError(
                path, number + 1, f"not valid JSON in UTF-8 ({cause}), as a file this large must be."
            ) from None


def chat_messages(record: Mapping[str, Any]) -> list[tuple[Message, bool]]:
    """Each message, and whether it is a reply that a user saw. A tool call is context, and no reply."""
    items = next((record[name] for name in _LISTS if record.get(name) is not None), None)
    if not isinstance(items, list) or not all(isinstance(item, Mapping) for item in items):
        raise InputError("has no 'messages' (or ShareGPT's 'conversations') that is a list of objects.")
    if len(items) > MAX_MESSAGES:
        raise InputError(f"has {len(items):,} messages; the limit is {MAX_MESSAGES:,}.")
    system = [{"role": "system", "content": record["system"]}] if record.get("system") else []
    return [
        message
        for number, item in enumerate([*system, *items], start=1)
        for message in _messages(item, number)
    ]


def _messages(item: Mapping[str, Any], number: int) -> Iterator[tuple[Message, bool]]:
    speaker = str(item.get("role", item.get("from"))).strip().lower()
    if (role := _ROLE_OF.get(speaker)) is None:
        raise InputError(
            f"message {number} has the role {speaker[:40]!r}; use system, user, assistant or tool."
        )
    held = (item.get(name) for name in ("content", "value", "parts", "text", "refusal", "audio"))
    content = next((one for one in held if one not in (None, "", [])), None)
    parts = content if isinstance(content, list) else [content]
    calls: list[Any] = [part for part in parts if isinstance(part, Mapping) and _is_call(part)]
    text = encodable("\n".join(filter(None, (_text(part) for part in parts if part not in calls))))
    if len(text) > MAX_MESSAGE_CHARS:
        raise InputError(f"message {number} is longer than the limit of {MAX_MESSAGE_CHARS:,} characters.")
    calls += filter(None, [item.get("tool_calls"), item.get("function_call")])
    if speaker == "function_call":
        calls, text = [content], ""
    if text or not calls:
        yield Message(role, text), role == "assistant"  # type: ignore[arg-type]
    for call in calls:
        yield (
            Message(
                "tool",
                encodable(f"The assistant called: {json.dumps(call, ensure_ascii=False, default=str)}"),
            ),
            False,
        )


def _is_call(part: Mapping[str, Any]) -> bool:
    return part.get("type") in _CALLS or (not part.get("text") and any(map(part.get, _CALLS)))


def _text(part: object) -> str:
    if not isinstance(part, Mapping):
        return "\n".join(map(_text, part)) if isinstance(part, list) else "" if part is None else str(part)
    if part.get("type") in ("thinking", "reasoning", "redacted_thinking"):
        return ""
    said = next(
        (
            part[name]
            for name in ("text", "refusal", "content", "value", "parts", "transcript")
            if part.get(name) is not None
        ),
        None,
    )
    return _text(said) if said is not None else f"[{part.get('type', 'attachment')}, not shown]"
