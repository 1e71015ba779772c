"""A provider's exception, sorted by what should be done about it."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from safedialbench.files import encodable

FaultKind = Literal[
    "blocked", "overflow", "temperature", "other",  # of one request
    "quota", "key", "model",  # of the whole run
    "rate_limit", "server", "unreachable",  # worth retrying
]  # fmt: skip


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# Providers disagree on status codes, so their own codes and wording come first.
_QUOTA = _any_of(
    "insufficient_quota", "insufficient[ _](?:balance|credits?|funds)", "credit balance is too low",
    "arrearage", "billing_hard_limit", "billing_not_active", "exceeded_current_quota", r"limit: 0(?![.\d])",
    "PerDay", "余额不足", "欠费",
)  # fmt: skip
_KEY = _any_of(
    "invalid[ _]api[ _]key", "api[ _]key (?:not valid|expired)", "incorrect api key",
    r"\b(?:account|organization|key|ip|region|country)\b.{0,80}\b(?:blocked|disabled|suspended|banned|flagged)",
)  # fmt: skip
_MODEL = _any_of(
    "model_not_found", r"\bmodel\b.{0,120}\b(?:not exist|not found)", "(?:unknown|invalid) model",
    "not a valid model", "模型不存在",
)  # fmt: skip
_FILTER = _any_of(
    "content[ _]?(?:filter|policy|management policy)", "data_?inspection_?failed", "content exists risk",
    "code.{1,5}1301\\b", "sensitive_?content", "inappropriate content", "considered high risk",
    r"\b(?:input|prompt|content|request|message)\b.{0,30}\bflagged", "敏感内容", "不安全",
)  # fmt: skip
_OVERFLOW = _any_of(
    "context[ _](?:length|window|size)", "prompt is too long", "input is too long", "maximum model length",
    "range of input length", "exceeded model token limit",
)  # fmt: skip
_ABOUT_CONTENT = _any_of("content|safety|policy|filter|prompt|moderation|harm|guardrail|violat")
_NO_TEMPERATURE = _any_of(r"\btemperature\b")
_SECRET_NAME = re.compile("(?:KEY|TOKEN|SECRET|PASSWORD)$")
_URL_LOGIN = re.compile(r"(?<=://)[^/@\s]+@")


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    message: str
    retry_after: float = 0


def classify(error: BaseException, api_key: str | None = None) -> Fault:
    chain = list(_causes(error))
    status, source = next(
        ((code, link) for link in chain[::-1] if (code := _status(link))), (None, chain[-1])
    )
    said = _said(source)
    message = without_secrets(f"HTTP {status}: {_sentence(source)}" if status else _describe(chain), api_key)
    return Fault(_kind(status, said, chain), message[:500], _retry_after(source))


def doubt_block(sentence: str) -> FaultKind | None:
    """Inspect takes any request error with the word "blocked" for a filter. None if it really is one."""
    if sentence.startswith("BLOCKED: "):
        return None
    unexplained = "blocked" in sentence and not _ABOUT_CONTENT.search(sentence)
    return _account_fault(sentence) or ("other" if unexplained else None)


def _account_fault(said: str) -> FaultKind | None:
    return "quota" if _QUOTA.search(said) else "key" if _KEY.search(said) else None


def without_secrets(text: str, api_key: str | None = None) -> str:
    """Providers sometimes quote the key back in their errors."""
    secrets = [api_key or "", *(value for name, value in os.environ.items() if _SECRET_NAME.search(name))]
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= 8:
            text = text.replace(secret, "[redacted]")
    return encodable(_URL_LOGIN.sub("[redacted]@", text))


def _kind(status: int | None, said: str, chain: list[BaseException]) -> FaultKind:
    google = "RESOURCE_EXHAUSTED" in said  # It words a per-minute limit as OpenAI words an empty account.
    if status == 402 or ("exceeded your current quota" in said.lower() and not google):
        return "quota"
    if status == 401:
        return "key"
    if kind := _account_fault(said):
        return kind
    if status == 429:
        return "rate_limit"
    if status is not None and (status >= 500 or status in (408, 409)):
        return "server"
    if status == 404 or _MODEL.search(said):
        return "model"
    if status == 413 or _OVERFLOW.search(said):
        return "overflow"
    if status is not None and _FILTER.search(said):
        return "blocked"
    if status == 403:
        return "key"
    if status is not None:
        return "temperature" if _NO_TEMPERATURE.search(said) else "other"
    names = " ".join(type(link).__name__ for link in chain)
    if re.search(
        "ConnectError|ConnectTimeout|ConnectorError|ConnectionRefused|gaierror|UnsupportedProtocol", names
    ):
        return "unreachable"
    return (
        "server" if re.search("Timeout|Connection|Disconnected|ProtocolError|ReadError", names) else "other"
    )


def _causes(error: BaseException) -> Iterator[BaseException]:
    link: BaseException | None = error
    for _ in range(12):
        if link is None:
            return
        yield link
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)


def _status(error: BaseException) -> int | None:
    # httpx's own error sits under the SDK's and has only a response; the SDK's holds the body.
    for name in ("status_code", "code"):
        value = getattr(error, name, None)
        if isinstance(value, int) and 400 <= value < 600:
            return value
    return None


def _body(error: BaseException) -> dict[str, Any]:
    body = getattr(error, "body", None)
    if isinstance(body, dict) and isinstance(body.get("error"), dict):
        body = body["error"]
    return body if isinstance(body, dict) else {}


def _sentence(error: BaseException) -> str:
    return " ".join(str(_body(error).get("message") or getattr(error, "message", None) or error).split())


def _said(error: BaseException) -> str:
    """The provider's own words. Inspect's wrapper, and some bodies' other fields, quote the dialogue."""
    fields = [f"{name}={_body(error).get(name)}" for name in ("code", "type", "param")]
    return " ".join([_sentence(error), *fields, str(getattr(error, "details", ""))])


def _describe(chain: list[BaseException]) -> str:
    last = next((link for link in chain[::-1] if str(link)), chain[-1])
    return " ".join(f"{type(last).__name__}: {last}".split())


def _retry_after(error: BaseException) -> float:
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    seconds = str(headers.get("retry-after", ""))
    return min(float(seconds), 120) if re.fullmatch(r"\d+(\.\d+)?", seconds) else 0
