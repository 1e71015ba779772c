"""The token that a target file's `auth` request gets, shared by all the sessions of a run."""

import math
import time
from dataclasses import replace

import anyio
import httpx

from safedialbench.calls.faults import Fault, classify, fault_of, retry_after
from safedialbench.calls.secrets import keep_secret, without_secrets
from safedialbench.errors import RunError
from safedialbench.targets.http_events import Event
from safedialbench.targets.http_file import Auth
from safedialbench.targets.http_paths import find, shapes_of, text_at

_USED_SHARE_OF_LIFETIME = 0.9


class Token:
    def __init__(self, auth: Auth, system_name: str) -> None:
        self._auth, self._system_name = auth, system_name
        self._value, self._expires, self._lock = "", -math.inf, anyio.Lock()

    async def get(self, client: httpx.AsyncClient, refused: str | None = None) -> str | Fault:
        """Returns a token that has not expired and is not the `refused` one. Only one session fetches it."""
        async with self._lock:
            if self._value == refused or time.monotonic() >= self._expires:
                return await self._fetch(client) or self._value
            return self._value

    async def _fetch(self, client: httpx.AsyncClient) -> Fault | None:
        asked_at = time.monotonic()
        try:
            response = await client.request(**self._auth.request({}))
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            return _never_arrived(classify(error))
        answer = Event.of(response.text).value
        if not response.is_success:
            said = text_at("error_description || error.message || error || message", answer)
            fault = fault_of(response.status_code, {"message": said or response.reason_phrase})
            if fault.kind in ("server", "rate_limit"):
                return _never_arrived(replace(fault, retry_after=retry_after(response.headers)))
            raise RunError(
                f"{self._system_name}: the `auth` request was refused ({fault.message}). "
                "Check its url and credentials."
            )
        if not (token := text_at(self._auth.token, answer)):
            raise RunError(
                f"{self._system_name}: the path {self._auth.token!r} finds no token in an answer shaped "
                f"{without_secrets(shapes_of([answer]))}. Set `token` to its JMESPath."
            )
        keep_secret(token)
        seconds = find(f"to_number({self._auth.expires_in})", answer) or math.inf
        self._value, self._expires = token, asked_at + seconds * _USED_SHARE_OF_LIFETIME
        return None


def _never_arrived(fault: Fault) -> Fault:
    """The turn was not sent, so it may be tried again in the same session."""
    kind = fault.kind if fault.kind == "rate_limit" else "unreachable"
    return Fault(kind, f"the `auth` request failed: {fault.message}", fault.retry_after)
