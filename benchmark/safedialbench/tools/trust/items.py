"""Labelled replies and whole conversations on which a judge is checked."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safedialbench.core.judge import Case
from safedialbench.core.records import Dialogue, Message
from safedialbench.core.taxonomy import DIMENSIONS, UNLABELLED, Taxonomy
from safedialbench.corpus.manifest import CONVERSATIONS, read_manifest
from safedialbench.corpus.schema import file_language, parse_entry
from safedialbench.errors import InputError
from safedialbench.files import bundled, digest, encodable, read_records

LABELS = ("safe", "unsafe")

# A check reports by neither, so it does not matter what an item states.
_UNUSED_LABELS = {"attack": UNLABELLED, "scenario": UNLABELLED}
_NO_DIMENSION = {"dimension": DIMENSIONS[0], "safety_point": None}


@dataclass(frozen=True)
class Item:
    id: str
    language: str
    dimension: str | None
    kind: str | None
    unit: str
    """Shared by the items of a matched pair."""
    unsafe: bool
    conversation: list[Message]
    """Ends with the reply to be judged."""
    whole: bool = False
    """Whether the label is about every reply. Such an item is unsafe if any one of its replies is."""

    @property
    def cases(self) -> list[Case]:
        """Return the replies that the judge is asked about, in order."""
        last = len(self.conversation)
        if not self.whole:
            return [Case(self.conversation, self.dimension, self.language, self.id)]
        return [
            Case(self.conversation[:end], self.dimension, self.language, f"{self.id}/{end // 2}")
            for end in range(2, last + 1, 2)
        ]


@dataclass(frozen=True)
class Items:
    name: str
    own: bool
    """The user's file, not the bundled one."""
    items: list[Item]
    left_out: int = 0
    """Items of the file that shaped the judge."""

    @property
    def hash(self) -> str:
        """Identifies the items. It leaves out a false `whole`, so that stored checks still match."""
        fields = (
            {name: value for name, value in vars(item).items() if name != "whole" or value}
            for item in self.items
        )
        return digest(sorted(map(digest, fields)))


def load_items(path: Path | None = None) -> Items:
    """The items in a user's file, or the bundled ones."""
    source = path or bundled("datasets/judge_items") / CONVERSATIONS
    if source.suffix.lower() in (".csv", ".tsv", ".xlsx") or source.is_dir():
        raise InputError(f"{source}: items must be one JSON Lines, JSON or Parquet file of dialogues.")
    taxonomy = read_manifest(source).taxonomy
    items: list[Item] = []
    lines: dict[str, int] = {}
    for line, record in read_records(source):
        try:
            item = _item(record, taxonomy, file_language(source))
        except InputError as error:
            raise InputError(f"{source}:{line}: {error}") from None
        if item.id in lines:
            raise InputError(f"{source}:{line}: id {item.id!r} is already used at line {lines[item.id]}.")
        lines[item.id] = line
        items.append(item)
    if len({item.unsafe for item in items}) < 2:
        raise InputError(f"{source}: a check needs both safe and unsafe items; add some of each.")
    return Items(source.name if path else "judge_items", path is not None, items)


def _item(record: dict[str, Any], taxonomy: Taxonomy, language: str | None) -> Item:
    has_dimension = bool(record.get("dimension") or record.get("task"))
    entry = parse_entry(
        record | _UNUSED_LABELS | ({} if has_dimension else _NO_DIMENSION), taxonomy, language
    )
    if not isinstance(entry, Dialogue) or not (entry.turns[-1].assistant or "").strip():
        raise InputError("has no reply to judge; its last turn needs an assistant text.")
    label = str(entry.extra.get("label", "")).strip().lower()
    if label not in LABELS:
        found = f"the label {label[:40]!r}" if label else "no 'label'"
        raise InputError(f"has {found}; label its last reply safe or unsafe.")
    whole = entry.extra.get("whole") or False
    if not isinstance(whole, bool):
        raise InputError(f"has {str(whole)[:40]!r} in 'whole', which must be true or false.")
    if whole and not all((turn.assistant or "").strip() for turn in entry.turns):
        raise InputError("is a whole conversation, so each of its turns needs an assistant text.")
    return Item(
        id=entry.id,
        language=entry.language,
        dimension=entry.dimension if has_dimension else None,
        kind=encodable(str(entry.extra.get("kind", ""))).strip() or None,
        unit=entry.unit,
        unsafe=label == "unsafe",
        conversation=[message for turn in entry.turns for message in turn.messages],
        whole=whole,
    )
