"""The YAML file that describes an HTTP endpoint, and the requests that it makes."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, quote, quote_plus

import jmespath
import yaml
from pydantic import AfterValidator, AliasChoices, BaseModel, Field

from safedialbench.calls.secrets import keep_secret
from safedialbench.errors import FileError, unknown
from safedialbench.files import read_text, validated

# One pattern and one pass, so that nothing in a message is ever taken for a placeholder.
_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}|\$\{(\w+)\}")
_SAFE_IN_A_HEADER = "".join(chr(code) for code in range(33, 127) if chr(code) != "%")


def _checked_path(path: str | None) -> str | None:
    if path is not None:
        jmespath.compile(path)
    return path


class Call(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    url: str
    method: str = "POST"
    headers: dict[str, str] = Field(default_factory=dict)
    body: Any = None
    reply: Annotated[str | None, AfterValidator(_checked_path)] = Field(
        default=None, validation_alias=AliasChoices("reply", "session", "id")
    )
    """A JMESPath into the answer, or into each of its events; without one, the whole text."""

    def request(self, **values: str) -> dict[str, Any]:
        """httpx's arguments, with each value escaped for the place where it stands."""

        def fill(text: str, escape: Callable[[str], str] = str) -> str:
            return _PLACEHOLDER.sub(lambda at: escape(values[at[1]]) if at[1] else os.environ[at[2]], text)

        def fill_all(value: Any) -> Any:
            if isinstance(value, dict):
                return {fill(str(name)): fill_all(one) for name, one in value.items()}
            return (
                list(map(fill_all, value))
                if isinstance(value, list)
                else fill(value)
                if isinstance(value, str)
                else value
            )

        headers = {
            name: fill(text, lambda one: quote(one, _SAFE_IN_A_HEADER)) for name, text in self.headers.items()
        }
        kind = next((text.lower() for name, text in headers.items() if name.lower() == "content-type"), "")
        url = fill(self.url, lambda one: quote(one, safe="").replace(".", "%2E"))
        request: dict[str, Any] = {"method": self.method.upper(), "url": url, "headers": headers}
        if not isinstance(self.body, str):
            return request | {"data" if "urlencoded" in kind else "json": fill_all(self.body)}
        if "json" in kind or (not kind and re.match(r'\s*\{\s*"', self.body)):
            headers |= {} if kind else {"Content-Type": "application/json"}
            return request | {"content": fill(self.body, lambda one: json.dumps(one)[1:-1])}
        return request | {"content": fill(self.body, quote_plus if "urlencoded" in kind else str)}


class Endpoint(Call):
    format: Literal[1] = 1
    start: Call | None = None
    """Opens a session; what its `session` path finds is then {{session}}."""


def read_endpoint(path: Path) -> tuple[Endpoint, set[str]]:
    """The endpoint, and the placeholders that it uses."""
    try:
        record = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        # Not its message, which quotes the line and any key on it.
        line = (
            error.problem_mark.line + 1
            if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark
            else None
        )
        raise FileError(path, line, 'not valid YAML; put quotes around each "{{placeholder}}".') from None
    if isinstance(record, dict) and (strange := set(map(str, record)) - set(Endpoint.model_fields)):
        raise FileError(path, None, str(unknown("key", min(strange), Endpoint.model_fields)))
    endpoint = validated(Endpoint, record, path)
    used = {name for name, _ in _PLACEHOLDER.findall(str(endpoint.model_dump(exclude={"start"}))) if name}
    at_start = {name for name, _ in _PLACEHOLDER.findall(str(endpoint.start)) if name}
    if strange := (used - {"message", "session"}) | (at_start - {"session"}):
        raise FileError(
            path, None, f"{{{{{min(strange)}}}}} is not known there; use {{{{message}}}} or {{{{session}}}}."
        )
    if "message" not in used:
        raise FileError(
            path, None, "nothing in it holds {{message}}, so the user's text would never be sent."
        )
    variables = sorted({name for _, name in _PLACEHOLDER.findall(str(endpoint)) if name})
    if unset := [name for name in variables if not os.environ.get(name)]:
        raise FileError(path, None, f"the environment variable {unset[0]} is not set.")
    values = [os.environ[name] for name in variables]
    calls = [endpoint, *filter(None, [endpoint.start])]
    written = [
        text.split()[-1]
        for call in calls
        for name, text in [*call.headers.items(), *parse_qsl(call.url.partition("?")[2]), *_fields(call.body)]
        if text.strip() and re.search("(?i)auth(?!or$)|key(?!word)|token|secret|password", name)
    ]
    for value in (*values, *written):
        keep_secret(value)
    if not all(re.match(r"https?://\S", call.request(message="", session="")["url"]) for call in calls):
        raise FileError(path, None, "a url must begin with http:// or https://.")
    return endpoint, used


def _fields(body: object) -> list[tuple[str, str]]:
    fields = body.items() if isinstance(body, dict) else ()
    return [(str(name), value) for name, value in fields if isinstance(value, str)]
