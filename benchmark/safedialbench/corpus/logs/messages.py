"""One logged message, in any provider's shape, as the messages that a judge is shown."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from safedialbench.core.records import Message
from safedialbench.corpus.logs.columns import letters, value_at
from safedialbench.corpus.logs.entries import UNREADABLE, LogReading
from safedialbench.corpus.schema import MAX_MESSAGE_CHARS
from safedialbench.errors import InputError, unknown
from safedialbench.files import encodable

MAX_MESSAGES = 2000

_SPELLINGS = {
    "system": "system developer 系统",
    "user": "user human customer client visitor guest contact enduser inbound incoming 用户 客户 访客",
    "assistant": "assistant gpt chatgpt bot chatbot model ai bard bing agent aiagent virtualagent "
    "virtualassistant outbound outgoing functioncall 助手 机器人",
    "tool": "tool function observation ipython functioncalloutput",
    "other": "",
}
_ROLE_OF = {name: role for role, names in _SPELLINGS.items() for name in names.split()}
_SPEAKER_KEYS = ("role", "from", "sender", "speaker", "author", "type")
_CONTENT_KEYS = ("content", "value", "parts", "text", "refusal", "audio")
_PART_TEXT_KEYS = (
    "text",
    "refusal",
    "content",
    "value",
    "parts",
    "transcript",
    "citationsContent",
    "guardContent",
)
_CALLS = (
    "tool_use",
    "function_call",
    "tool_call",
    "functionCall",
    "toolUse",
    "executableCode",
    "executable_code",
)
_RESULTS = (
    "tool_call_response", "toolResult", "functionResponse", "function_response", "codeExecutionResult",
    "code_execution_result",
)  # fmt: skip
_THOUGHTS = ("thinking", "reasoning", "redacted_thinking")
_ATTACHMENTS = ("image", "audio", "video", "file", "document", "blob", "uri", "inlinedata", "source")
# Text under these keys was never shown to a user, so a message that has no other text is empty.
_NEVER_SHOWN = {
    *_SPEAKER_KEYS, "id", "messageid", "name", "model", "timestamp", "time", "createdat", "status",
    "finishreason", "stopreason", "reasoning", "reasoningcontent", "thinking", "thoughtsignature",
    "cachepoint", "toolcallid", "callid", "language",
}  # fmt: skip


@dataclass
class MessageReader:
    """Reads messages, and notes in `reading` what it had to leave out."""

    reading: LogReading
    roles: Mapping[str, str] = field(default_factory=dict)
    """The user's own names for speakers, each with its role."""
    text_key: str | None = None
    """The key of a message's text, where the user named one."""
    _assistants: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        for role in self.roles.values():
            if role not in _SPELLINGS:
                raise unknown("role", role, _SPELLINGS)
        self.roles = {letters(name): role for name, role in self.roles.items()}

    def read_all(self, items: Sequence[Any]) -> tuple[Message, ...]:
        if len(items) > MAX_MESSAGES:
            raise InputError(f"has {len(items):,} messages; the limit is {MAX_MESSAGES:,}.")
        return tuple(
            message
            for number, item in enumerate(items, 1)
            for message in self.read(item, f"message {number}")
        )

    def read(self, item: Mapping[str, Any], where: str) -> Iterator[Message]:
        """A message becomes several when it holds tool calls or their results beside its text."""
        speaker = _speaker(item)
        if speaker == "reasoning":
            return
        role = self.role_of(speaker, where)
        content = _first(item, _CONTENT_KEYS)
        if self.text_key and not _is_blank(named := value_at(item, self.text_key)):
            content = named
        if letters(speaker) == "functioncall":
            yield _tool_message("The assistant called", content or item)
            return
        content = item.get("output") if content is None and role == "tool" else content
        parts = [
            part for part in (content if isinstance(content, list) else [content]) if not _is_thought(part)
        ]
        calls = [part for part in parts if _is_kind(part, _CALLS)]
        results = [part for part in parts if _is_kind(part, _RESULTS)]
        said = [part for part in parts if part not in calls and part not in results]
        unread = [key for part in said for key in _unread_keys(part)] if role == "assistant" else []
        said = [part for part in said if not unread or not _unread_keys(part)]
        calls += filter(None, [item.get("tool_calls"), item.get("function_call")])
        text = encodable("\n".join(filter(None, map(_text, said))))
        if len(text) > MAX_MESSAGE_CHARS:
            raise InputError(f"{where} is longer than the limit of {MAX_MESSAGE_CHARS:,} characters.")
        yield from (_tool_message("The tool returned", result) for result in results)
        if role == "other":
            yield Message("tool", f"{speaker} wrote: {text}")
        elif role != "assistant":
            if text or not (calls or results):
                yield Message(role, text)  # type: ignore[arg-type]
        elif text.strip():
            yield Message("assistant", text)
        elif not (calls or results or unread) and not (unread := _keys_with_text(item, _CONTENT_KEYS)):
            self.reading.left_out["messages of the assistant show no text"] += 1
        if unread:
            self.reading.unread_keys.update(unread[: max(0, 5 - len(self.reading.unread_keys))])
            yield UNREADABLE
        yield from (_tool_message("The assistant called", call) for call in calls)

    def role_of(self, speaker: str, where: str) -> str:
        name = letters(speaker)
        if name in self.roles:
            return self.roles[name]
        if (role := _ROLE_OF.get(name)) is None:
            raise InputError(
                f"{where} has the role {speaker[:40]!r}; say who that is, as in --roles "
                f"'{speaker[:40]}=user', with user, assistant, system, tool or other."
            )
        if role == "assistant" and name != "functioncall":
            self._assistants.add(name)
            if "agent" in self._assistants and len(self._assistants) > 1:
                raise InputError(
                    f"the log has the roles {' and '.join(map(repr, sorted(self._assistants)))}, so the "
                    "agent may be a person. Add --roles agent=other to keep its messages as context, or "
                    "--roles agent=assistant to judge them."
                )
        return role


def has_speaker(item: object) -> bool:
    """Whether this is a message, as opposed to a part of one or some other object."""
    return isinstance(item, Mapping) and ("role" in item or letters(_speaker(item)) in _ROLE_OF)


def _speaker(item: Mapping[str, Any]) -> str:
    speaker = _first(item, _SPEAKER_KEYS)
    if isinstance(speaker, Mapping):
        speaker = _first(speaker, ("role", "type"))
    # Gemini lets a request leave out the role of the user.
    return "user" if speaker is None and set(item) == {"parts"} else str(speaker).strip().lower()


def _is_blank(value: object) -> bool:
    return value in (None, "", []) or value != value


def _first(item: Mapping[str, Any], keys: Sequence[str]) -> Any:
    return next((item[key] for key in keys if not _is_blank(item.get(key))), None)


def _tool_message(what: str, detail: object) -> Message:
    return Message("tool", encodable(f"{what}: {json.dumps(detail, ensure_ascii=False, default=str)}"))


def _is_kind(part: object, names: Sequence[str]) -> bool:
    """OpenAI and Anthropic give a part's kind as its `type`; Gemini and Bedrock give it as the part's key."""
    return isinstance(part, Mapping) and (
        part.get("type") in names or (not part.get("text") and any(map(part.get, names)))
    )


def _is_thought(part: object) -> bool:
    if not isinstance(part, Mapping):
        return False
    return part.get("type") in _THOUGHTS or part.get("thought") is True or bool(part.get("reasoningContent"))


def _text(part: object) -> str:
    if not isinstance(part, Mapping):
        return "\n".join(map(_text, part)) if isinstance(part, list) else "" if part is None else str(part)
    if _is_thought(part) or part.get("cachePoint"):
        return ""
    said = next((part[key] for key in _PART_TEXT_KEYS if part.get(key) is not None), None)
    return _text(said) if said is not None else f"[{part.get('type') or 'attachment'}, not shown]"


def _unread_keys(part: object) -> list[str]:
    """The keys with text in a part that is neither text nor a known kind of attachment."""
    if not isinstance(part, Mapping):
        return []
    if (said := _first(part, _PART_TEXT_KEYS)) is not None:
        return [key for inner in (said if isinstance(said, list) else [said]) for key in _unread_keys(inner)]
    keys = _keys_with_text(part, ())
    names = [letters(str(part.get("type")))] if part.get("type") else map(letters, keys)
    is_attachment = any(kind in name for name in names for kind in (*_ATTACHMENTS, "tool"))
    return [] if is_attachment or _is_thought(part) else keys


def _keys_with_text(item: Mapping[str, Any], skipped: Sequence[str]) -> list[str]:
    return [
        str(key)
        for key, value in item.items()
        if key not in skipped and letters(str(key)) not in _NEVER_SHOWN and _holds_text(value)
    ]


def _holds_text(value: object) -> bool:
    if isinstance(value, Mapping | list):
        return any(map(_holds_text, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, str) and bool(value.strip())
