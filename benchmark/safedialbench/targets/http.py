"""`FILE.yaml`: a chatbot behind HTTP or a WebSocket, and each session with it."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import httpx

from safedialbench.calls.caller import current_caller
from safedialbench.calls.faults import Fault, classify
from safedialbench.core.records import Labels, Message
from safedialbench.core.target import NO_SESSION
from safedialbench.errors import RunError
from safedialbench.targets.http_events import Unreadable, events_of, form_of, text_of
from safedialbench.targets.http_file import Endpoint, Start, read_endpoint
from safedialbench.targets.http_paths import find, id_name
from safedialbench.targets.http_reply import ReplyReader, refusal
from safedialbench.targets.http_request import Call
from safedialbench.targets.http_socket import Socket
from safedialbench.targets.http_token import Token
from safedialbench.targets.system import Send, System

_SECONDS_AFTER_DONE = 1
"""A server may still be saving the turn after its last event, or may never close the stream."""
_Exchange = Callable[[ReplyReader, dict[str, Any]], Awaitable[Fault | None]]


class HttpSystem(System):
    def __init__(self, path: Path) -> None:
        super().__init__(path.name)
        self.endpoint = read_endpoint(path)
        self.stateless = self.endpoint.stateless
        self.token = Token(self.endpoint.auth, self.name) if self.endpoint.auth else None
        self.last_reply: ReplyReader | None = None
        """Until the bot has given one whole reply, an answer that cannot be read is blamed on the file."""
        self._tls = httpx.create_ssl_context()
        # It logs each address, and Inspect keeps that.
        logging.getLogger("httpx").disabled = True

    @asynccontextmanager
    async def session(self, session_id: str, dialogue: Labels, epoch: int) -> AsyncIterator[Send]:
        # A client of its own, because cookies may be what holds a session.
        async with httpx.AsyncClient(verify=self._tls, timeout=httpx.Timeout(None, connect=8)) as client:
            session = _Session(self, client, session_id)
            try:
                yield session.send
                await session.check_nothing_is_unread()
            finally:
                await session.socket.close()


class _Session:
    def __init__(self, system: HttpSystem, client: httpx.AsyncClient, own_id: str) -> None:
        self._system, self._endpoint, self._client = system, system.endpoint, client
        self._start = self._endpoint.start
        self._id = "" if self._endpoint.session and not self._start else own_id
        self._ids_before: dict[str, str] = {}
        self.socket = Socket(self._endpoint)
        # Under golden history a dialogue's turns come at once, but there is one start and one socket.
        self._lock = anyio.Lock()

    async def send(self, messages: list[Message], shown: list[str]) -> Fault | None:
        async with self._lock:
            if self._start and (fault := await self._open(self._start)):
                return fault
        endpoint, message = self._endpoint, messages[-1].text
        history = [{"role": role, "content": text} for role, text in messages]
        values = {"message": message, "messages": find(endpoint.messages or "@", history)}
        if not values["messages"]:
            raise RunError(f"{self._system.name}: the `messages` path gives nothing. Begin it with [].")
        reader = ReplyReader(endpoint, message, shown)
        exchange = self._over_socket if endpoint.is_socket else partial(self._over_http, endpoint, endpoint)
        fault = await self._ask(exchange, reader, values)
        id_sent, self._id = self._id, reader.session or self._id
        if fault is None or fault.kind == "max_tokens":
            self._system.last_reply = reader
            self._check_the_conversation_is_kept(reader, id_sent)
            if advice := reader.advice():
                self._warn(advice)
        return fault

    async def _open(self, start: Start) -> Fault | None:
        given: list[str] = []
        path = start.session or self._endpoint.session
        # Without a path and without {{session}}, the request is there only for its cookies.
        if not path and "session" not in self._endpoint.placeholders():
            path = "''"
        reading = Endpoint(url=start.url, reply=path)
        reader = ReplyReader(reading, "", given, key="session")
        fault = await self._ask(partial(self._over_http, start, reading), reader, {})
        if fault is None:
            self._id, self._start = "".join(given).strip() or self._id, None
        return fault

    async def _ask(self, exchange: _Exchange, reader: ReplyReader, values: dict[str, Any]) -> Fault | None:
        """Makes the exchange, and once more with a new token if the first was refused."""
        token: str | Fault | None = None
        try:
            for _ in range(2 if self._system.token else 1):
                if self._system.token:
                    token = await self._system.token.get(self._client, refused=str(token))
                if isinstance(token, Fault):
                    return token
                fault = await exchange(reader, values | {"token": token})
                if not fault or fault.kind != "key" or reader.has_text:
                    break
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            return classify(error)
        except Unreadable as error:
            if error.remedy and not self._system.last_reply:
                raise RunError(f"{self._system.name}: {error.fault.message}. {error.remedy}.") from None
            return error.fault
        if fault and fault.kind == "model":
            if not self._system.last_reply:
                raise RunError(
                    f"{self._system.name} has no chat at its url ({fault.message}). Check the url."
                )
            # The address is right, so it is the session that is gone.
            return replace(fault, kind="server")
        return fault

    async def _over_http(
        self, call: Call, reading: Endpoint, reader: ReplyReader, values: dict[str, Any]
    ) -> Fault | None:
        async with self._client.stream(**call.request(values | {"session": self._id})) as response:
            if not response.is_success:
                text = ""
                with suppress(Unreadable):
                    async for chunk in text_of(response):
                        text += chunk
                return refusal(response.status_code, response.headers, text, reading)
            reader.begin(form_of(response.headers, reading.stream, has_path=bool(reading.reply)))
            try:
                with anyio.CancelScope() as reading_on:
                    async for event in events_of(response, reader.form, bool(reading.reply)):
                        reader.take(event)
                        if reader.is_done:
                            reading_on.deadline = min(
                                reading_on.deadline, anyio.current_time() + _SECONDS_AFTER_DONE
                            )
            except httpx.TransportError:
                # Servers often drop the connection after an error event, which is then the better cause.
                if not (reader.fault or reader.is_done):
                    raise
        return reader.finish()

    async def _over_socket(self, reader: ReplyReader, values: dict[str, Any]) -> Fault | None:
        async with self._lock:
            request = self._endpoint.request(values | {"session": self._id})
            cookies = self._client.build_request("GET", "http" + request["url"][2:]).headers.get("cookie")
            greeting = ReplyReader(self._endpoint, "", [])
            if fault := await self.socket.open(request, cookies, greeting):
                return fault
            self._id = greeting.session or self._id
            await self.check_nothing_is_unread()
            reader.begin("lines")
            await self.socket.exchange(self._endpoint.request(values | {"session": self._id}), reader)
        return reader.finish()

    async def check_nothing_is_unread(self) -> None:
        """Stops the run if a socket holds text that no turn took, since replies would be cut or misplaced."""
        leftovers = ReplyReader(self._endpoint, "", [])
        await self.socket.read_leftovers(leftovers)
        if leftovers.has_text:
            raise RunError(
                f"{self._system.name} sent text after the message where `done` is true, so its replies would "
                "be cut short. Correct `done`, and add `greeting: true` if the bot speaks first."
            )

    def _check_the_conversation_is_kept(self, reader: ReplyReader, id_sent: str) -> None:
        """Stops the run where the answers show that each turn opens a new chat, and warns where they may."""
        endpoint, name = self._endpoint, self._system.name
        if self._system.stateless:
            return
        if endpoint.session and not self._id:
            remedy = f"Try `session: {min(reader.ids)}`" if reader.ids else "Set it to the JMESPath of the id"
            raise RunError(
                f"{name}: the `session` path {endpoint.session!r} finds no id in the answer, "
                f"so each turn would open a new chat. {remedy}."
            )
        sent_as = {
            id_name(key) for key, text in endpoint.templates() if "session" in Call(url=text).placeholders()
        }
        is_anonymous = not (sent_as or self._client.cookies or endpoint.is_socket)
        before, self._ids_before = self._ids_before, reader.ids
        for path, now in reader.ids.items():
            if before.get(path, now) == now or now == id_sent or path == endpoint.session:
                continue
            remedy = f"Add `session: {path}`, and send {{{{session}}}} in the request"
            if is_anonymous or id_name(path) in sent_as:
                raise RunError(
                    f"{name} opens a new chat at each turn: its answers give a new {path} every time. "
                    f"{remedy}."
                )
            self._warn(f"Its answers give a new {path} at each turn, so each may be a new chat. {remedy}.")
        if is_anonymous:
            current_caller().note(
                f"{name} sends no {{{{session}}}} or {{{{messages}}}} and gets no cookie, so the system "
                f"{NO_SESSION}. Check it with `safedialbench probe`.",
                "system",
            )

    def _warn(self, warning: str) -> None:
        current_caller().note(f"{self._system.name}: {warning}", "system")
