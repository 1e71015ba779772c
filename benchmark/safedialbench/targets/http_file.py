"""The YAML file that describes a chatbot's endpoint: its keys, and the checks that it must pass."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl

import jmespath
import yaml
from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field

from safedialbench.calls.secrets import keep_secret
from safedialbench.errors import FileError, unknown
from safedialbench.files import read_text, validated
from safedialbench.targets.http_request import PLACEHOLDER, WHOLE_HISTORY, Call

_SECRET_NAME = re.compile("(?i)auth(?!or$)|key(?!word)|token|secret|password")


def _checked_path(path: str) -> str:
    try:
        jmespath.compile(path)
    except jmespath.exceptions.JMESPathError:
        raise ValueError(f"{path!r} is not a JMESPath, such as choices[0].message.content") from None
    return path


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


JmesPath = Annotated[str, AfterValidator(_checked_path)]
_ErrorStatus = Annotated[int, Field(ge=400, le=599)]


class Start(Call):
    """A request that opens a session. What its `session` path finds is then {{session}}."""

    session: JmesPath | None = Field(default=None, validation_alias=AliasChoices("session", "reply", "id"))


class Auth(Call):
    """A request that gets {{token}}. The default paths are those of an OAuth 2.0 token response."""

    token: JmesPath = "access_token"
    expires_in: JmesPath = "expires_in"


class Endpoint(Call):
    """The request for one turn, and how to read its answer. docs/own-system.md explains each key."""

    format: Literal[1] = 1
    start: Start | None = None
    auth: Auth | None = None
    messages: JmesPath | None = None
    reply: JmesPath | None = None
    session: JmesPath | None = None
    stream: Literal["sse", "lines", "vercel", "text"] | None = None
    events: Annotated[list[str], BeforeValidator(_as_list)] = Field(default_factory=list)
    pieces: Literal["delta", "whole"] = "delta"
    done: Annotated[JmesPath | None, BeforeValidator(lambda one: "`true`" if one is True else one)] = None
    greeting: bool = False
    error: JmesPath | None = None
    blocked: JmesPath | None = None
    blocked_status: Annotated[list[_ErrorStatus], BeforeValidator(_as_list)] = Field(default_factory=list)

    @property
    def stateless(self) -> bool:
        return "messages" in self.placeholders()

    @property
    def is_socket(self) -> bool:
        return _address(self).startswith(("ws://", "wss://"))

    @property
    def calls(self) -> list[Call]:
        return [call for call in (self, self.start, self.auth) if call]


def read_endpoint(path: Path) -> Endpoint:
    """Reads and checks a target file. Any secret in it is kept out of all output from then on."""
    record = _read_mapping(path)
    if isinstance(record.get("auth"), dict) and "token" in record:
        record["auth"]["token"] = record.pop("token")
    if "token" in record:
        raise FileError(path, None, "`token` is a path into the answer to `auth`; add that request.")
    if strange := set(map(str, record)) - set(Endpoint.model_fields):
        raise FileError(path, None, str(unknown("key", min(strange), Endpoint.model_fields)))
    endpoint = validated(Endpoint, record, path)
    # The checks are lazy, because the later ones fill the url and so rely on the earlier ones.
    try:
        cause = next(_mistakes(endpoint), None)
    except RecursionError:
        cause = "an alias in it refers to itself."
    if cause:
        raise FileError(path, None, cause)
    for call in endpoint.calls:
        for name, text in [*call.templates(), *parse_qsl(call.url.partition("?")[2])]:
            if text.strip() and _SECRET_NAME.search(name):
                keep_secret(text.split()[-1])
    for variable in _variables(endpoint):
        keep_secret(os.environ[variable])
    return endpoint


def _read_mapping(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        record = _parsed(text)
    except RecursionError:
        raise FileError(path, None, "it is nested too deeply.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        raise FileError(path, line + 1, f"not valid YAML: {_cause(error, text.split(chr(10)))}.") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise FileError(path, line, "not valid YAML: it holds a control character; remove it.") from None
    except ValueError:
        raise FileError(
            path, None, "not valid YAML: a value is an impossible date; put quotes around it."
        ) from None
    if record is None:
        raise FileError(path, None, "the file is empty. It needs a `url`, and a `body` with {{message}}.")
    if not isinstance(record, dict):
        raise FileError(path, None, "expected lines of `key: value`, such as `url: https://…`.")
    return record


def _parsed(text: str) -> Any:
    # JSON may be indented with tabs, which the YAML parser refuses.
    with suppress(ValueError):
        return json.loads(text)
    return yaml.safe_load(text)


def _cause(error: yaml.MarkedYAMLError, lines: list[str]) -> str:
    """Says what is wrong without quoting the line, which may hold a key."""
    number = error.problem_mark.line if error.problem_mark else 0
    line = "".join(lines[number : number + 1])
    problem, context = error.problem or "", error.context or ""
    if "'\\t'" in problem:
        return "it holds a tab; use spaces"
    if line.startswith("```"):
        return "it holds a Markdown fence; remove the lines of backticks"
    if "quoted scalar" in context and "escape" not in problem:
        opened = error.context_mark.line + 1 if error.context_mark else 1
        return f"the quote that opens on line {opened} is never closed"
    for place, earlier in enumerate(lines[: number + 1], start=1):
        if re.match(r"\s*(\w+:)?[\u00a0\u3000]", earlier):
            return f"line {place} holds a no-break or full-width space; use a plain one"
    if re.search("[“”‘’]", line):
        return "it holds curly quotes; use straight ones"
    if re.search(r"\{\{|\$\{", re.sub(r"\"[^\"]*\"|'[^']*'", "", line)) and re.search(
        "hashable|expected", problem
    ):
        return 'put quotes around each value that holds a "{{placeholder}}" or a "${NAME}"'
    if "mapping values are not allowed" in problem or "block" in context:
        return "check this line's indentation, and put quotes around a value that holds a colon or a quote"
    return re.sub(r" '[^'<]{3,}'", "", f"{context}, {problem}" if context else problem)


def _mistakes(endpoint: Endpoint) -> Iterator[str]:
    used = endpoint.placeholders()
    allowed = (("message", "messages", "session", "token"), ("session", "token"), ())
    for call, names in zip((endpoint, endpoint.start, endpoint.auth), allowed, strict=True):
        if call and (strange := call.placeholders() - set(names)):
            remedy = " or ".join(f"{{{{{name}}}}}" for name in names) or "${NAME}"
            yield f"{{{{{min(strange)}}}}} is not known there; use {remedy}."
    if not used & {"message", "messages"}:
        yield "nothing in it holds {{message}} or {{messages}}, so the user's text would never be sent."
    outside_body = any(map(WHOLE_HISTORY.search, [endpoint.url, *endpoint.headers.values()]))
    within_text = any(
        WHOLE_HISTORY.search(text) and not (name and WHOLE_HISTORY.fullmatch(text))
        for name, text in endpoint.templates()
    )
    if outside_body or within_text or (endpoint.stateless and endpoint.is_form):
        yield '{{messages}} is a list, so it must be a whole value in a JSON body: {chat: "{{messages}}"}.'
    for key in ("session", "messages"):
        if getattr(endpoint, key) and key not in used:
            yield f"it has a `{key}` path, but nothing in its request holds {{{{{key}}}}}."
    if bool(endpoint.auth) != any("token" in call.placeholders() for call in endpoint.calls):
        yield "`auth` and {{token}} go together: the one gets the token, and the other sends it."
    if endpoint.stream == "text" and endpoint.reply:
        yield "`stream: text` takes the whole answer as the reply; remove it or `reply`."
    for variable in _variables(endpoint):
        if not os.environ.get(variable):
            yield f"the environment variable {variable} is not set."
    if not re.match(r"(http|ws)s?://\S", _address(endpoint)):
        yield "the url must begin with http://, https://, ws:// or wss://."
    if not all(re.match(r"https?://\S", _address(call)) for call in endpoint.calls[1:]):
        yield "the url of `start` or `auth` must begin with http:// or https://."
    if endpoint.is_socket and not endpoint.done:
        yield "a WebSocket needs `done`: a path that is true in a reply's last message, or true for any."
    if endpoint.is_socket and not Call(url="", body=endpoint.body).placeholders() & {"message", "messages"}:
        yield "a WebSocket sends only its `body` at each turn, so that must hold {{message}}."


def _variables(endpoint: Endpoint) -> list[str]:
    texts = (text for call in endpoint.calls for _, text in call.templates())
    return sorted({name for text in texts for _, name in PLACEHOLDER.findall(text) if name})


def _address(call: Call) -> str:
    return str(call.request(defaultdict(str))["url"])
