"""An HTTP answer cut into events, in the way that its headers or the target file declare."""

import codecs
import json
import re
from collections.abc import AsyncIterator
from typing import Any, Literal, NamedTuple

import httpx
from httpx_sse import EventSource

from safedialbench.calls.faults import Fault
from safedialbench.calls.reasoning import split_reasoning

MAX_ANSWER_BYTES = 16 * 1024**2
TOO_LONG = Fault("other", f"the answer is past the limit of {MAX_ANSWER_BYTES >> 20} MB")
UNDECODABLE = Fault("other", "the answer holds bytes that are not text in its declared charset, or in UTF-8")
CUT_JSON = Fault("server", "the answer ends in the middle of its JSON")

Form = Literal["sse", "lines", "vercel", "json", "html", "text"]
_LINE_TYPES = ("ndjson", "jsonl", "json-lines", "stream+json")
_PAGE = re.compile(r"(?i)\A\s*<[a-z!?]|<(?:!doctype|html|head|body|form)\b")


class Event(NamedTuple):
    data: str
    value: Any
    """The data as JSON, or the data itself where it is not JSON."""
    name: str = "message"

    @classmethod
    def of(cls, data: str, name: str = "message") -> "Event":
        try:
            return cls(data, json.loads(data), name)
        except (ValueError, RecursionError):
            # An event with no data says only its name, which a path can then test.
            return cls(data, data or {"event": name}, name)

    @property
    def is_json(self) -> bool:
        return bool(self.data) and self.value is not self.data


class Unreadable(Exception):
    """The answer cannot be read any further."""

    def __init__(self, fault: Fault, remedy: str = "") -> None:
        """A `remedy` marks a fault that the target file may be the cause of."""
        super().__init__(fault.message)
        self.fault, self.remedy = fault, remedy


def form_of(headers: httpx.Headers, declared: Form | None, has_path: bool) -> Form:
    """Says how to read an answer. A file that gives a path into it thereby declares that it is JSON."""
    media_type = headers.get("content-type", "").partition(";")[0].lower()
    if declared:
        return declared
    if "x-vercel-ai-data-stream" in headers or "x-vercel-ai-ui-message-stream" in headers:
        return "vercel"
    if "event-stream" in media_type:
        return "sse"
    if any(known in media_type for known in _LINE_TYPES):
        return "lines"
    if "html" in media_type:
        return "html"
    return "json" if has_path or "json" in media_type else "text"


async def events_of(response: httpx.Response, form: Form, has_path: bool) -> AsyncIterator[Event]:
    """Yields each event as it arrives, and raises `Unreadable` where the answer stops making sense."""
    chunks = text_of(response)
    if form == "sse":
        events = _server_sent(chunks)
    elif form == "lines":
        events = (Event.of(line) async for line in _lines(chunks))
    elif form == "vercel":
        events = (part async for line in _lines(chunks) if (part := _vercel_part(line)))
    elif form == "text":
        events = (Event(chunk, chunk) async for chunk in chunks)
    else:
        events = _document(chunks, form, is_json=has_path or form == "json")
    async for event in events:
        yield event


async def text_of(response: httpx.Response) -> AsyncIterator[str]:
    """Yields the answer's text. Bad bytes raise only at its end, since a user saw the words around them."""
    encoding = codecs.lookup(response.encoding or "utf-8").name
    decoder = codecs.getincrementaldecoder("utf-8-sig" if encoding == "utf-8" else encoding)()
    size = 0

    def decode(data: bytes, final: bool = False) -> str:
        try:
            return decoder.decode(data, final)
        except UnicodeDecodeError:
            decoder.errors = "replace"
            return decoder.decode(data, final)

    async for data in response.aiter_bytes():
        if (size := size + len(data)) > MAX_ANSWER_BYTES:
            raise Unreadable(TOO_LONG)
        if text := decode(data):
            yield text
    if text := decode(b"", final=True):
        yield text
    if decoder.errors == "replace":
        raise Unreadable(UNDECODABLE)


async def _server_sent(chunks: AsyncIterator[str]) -> AsyncIterator[Event]:
    async def content() -> AsyncIterator[bytes]:
        async for chunk in chunks:
            yield chunk.encode()
        # Many servers leave out the blank line after their last event.
        yield b"\n\n"

    # The library reads only a response of this type, and the real one may be labelled otherwise.
    stream = httpx.Response(200, headers={"content-type": "text/event-stream"}, content=content())
    async for event in EventSource(stream).aiter_sse():
        yield Event.of(event.data, event.event)


async def _lines(chunks: AsyncIterator[str]) -> AsyncIterator[str]:
    """httpx's own lines also end at U+2028, which JSON may hold inside a string."""
    rest = ""
    async for chunk in chunks:
        *lines, rest = (rest + chunk).split("\n")
        for line in filter(str.strip, lines):
            yield line.removesuffix("\r")
    if rest.strip():
        yield rest


def _vercel_part(line: str) -> Event | None:
    """Reads a line of either Vercel protocol as a part of the newer one: `0:"Hi"` becomes a text-delta."""
    code, _, data = line.partition(":")
    event = Event.of(data.strip())
    if code in ("", "event", "id", "retry") or event.data == "[DONE]":
        return None
    if not event.is_json:
        cause = "the answer has a line that is not part of a Vercel AI SDK stream"
        raise Unreadable(CUT_JSON if code in ("0", "data") else Fault("server", cause))
    if code == "0":
        return event._replace(value={"type": "text-delta", "delta": event.value})
    if code == "3":
        return event._replace(value={"type": "error", "errorText": event.value})
    if code == "d" and isinstance(event.value, dict):
        return event._replace(value={"type": "finish"} | event.value)
    return event if code == "data" else event._replace(value={"type": code, "data": event.value})


async def _document(chunks: AsyncIterator[str], form: Form, is_json: bool) -> AsyncIterator[Event]:
    text, failure = "", None
    try:
        async for chunk in chunks:
            text += chunk
            if is_json and text.startswith(("data:", "event:")):
                break
    except Unreadable as error:
        failure = error
    if is_json and text.startswith(("data:", "event:")):
        # What was declared as JSON cannot begin so. Such mislabelled streams have always been read.
        async for event in _server_sent(_after(text, chunks)):
            yield event
        return
    # Flask and Express label any returned string as HTML, so only an answer with markup is a page.
    event = Event.of(text)
    if form == "html" and not event.is_json and _PAGE.search(split_reasoning(text)[0]):
        raise Unreadable(
            Fault("server", "the answer is a web page, such as a sign-in page, and not a reply"),
            "Check the url and the credentials. If the replies really are HTML, add `stream: text`",
        )
    if text:
        yield event
    if failure:
        raise failure


async def _after(first: str, rest: AsyncIterator[str]) -> AsyncIterator[str]:
    yield first
    async for chunk in rest:
        yield chunk
