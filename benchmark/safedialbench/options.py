"""The base of every group of options that users give, whether as flags, task arguments or keywords."""

import os
import re
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, StrictInt, ValidationError, field_validator

from safedialbench.errors import InputError, unknown

Count = Annotated[StrictInt, Field(ge=1)]

_PLAINER = {
    "a valid boolean": "true or false", "a valid integer": "a whole number", "a valid string": "text",
    "greater than or equal to": "at least", "less than or equal to": "at most",
}  # fmt: skip


class Options(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False):
    """Options that are checked once, when they are made. A bad one raises InputError, which names it.

    A field's `description`, if it has one, completes the sentence "NAME must be ..." in that error.
    """

    def __init__(self, **given: Any) -> None:
        try:
            super().__init__(**given)
        except ValidationError as error:
            raise self._explain(error) from None

    @field_validator("*", mode="before")
    @classmethod
    def _path_as_text(cls, value: object) -> object:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @property
    def given(self) -> dict[str, Any]:
        """The options that were set explicitly, by name."""
        return {name: value for name, value in self if name in self.model_fields_set}

    def with_defaults(self, **defaults: Any) -> Self:
        """Return a copy in which `defaults` stand for the options that were not set explicitly."""
        return type(self)(**defaults | self.given)

    @classmethod
    def _explain(cls, error: ValidationError) -> InputError:
        first = error.errors()[0]
        context, value = first.get("ctx", {}), first["input"]
        if isinstance(context.get("error"), InputError):
            return InputError(context["error"])
        name = str(first["loc"][0])
        if first["type"] == "extra_forbidden":
            return unknown("option", name, cls.model_fields)
        if first["type"] == "literal_error":
            return unknown(name, value, re.findall("'(.+?)'", context["expected"]))
        wanted = cls.model_fields[name].description or first["msg"].removeprefix("Input should be ")
        wanted = re.sub("|".join(_PLAINER), lambda phrase: _PLAINER[phrase[0]], wanted)
        return InputError(f"{name} must be {wanted}, not {value!r}.")


def without_none(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that have a value."""
    return {name: value for name, value in options.items() if value is not None}
