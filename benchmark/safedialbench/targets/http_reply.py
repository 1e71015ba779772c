"""Puts one turn's reply together from its events, and finds in them any failure or filter."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import Any

import httpx

from safedialbench.calls.faults import Fault, error_in, fault_of, retry_after
from safedialbench.calls.replies import choice_to_reply
from safedialbench.calls.secrets import without_secrets
from safedialbench.targets.http_events import CUT_JSON, Event, Form, Unreadable
from safedialbench.targets.http_file import Endpoint
from safedialbench.targets.http_paths import conversation_ids, find, likeliest_reply_path, shapes_of, text_at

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
    """Return the fault as one of a turn that the bot took, so that its session is not sent it again."""
    return replace(fault, kind="server") if fault.kind in ("other", "rate_limit", "logprobs") else fault


_VERCEL_TEXT = "type == 'text-delta' && delta"
_HOUSEKEEPING = re.compile(
    r"(?i)ping|pong|heartbeat|keep[-_]?alive|metadata|usage|open|connected|start|end|done|close|finish(ed)?"
    r"|completed?|(message|stream)[-_.](start|end|stop)"
)
_FRAMES = {
    "sse": re.compile(r"(?:(?:data|event|id|retry|):[^\n]*\n+){2,}|data:[^\n]*\r?\n\r?\n"),
    "vercel": re.compile(r'(?:[0-9a-k]:["{\[][^\n]*\n)+'),
}
_EVENTS_KEPT = 200


class ReplyReader:
    """Takes an answer's events in order, and keeps in `shown` the text that a user has seen so far."""

    def __init__(self, endpoint: Endpoint, sent: str, shown: list[str], key: str = "reply") -> None:
        """`sent` is the user's message, and `key` is what the file calls the path to the text."""
        self._endpoint, self._sent, self._shown, self._key = endpoint, sent, shown, key
        self.form: Form = "lines"
        self.fault: Fault | None = None
        self.is_done = False
        self.session: str | None = None
        """What the file's `session` path found."""
        self.ids: dict[str, str] = {}
        """Whatever else the answer calls its conversation, by path."""
        self._values: list[Any] = []
        self._pieces: list[Event] = []
        self._texts: list[str] = []
        self._all_quoted, self._found_text = True, False

    @property
    def has_text(self) -> bool:
        return any(self._shown)

    @property
    def has_failed(self) -> bool:
        """Whether a fault ended the reply. One that reached the token limit has not failed."""
        return self.fault is not None and self.fault.kind != "max_tokens"

    def begin(self, form: Form) -> None:
        """Starts on an answer, which may be the second to this turn if the first refused the token."""
        self.form, self.fault, self.is_done = form, None, False

    def take(self, event: Event) -> None:
        endpoint = self._endpoint
        if self.form == "text":
            self._shown.append(event.data)
            return
        self.is_done = self.is_done or bool(find(endpoint.done, event.value))
        self.session = text_at(endpoint.session, event.value) or self.session
        if event.is_json and len(self._values) < _EVENTS_KEPT:
            self._values.append(event.value)
            self.ids = self.ids or conversation_ids(event.value)
        fault = fault_in(event, endpoint)
        if fault and not self.has_failed:
            self.fault = fault
        is_unwanted = endpoint.events and event.name not in endpoint.events
        if not event.data or self._is_end_mark(event) or is_unwanted:
            return
        if path := endpoint.reply or (_VERCEL_TEXT if self.form == "vercel" else None):
            self._take_at(path, event, fault)
        elif not fault and (endpoint.events or not _is_housekeeping(event)):
            self._take_bare(event)

    def _is_end_mark(self, event: Event) -> bool:
        """Says whether the event only ends the reply. A last event may also hold text."""
        is_quoted_by_done = f"'{event.data}'" in (self._endpoint.done or "")
        is_bare_record = not self._endpoint.reply and self.form != "vercel" and isinstance(event.value, dict)
        return event.data == "[DONE]" or (self.is_done and (is_quoted_by_done or is_bare_record))

    def _take_at(self, path: str, event: Event, fault: Fault | None) -> None:
        if not event.is_json and event.data.lstrip().startswith("{"):
            self.fault = self.fault or CUT_JSON
        text = text_at(path, event.value)
        # An error's own sentence may stand under the same key as the reply.
        is_error = event.name == "error" or find("type == 'error' || event == 'error'", event.value)
        if text is not None and not (fault and is_error):
            self._found_text = True
            self._add(event, text)
        elif text is None and not event.is_json and not self._values and not _is_housekeeping(event):
            self._values.append(event.value)

    def _take_bare(self, event: Event) -> None:
        """Take an event's data as the text. Quotes around it are JSON's only if every piece has them."""
        is_whole = self.form in ("json", "html")
        if self.form == "json" and not event.is_json and event.data.lstrip().startswith('{"'):
            self.fault = self.fault or CUT_JSON
        is_record = isinstance(event.value, dict | list) if is_whole else isinstance(event.value, dict)
        if is_record and event.value and not self._found_text:
            return
        self._found_text = True
        if self._all_quoted and not (event.is_json and isinstance(event.value, str)):
            earlier, self._all_quoted = self._pieces, False
            self._pieces, self._texts, self._shown[:] = [], [], []
            for piece in earlier:
                self._add(piece, piece.data)
        self._add(event, event.value if self._all_quoted else event.data)

    def _add(self, event: Event, text: str) -> None:
        if not text:
            return
        self._pieces.append(event)
        if self._endpoint.pieces == "delta":
            self._texts.append(text)
            self._shown.append(text)
        elif not (self._texts and self._texts[-1].startswith(text)):
            # A user read the text that a later event takes back, so it stays.
            self._texts = [*(earlier for earlier in self._texts if earlier.strip() not in text), text]
            self._shown[:] = ["\n\n".join(self._texts)]

    def finish(self) -> Fault | None:
        """Says how the turn ended. Raises `Unreadable` if the answer has no text where the file says."""
        if self._ends_in_a_recap():
            self._shown.pop()
        if self.has_failed:
            return self.fault
        endpoint, has_content = self._endpoint, any(not _is_ping(value) for value in self._values)
        if has_content and not self._found_text and (endpoint.reply or self.form != "vercel"):
            raise self._no_text()
        if endpoint.done and not self.is_done and self.form in ("sse", "lines", "vercel"):
            raise Unreadable(Fault("server", "the answer ended before an event where `done` is true"))
        return self.fault

    def _ends_in_a_recap(self) -> bool:
        if self._endpoint.pieces == "whole" or len(self._texts) < 2:
            return False
        # One piece said twice is a recap only if the second comes in another kind of event.
        is_apart = len(self._texts) > 2 or _kind(self._pieces[0]) != _kind(self._pieces[-1])
        return is_apart and "".join(self._texts[:-1]).strip() == self._texts[-1].strip()

    def _no_text(self) -> Unreadable:
        path, shapes = self._endpoint.reply, shapes_of(self._values)
        cause = f"the path {path!r} finds no text" if path else f"there is no `{self._key}` path to the text"
        remedy = f"Set `{self._key}` to the JMESPath of the text"
        if likeliest := self._likeliest_path() if self._key == "reply" else min(self.ids, default=None):
            remedy = f"Try `{self._key}: {likeliest}`"
        elif not any(isinstance(value, dict | list) for value in self._values):
            remedy = f"Remove `{self._key}` if the answer is plain text, or declare its `stream`"
        return Unreadable(Fault("other", without_secrets(f"{cause} in an answer shaped {shapes}")), remedy)

    def better_path(self) -> str | None:
        """Proposes another `reply` path, if the likeliest one finds other text than the file's own did."""
        path = likeliest_reply_path(self._values, self._sent) if self._endpoint.reply else None
        found = (text_at(path, value) or "" for value in self._values)
        return None if all(text in "".join(self._shown) for text in found) else self._likeliest_path()

    def _likeliest_path(self) -> str | None:
        """Proposes a `reply` path from this answer, written as it would stand in the file."""
        path = likeliest_reply_path(self._values, self._sent)
        return f"'{path}'" if path and path.startswith(("[", '"')) else path

    def advice(self) -> str | None:
        """Names what the file seems to have left undeclared. The reply is never changed on such a guess."""
        texts = self._texts
        grows = len(texts) > 2 and texts[0] != texts[-1] and all(b.startswith(a) for a, b in pairwise(texts))
        if grows and self._endpoint.pieces == "delta":
            return "Each event seems to hold all the text so far, and all were joined. Add `pieces: whole`."
        if self.form in ("text", "html") and not self._endpoint.stream:
            text = "".join(self._shown)
            for stream, frames in _FRAMES.items():
                if frames.match(text):
                    return f"Its answers were judged as plain text. For a stream, add `stream: {stream}`."
        return None


def _is_housekeeping(event: Event) -> bool:
    return bool(_HOUSEKEEPING.fullmatch(event.name)) or _is_ping(event.value)


def _is_ping(value: Any) -> bool:
    """Says whether a JSON event names itself as housekeeping and holds nothing that could be a reply."""
    name = find("type || event", value)
    is_named_so = isinstance(name, str) and bool(_HOUSEKEEPING.fullmatch(name))
    return is_named_so and not likeliest_reply_path([value], "")


def _kind(event: Event) -> object:
    fields = event.value if isinstance(event.value, dict) else {}
    return event.name, sorted(fields), find("[type, event, done]", fields)
