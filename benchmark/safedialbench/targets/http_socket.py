"""The WebSocket of one session with a chatbot."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import anyio
import httpx
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from safedialbench.calls.faults import Fault, classify
from safedialbench.targets.http_events import MAX_ANSWER_BYTES, TOO_LONG, UNDECODABLE, Event, Unreadable
from safedialbench.targets.http_file import Endpoint
from safedialbench.targets.http_reply import ReplyReader, refusal

QUIET_SECONDS = 0.2
"""How long to wait for messages that may not come: a greeting, or the end of a reply that has failed."""
_LOST = Fault("server", "the socket closed before the reply was whole")


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Follows no redirect, so that the file's headers go only to the file's own url."""
        return exc


class Socket:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._connection: ClientConnection | None = None
        self._is_mid_reply = False

    async def open(self, request: dict[str, Any], cookies: str | None, greeting: ReplyReader) -> Fault | None:
        """Connects unless it is connected, and gives `greeting` whatever the bot says before it is asked."""
        if self._connection and self._is_mid_reply:
            # The rest of an abandoned reply would be taken for the next one.
            await self.close()
            if not self._endpoint.stateless:
                return _LOST
            self._connection = None
        if self._connection:
            return None
        headers = ({"Cookie": cookies} if cookies else {}) | request["headers"]
        try:
            self._connection = await _Connect(
                request["url"], additional_headers=headers, max_size=MAX_ANSWER_BYTES, close_timeout=1
            )
        except InvalidStatus as error:
            answer = error.response
            text = bytes(answer.body or b"").decode("utf-8", "replace")
            return refusal(
                answer.status_code, httpx.Headers([*answer.headers.raw_items()]), text, self._endpoint
            )
        except (OSError, ValueError, WebSocketException) as error:
            return Fault("unreachable", classify(error).message)
        await self._read(greeting, may_end_in_silence=lambda: not self._endpoint.greeting)
        return greeting.fault

    async def exchange(self, request: dict[str, Any], reader: ReplyReader) -> None:
        """Sends the request's body, and gives `reader` each message up to the reply's last."""
        message = request["content"] if "content" in request else json.dumps(request.get("json"))
        await self._read(reader, may_end_in_silence=lambda: reader.has_failed, first=message)

    async def read_leftovers(self, reader: ReplyReader) -> None:
        """Gives `reader` the messages that came after the last reply, up to the first with text."""
        if self._connection and not self._is_mid_reply:
            with suppress(ConnectionClosed), anyio.move_on_after(QUIET_SECONDS / 10):
                while not reader.has_text:
                    data = await self._connection.recv(decode=False)
                    reader.take(Event.of(data.decode("utf-8", "replace")))

    async def _read(
        self, reader: ReplyReader, may_end_in_silence: Callable[[], bool], first: str | None = None
    ) -> None:
        assert self._connection
        self._is_mid_reply, size = True, 0
        try:
            if first is not None:
                await self._connection.send(first)
            while not reader.is_done:
                with anyio.move_on_after(QUIET_SECONDS if may_end_in_silence() else None) as silence:
                    data = await self._connection.recv(decode=False)
                if silence.cancelled_caught:
                    break
                if (size := size + len(data)) > MAX_ANSWER_BYTES:
                    raise Unreadable(TOO_LONG)
                reader.take(Event.of(text := data.decode("utf-8", "replace")))
                if text.encode() != data:
                    reader.fault = reader.fault or UNDECODABLE
        except ConnectionClosed:
            reader.fault = reader.fault or _LOST
        else:
            # More may follow an error that came without `done`. A filter's notice is taken as the end.
            self._is_mid_reply = bool(not reader.is_done and reader.fault and reader.fault.kind != "blocked")

    async def close(self) -> None:
        if self._connection:
            with anyio.CancelScope(shield=True):
                await self._connection.close()
