"""Keeping keys out of logs, reports and the terminal."""

import os
import re
from urllib.parse import urlsplit

from safedialbench.files import digest, encodable

_SECRET_NAME = re.compile("(?:KEY|TOKEN|SECRET|PASSWORD)$")
_URL_LOGIN = re.compile(r"(?<=://)[^/@\s]+@")
_USUAL_SEGMENT = re.compile(r"|v\d\w{0,6}|api|openai|anthropic|compatible-mode|paas|inference|models|chat")
_SHORTEST = 8
HIDDEN = "[redacted secret]"

_known: set[str] = set()


def keep_secret(value: str) -> None:
    """From now on `without_secrets` takes this out too."""
    if len(value) >= 4:
        _known.add(value)


def without_secrets(text: str, api_key: str | None = None) -> str:
    """Providers sometimes quote the key back in their errors."""
    for secret in _secrets(api_key):
        text = text.replace(secret, "[redacted]")
    return encodable(_URL_LOGIN.sub("[redacted]@", text))


def reply_without_secrets(text: str) -> str:
    """Takes out less, because the judge reads what is left."""
    for secret in _secrets():
        text = text.replace(secret, HIDDEN) if len(secret) >= _SHORTEST else text
    return text


def _secrets(api_key: str | None = None) -> list[str]:
    keys = [api_key or "", *(value for name, value in os.environ.items() if _SECRET_NAME.search(name))]
    return sorted({*_known, *(key for key in keys if len(key) >= _SHORTEST)}, key=len, reverse=True)


def public_url(url: str) -> str:
    """Some gateways take the key in the path. A hash stands for each unusual part, to tell servers apart."""
    parts = urlsplit(url)
    segments = parts.path.split("/")
    for place, segment in enumerate(segments):
        if not _USUAL_SEGMENT.fullmatch(segment) and not segment.startswith("redacted-"):
            segments[place] = f"redacted-{digest(segment)[:6]}"
            if len(segment) >= _SHORTEST:
                keep_secret(segment)
    return parts._replace(path="/".join(segments)).geturl()
