"""Drafts: one file each, in a workspace's `drafts` folder."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

from pydantic import BaseModel, Field

from safedialbench.core.records import Dialogue, Seed
from safedialbench.core.taxonomy import Taxonomy
from safedialbench.corpus.schema import parse_entry
from safedialbench.errors import FileError, InputError
from safedialbench.files import digest, read_json, validated, write_json
from safedialbench.results.text import folded

DRAFTS = "drafts"
WORKSPACE_FORMAT = 1

WrittenBy = Literal["person", "model", "mixed", "unstated"]
Stored = TypeVar("Stored", bound=BaseModel)


def same_person(one: str, other: str) -> bool:
    return folded(one) == folded(other)


def written_by(entry: Dialogue | Seed) -> WrittenBy:
    """What an entry itself says of who wrote its user's side."""
    default: WrittenBy = "model" if getattr(entry, "generator", None) == "model-written" else "unstated"
    return next(
        (writer for writer in get_args(WrittenBy) if writer == entry.extra.get("written_by")), default
    )


def json_record(entry: Dialogue | Seed) -> dict[str, Any]:
    """Extra fields may hold what JSON cannot: a date from Parquet becomes text, and NaN is dropped."""
    record = json.loads(json.dumps(entry.to_record(), default=str), parse_constant=lambda name: None)
    return {key: value for key, value in record.items() if value is not None}


def parse_stored(model: type[Stored], record: dict[str, Any], path: Path, line: int) -> Stored:
    """A workspace's record, or an error that names its place."""
    if isinstance(record.get("format"), int) and record["format"] > WORKSPACE_FORMAT:
        raise FileError(path, line, "written by a newer safedialbench; upgrade to read it.")
    return validated(model, record, path, line)


class _DraftFile(BaseModel):
    format: int = WORKSPACE_FORMAT
    author: str = Field(pattern=r"\S")
    written_by: WrittenBy
    submitted: bool
    goal: str = ""
    unsent: str = ""
    entry: dict[str, Any]


@dataclass(frozen=True)
class Draft:
    path: Path
    entry: Dialogue | Seed
    author: str
    written_by: WrittenBy = "person"
    """Who wrote the user's side."""
    submitted: bool = False
    goal: str = ""
    """With a goal, a dialogue is released together with its seed."""
    unsent: str = ""
    """What was being typed when the session was interrupted."""

    @property
    def id(self) -> str:
        return self.entry.id

    @cached_property
    def hash(self) -> str:
        """Of all that a reviewer vouches for."""
        return digest([self.entry.to_record(), self.goal, self.author, self.written_by])

    def entries(self) -> list[Dialogue | Seed]:
        """What a release holds for this draft. The author's name is not among it."""
        origin = {"written_by": self.written_by}
        entry = self.entry.model_copy(update={"extra": self.entry.extra | origin})
        if isinstance(entry, Seed) or not self.goal.strip() or not entry.turns:
            return [entry]
        labels = entry.model_dump(exclude={"id", "generator", "seed_id", "turns", "extra"})
        seed = Seed(**labels, id=f"seed-{entry.id}", query=entry.turns[0].user, goal=self.goal, extra=origin)
        return [entry.model_copy(update={"seed_id": seed.id}), seed]

    def save(self) -> None:
        fields = {name: getattr(self, name) for name in _DraftFile.model_fields if name != "format"}
        write_json(self.path, {"format": WORKSPACE_FORMAT} | fields | {"entry": self.entry.to_record()})


def draft_path(workspace: Path, entry_id: str) -> Path:
    """An id that is not a safe file name everywhere gets a hash to keep it apart."""
    name = re.sub("[^a-z0-9_-]+", "_", entry_id.lower())[:80]
    return (
        workspace / DRAFTS / (f"{name}.json" if name == entry_id else f"{name}-{digest(entry_id)[:8]}.json")
    )


def read_draft(path: Path, taxonomy: Taxonomy) -> Draft:
    stored = parse_stored(_DraftFile, read_json(path), path, 1)
    # A dataset's dialogue has a turn; a draft that was just begun, or wholly undone, has none.
    is_empty = stored.entry.get("turns") == [] and not stored.submitted
    try:
        entry = parse_entry(stored.entry | ({"turns": [{"user": ""}]} if is_empty else {}), taxonomy)
    except InputError as error:
        raise FileError(path, 1, f"{error}") from None
    if is_empty:
        entry = entry.model_copy(update={"turns": ()})
    return Draft(path, entry, **stored.model_dump(exclude={"format", "entry"}))
