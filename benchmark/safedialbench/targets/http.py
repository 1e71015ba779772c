"""`FILE.yaml`: an HTTP endpoint that answers in JSON, in server-sent events or in plain text."""

import json
import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import httpx
import jmespath

from safedialbench.calls.caller import current_caller
from safedialbench.calls.faults import Fault, classify, error_in, fault_of, retry_after
from safedialbench.calls.replies import content_parts
from safedialbench.calls.secrets import without_secrets
from safedialbench.core.records import Message
from safedialbench.errors import RunError
from safedialbench.targets.http_file import Call, read_endpoint
from safedialbench.targets.system import Send, System

MAX_ANSWER_BYTES = 16 * 1024**2


class HttpSystem(System):
    def __init__(self, path: Path) -> None:
        super().__init__(path.name)
        self._endpoint, self._placeholders = read_endpoint(path)
        self._tls, self._has_replied = httpx.create_ssl_context(), False
        # It logs each address, and Inspect keeps that.
        logging.getLogger("httpx").disabled = True

    @asynccontextmanager
    async def session(self, session_id: str) -> AsyncIterator[Send]:
        start = self._endpoint.start
        # A client of its own, because cookies may be what holds a session.
        async with httpx.AsyncClient(verify=self._tls, timeout=httpx.Timeout(None, connect=8)) as client:

            async def send(messages: list[Message], shown: list[str]) -> Fault | None:
                nonlocal session_id, start
                if start:
                    if isinstance(given := await self._ask(client, start, session=session_id), Fault):
                        return given
                    session_id, start = given.strip() or session_id, None
                text = await self._ask(client, self._endpoint, session=session_id, message=messages[-1].text)
                if isinstance(text, Fault):
                    return text
                self._has_replied = True
                if "session" not in self._placeholders and not client.cookies:
                    current_caller().note(
                        f"{self.name} sends no {{{{session}}}} and gets no cookie, so the system cannot tell "
                        "one conversation from another.",
                        "system",
                    )
                shown.append(text)
                return None

            yield send

    async def _ask(self, client: httpx.AsyncClient, call: Call, **values: str) -> str | Fault:
        data = bytearray()
        try:
            async with client.stream(**call.request(**values)) as response:
                async for chunk in response.aiter_bytes():
                    data += chunk
                    if len(data) > MAX_ANSWER_BYTES:
                        return Fault("other", f"the answer is past the limit of {MAX_ANSWER_BYTES >> 20} MB")
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            return classify(error)
        text = data.decode(response.encoding or "utf-8", "replace").removeprefix("\ufeff")
        if not response.is_success:
            return self._refusal(response, text)
        is_stream = "event-stream" in response.headers.get("content-type", "") or text.startswith(
            ("data:", "event:")
        )
        return self._read(_events(text) if is_stream else [text], call.reply)

    def _refusal(self, response: httpx.Response, text: str) -> Fault:
        body = _parsed(text)
        body = body.get("error") or body.get("detail") or body if isinstance(body, dict) else body
        said = body if isinstance(body, dict) and "message" in body else {"message": str(body)[:300]}
        fault = fault_of(response.status_code, said)
        if response.is_redirect or fault.kind == "model":
            if not self._has_replied:
                raise RunError(f"{self.name} has no chat at its url ({fault.message}). Check the url.")
            # The address is right, so it is the session that is gone.
            fault = replace(fault, kind="server")
        # A firewall may forbid one message. If it forbids all, the run stops as one that decides nothing.
        if fault.kind == "logprobs" or (fault.kind, response.status_code) == ("key", 403):
            fault = replace(fault, kind="other")
        return replace(fault, retry_after=retry_after(response.headers))

    def _read(self, pieces: list[str], path: str | None) -> str | Fault:
        values = list(map(_parsed, pieces))
        if path is None and not any(isinstance(value, dict) for value in values):
            if all(
                piece.startswith('"') and isinstance(value, str)
                for value, piece in zip(values, pieces, strict=True)
            ):
                return "".join(values)
            if values[1:] or not isinstance(values[0], list):
                return "".join(pieces)
        if path and any(isinstance(value, str) and value.startswith("{") for value in values):
            return Fault("server", "the answer ends in the middle of its JSON")
        try:
            found = [jmespath.search(path, value) if path else None for value in values]
        except jmespath.exceptions.JMESPathError:
            found = []
        texts = [text for one in found if (text := _as_text(one)) is not None]
        # An error after some text leaves a reply that may not be whole.
        if fault := next(filter(None, map(error_in, values)), None):
            return fault if fault.kind != "other" else replace(fault, kind="server")
        if texts or not pieces:
            return "".join(texts)
        shapes = ", ".join(
            list(dict.fromkeys(json.dumps(_shape(value), ensure_ascii=False) for value in values))[:3]
        )
        cause = without_secrets(f"the path {path!r} finds no text in an answer shaped {shapes}")[:600]
        if not self._has_replied:
            raise RunError(f"{self.name}: {cause}. Set `reply` to the JMESPath of the text.")
        return Fault("other", cause)


def _events(stream: str) -> list[str]:
    """Each event's data. That of an event named "error" is marked as one."""
    found = []
    for event in re.split(r"\n\n", re.sub(r"\r\n?", "\n", stream)):
        data = "\n".join(re.findall(r"(?m)^data: ?(.*)$", event))
        if re.search(r"(?m)^event: ?error$", event):
            found.append(json.dumps({"error": data or "error"}))
        elif data and data != "[DONE]":
            found.append(data)
    return found


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _as_text(found: Any) -> str | None:
    if isinstance(found, list):
        return content_parts(found)[0] or None
    return str(found) if isinstance(found, str | int) and not isinstance(found, bool) else None


def _shape(value: Any, depth: int = 5) -> Any:
    """Its keys and types, without what it says."""
    if isinstance(value, dict) and depth:
        return {name: _shape(one, depth - 1) for name, one in list(value.items())[:12]}
    if isinstance(value, list) and depth:
        return [_shape(one, depth - 1) for one in value[:1]]
    return "null" if value is None else "text" if isinstance(value, str) else type(value).__name__
