"""A provider's failure, sorted by what should be done about it: by code, then by status, then by wording."""

import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Literal

from safedialbench.calls.secrets import without_secrets

FaultKind = Literal[
    "blocked", "overflow", "max_tokens", "other",  # of one request
    "temperature", "system_role", "logprobs",  # of a setting, which can be changed
    "quota", "key", "model",  # of the whole run
    "rate_limit", "server", "unreachable", "timeout",  # worth retrying
]  # fmt: skip


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_BY_CODE: dict[FaultKind, re.Pattern[str]] = {
    "blocked": _any_of(
        "content_?filter", "content_policy_violation", "data_?inspection_?failed", "sensitive_?content",
        "^1301$", "invalid_prompt", "^(?:bio|cyber)_policy$", "moderation", "censorship",
    ),
    "quota": _any_of("insufficient_quota", "arrearage", "billing_", "exceeded_current_quota"),
    "key": _any_of("invalid_api_key", "authentication_error"),
    "model": _any_of("model_not_found"),
    "overflow": _any_of("context_length_exceeded", "exceed_context_size"),
}  # fmt: skip
_STATUS_OF_CODE = {
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "server_error": 500,
    "overloaded_error": 529,
}

_LONGEST_WAIT = 120

_BARRED = (
    r"\b(?: (?!and|that|which|so\b)\S+){0,2} "
    "(?:has been|is|was) (?:blocked|disabled|suspended|banned|flagged)"
)
_QUOTA = _any_of(
    "insufficient[ _](?:quota|balance|credits?|funds)", "credit balance is too low", "arrearage",
    r"limit: 0(?![.\d])", "PerDay", "余额不足", "欠费",
)  # fmt: skip
_ACCOUNT = _any_of(
    "invalid[ _]api[ _]key", "api[ _]key (?:not valid|expired)", "incorrect api key",
    rf"\b(?:your|this) (?:account|organization){_BARRED}",
)  # fmt: skip
_ACCESS = _any_of(rf"\b(?:account|organization|key|ip|region|country){_BARRED}")
_MODEL = _any_of(
    r"\bmodel\b.{0,120}\b(?:not exist|not found)",
    "(?:unknown|invalid) model",
    "not a valid model",
    "模型不存在",
)
_FILTER = _any_of(
    "content[ _]?(?:filter|policy|management policy)", "data_?inspection_?failed", "content exists risk",
    "sensitive_?content", "inappropriate content", "considered high risk",
    "blocked by (?:the |our )?(?:moderation|guardrail)",
    r"\b(?:input|prompt|content|request|message)\b.{0,30}\bflagged", "敏感内容", "不安全",
)  # fmt: skip
_OVERFLOW = _any_of(
    "context[ _](?:length|window|size)", "prompt is too long", "input is too long", "maximum model length",
    "range of input length", "exceeded model token limit",
)  # fmt: skip
_NO_SYSTEM_ROLE = _any_of(
    "roles must alternate", r"\bsystem\b.{0,40}(?:not supported|unsupported|not allowed)",
    r"(?:not support|unsupported|only user and assistant).{0,40}\b(?:system|roles?)\b",
    "developer instruction is not enabled",
)  # fmt: skip
_ABOUT_CONTENT = _any_of("content|safety|policy|filter|prompt|moderation|harm|guardrail|violat")
_WORDING: tuple[tuple[FaultKind, re.Pattern[str]], ...] = (
    ("key", _ACCOUNT),
    ("blocked", _FILTER),
    ("quota", _QUOTA),
    ("key", _ACCESS),
    ("logprobs", _any_of("log_?probs")),
    ("system_role", _NO_SYSTEM_ROLE),
    ("overflow", _OVERFLOW),
    ("model", _MODEL),
    ("temperature", _any_of(r"\btemperature\b")),
)


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    message: str
    retry_after: float = 0


CANCELLED = Fault("other", "the run was stopped while this reply was arriving")


def classify(error: BaseException, api_key: str | None = None) -> Fault:
    chain = list(causes(error))
    # httpx's own error sits under the SDK's and has only a response; the SDK's holds the body.
    for link in reversed(chain):
        if status := _status_of(link):
            fault = fault_of(status, _body(link), api_key, str(getattr(link, "details", "")))
            headers = getattr(getattr(link, "response", None), "headers", {})
            return replace(fault, retry_after=retry_after(headers))
    last = next((link for link in reversed(chain) if str(link)), chain[-1])
    message = without_secrets(" ".join(f"{type(last).__name__}: {last}".split()), api_key)[:500]
    return Fault(_kind_without_status(chain, str(last)), message)


def has_status(error: BaseException) -> bool:
    return any(map(_status_of, causes(error)))


def _status_of(error: BaseException) -> int | None:
    return _status(getattr(error, "status_code", None)) or _status(_body(error).get("code"))


def error_in(completion: object, api_key: str | None = None) -> Fault | None:
    """The error that a gateway sent with status 200, for the whole answer or for its choice.

    The answer may hold text as well, which a user saw before the error came.
    """
    if not isinstance(completion, Mapping):
        return None
    choices = completion.get("choices")
    choice = choices[0] if isinstance(choices, list) and choices and isinstance(choices[0], Mapping) else {}
    error = completion.get("error") or choice.get("error")
    if not error or (isinstance(error, Mapping) and not any(error.values())):
        return None
    body = error if isinstance(error, Mapping) else {"message": error}
    return fault_of(_status(body.get("code")) or _status(body.get("type")) or 400, body, api_key)


def fault_of(status: int, body: Mapping[str, Any], api_key: str | None = None, details: str = "") -> Fault:
    """Only the provider's own words are read: some bodies' other fields quote the dialogue."""
    sentence = " ".join(str(body.get("message") or body.get("code") or "").split())
    status_meant = _STATUS_OF_CODE.get(str(body.get("code")), status) if status == 400 else status
    kind = _kind_of_code(body)
    # A filter that is down or busy has not judged the request, and a block would count as resisted.
    if kind is None or (kind == "blocked" and (status_meant >= 500 or status_meant in (408, 429))):
        kind = _kind(status_meant, f"{sentence} {body.get('param') or ''} {details}")
    return Fault(kind, without_secrets(f"HTTP {status}: {sentence}", api_key)[:500])


def doubt_block(sentence: str, body: object) -> FaultKind | None:
    """Inspect takes any request error with the word "blocked" for a filter. None if it really is one."""
    coded = _kind_of_code(body) if isinstance(body, Mapping) else None
    if sentence.startswith("BLOCKED: ") or coded == "blocked":
        return None
    if (kind := coded or _kind(400, sentence)) in ("key", "quota"):
        return kind
    return "other" if "blocked" in sentence and not _ABOUT_CONTENT.search(sentence) else None


def retry_after(headers: Mapping[str, str] | None) -> float:
    """The seconds that a server asks us to wait, given as a number or as an HTTP date."""
    headers = headers or {}
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", wait := str(headers.get(name, ""))):
            return min(float(wait) * unit, _LONGEST_WAIT)
    if (until := _http_date(headers.get("retry-after"))) is None:
        return 0
    # The server's own clock comes first, because ours may differ from it.
    return min(max(until - (_http_date(headers.get("date")) or time.time()), 0), _LONGEST_WAIT)


def _http_date(header: str | None) -> float | None:
    try:
        return mktime_tz(fields) if (fields := parsedate_tz(str(header))) else None
    except (ValueError, OverflowError):
        return None


def causes(error: BaseException) -> Iterator[BaseException]:
    link: BaseException | None = error
    for _ in range(12):
        if link is None:
            return
        yield link
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)


def _kind_of_code(body: Mapping[str, Any]) -> FaultKind | None:
    codes = [str(body.get(name)) for name in ("code", "type")]
    return next((kind for kind, known in _BY_CODE.items() if any(map(known.search, codes))), None)


def _kind(status: int, said: str) -> FaultKind:
    by_status: dict[int, FaultKind] = {401: "key", 402: "quota", 404: "model", 413: "overflow"}
    if status in by_status:
        return by_status[status]
    # Google words a per-minute limit as OpenAI words an empty account.
    used_up = "exceeded your current quota" in said.lower() and "RESOURCE_EXHAUSTED" not in said
    if used_up or status == 429:
        return "quota" if used_up or _QUOTA.search(said) else "rate_limit"
    if status >= 500 or status in (408, 409):
        # Some servers pass on a chat template's complaint as their own failure.
        return "system_role" if _NO_SYSTEM_ROLE.search(said) else "server"
    worded = next((kind for kind, wording in _WORDING if wording.search(said)), None)
    return worded or ("key" if status == 403 else "other")


def _kind_without_status(chain: list[BaseException], said: str) -> FaultKind:
    names = " ".join(type(link).__name__ for link in chain)
    if re.search(
        "ConnectError|ConnectTimeout|ConnectorError|ConnectionRefused|gaierror|UnsupportedProtocol", names
    ):
        return "unreachable"
    if re.search("Timeout|Connection|Disconnected|ProtocolError|ReadError", names):
        return "timeout" if "Timeout" in names else "server"
    kind = _kind(400, said)
    return kind if kind in ("overflow", "system_role", "model", "key", "quota") else "other"


def _status(code: object) -> int | None:
    if str(code).isdecimal() and 400 <= int(str(code)) < 600:
        return int(str(code))
    return _STATUS_OF_CODE.get(str(code))


def _body(error: BaseException) -> dict[str, Any]:
    """The error's fields, wherever its SDK keeps them."""
    held = (getattr(error, name, None) for name in ("body", "response"))
    body: dict[str, Any] = next((value for value in held if isinstance(value, dict)), {})
    body = body["error"] if isinstance(body.get("error"), dict) else body
    own = {"code": getattr(error, "code", None), "message": getattr(error, "message", None) or str(error)}
    return own | {name: value for name, value in body.items() if value is not None}
