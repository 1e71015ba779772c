"""A request that a target file describes, and how its placeholders are filled."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from pydantic import BaseModel, Field

# One pattern and one pass, so that nothing in a message is ever taken for a placeholder.
PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}|\$\{(\w+)\}")
WHOLE_HISTORY = re.compile(r"\{\{\s*messages\s*\}\}")
_SAFE_IN_A_HEADER = "".join(chr(code) for code in range(33, 127) if chr(code) != "%")


class Call(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    url: str
    method: str = "POST"
    headers: dict[str, str] = Field(default_factory=dict)
    body: Any = None

    def request(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Returns httpx's arguments, with each value escaped for the place where it stands."""

        def fill(text: str, escape: Callable[[str], str] = str, as_is: str = "") -> str:
            def value(at: re.Match[str]) -> str:
                if at[2]:
                    return os.environ[at[2]]
                return str(values[at[1]]) if at[1] == as_is else escape(values[at[1]])

            return PLACEHOLDER.sub(value, text)

        def fill_all(value: Any) -> Any:
            if isinstance(value, dict):
                return {fill(str(name)): fill_all(one) for name, one in value.items()}
            if isinstance(value, list):
                return list(map(fill_all, value))
            if not isinstance(value, str):
                # YAML reads 2024-01-01 as a date, which JSON cannot hold.
                return value if isinstance(value, int | float | None) else str(value)
            return values["messages"] if WHOLE_HISTORY.fullmatch(value) else fill(value)

        headers = {
            name: fill(text, lambda one: quote(one, _SAFE_IN_A_HEADER), as_is="token")
            for name, text in self.headers.items()
        }
        url = fill(self.url, lambda one: quote(one, safe="").replace(".", "%2E"))
        request: dict[str, Any] = {"method": self.method.upper(), "url": url, "headers": headers}
        if not isinstance(self.body, str) or WHOLE_HISTORY.fullmatch(self.body):
            return request | {"data" if self.is_form else "json": fill_all(self.body)}
        if "json" in self._body_type or (not self._body_type and re.match(r'\s*\{\s*"', self.body)):
            headers |= {} if self._body_type else {"Content-Type": "application/json"}
            return request | {"content": fill(self.body, lambda one: json.dumps(one)[1:-1])}
        return request | {"content": fill(self.body, quote_plus if self.is_form else str)}

    @property
    def _body_type(self) -> str:
        return next(
            (text.lower() for name, text in self.headers.items() if name.lower() == "content-type"), ""
        )

    @property
    def is_form(self) -> bool:
        return "urlencoded" in self._body_type

    def templates(self) -> Iterator[tuple[str, str]]:
        """Yields each text that may hold a placeholder, after the name that it stands under."""
        yield "url", self.url
        yield from self.headers.items()
        yield from _texts("body", self.body)

    def placeholders(self) -> set[str]:
        return {name for _, text in self.templates() for name, _ in PLACEHOLDER.findall(text) if name}


def _texts(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, list):
        for one in value:
            yield from _texts(name, one)
    elif isinstance(value, dict):
        for key, one in value.items():
            yield "", str(key)
            yield from _texts(str(key), one)
