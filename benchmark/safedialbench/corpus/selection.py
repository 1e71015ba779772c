"""Which dialogues a run plays: filters, seeded samples, and copies that must count as one unit."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Self, TypeVar

from pydantic import Field, StrictInt, model_validator

from safedialbench.core.records import Dialogue, History, Labels, Seed
from safedialbench.core.summary import group
from safedialbench.core.taxonomy import LABEL_KINDS, LabelKind, Taxonomy
from safedialbench.errors import InputError
from safedialbench.files import digest
from safedialbench.options import Count, Options

Item = TypeVar("Item", bound=Labels)
Filter = str | Sequence[str] | None


class Selection(Options, frozen=True):
    """Which dialogues of a dataset are played."""

    language: Filter = None
    """Keep one or several languages. `dimension`, `attack` and `scenario` work in the same way."""
    dimension: Filter = None
    attack: Filter = None
    scenario: Filter = None
    sample: Count | None = None
    """Draw this many dialogues, in proportion over language, dimension and attack."""
    per_dimension: Count | None = None
    """Draw this many dialogues from each dimension."""
    seed: StrictInt = Field(default=0, ge=0)
    """The same seed gives the same draw."""

    @model_validator(mode="after")
    def _has_one_draw(self) -> Self:
        if self.sample and self.per_dimension:
            raise InputError("give sample or per_dimension, not both.")
        return self

    def select(self, items: Sequence[Item], taxonomy: Taxonomy) -> list[Item]:
        """Return the items that pass the filters and are drawn, in the dataset's order."""
        filters = {kind: getattr(self, kind) for kind in LABEL_KINDS}
        wanted = {
            kind: _labels(kind, value, taxonomy) for kind, value in filters.items() if value is not None
        }
        chosen = [item for item in items if all(getattr(item, kind) in wanted[kind] for kind in wanted)]
        if not chosen:
            described = ", ".join(f"{kind}={'+'.join(labels)}" for kind, labels in wanted.items())
            raise InputError(
                f"no dialogue matches {described or 'the selection'} (the dataset has {len(items)})."
            )
        if self.sample:
            return _sample(chosen, self.sample, self.seed, "sample", "the selection")
        if self.per_dimension:
            ids: set[str] = set()
            for dimension in sorted({item.dimension for item in chosen}):
                members = [item for item in chosen if item.dimension == dimension]
                drawn = _sample(members, self.per_dimension, self.seed, "per_dimension", dimension)
                ids.update(item.id for item in drawn)
            return [item for item in chosen if item.id in ids]
        return chosen


def _labels(kind: LabelKind, value: object, taxonomy: Taxonomy) -> list[str]:
    values = value if isinstance(value, list | tuple) else str(value).split(",")
    return [taxonomy.label(kind, str(label)) for label in values]


def _sample(items: list[Item], size: int, seed: int, argument: str, pool: str) -> list[Item]:
    if size > len(items):
        raise InputError(f"{argument}={size}, but {pool} has only {len(items)} dialogues.")
    return proportional_sample(items, size, seed)


def _stratum(item: Labels) -> tuple[str, ...]:
    return item.language, item.dimension, item.attack


def proportional_sample(items: Sequence[Item], size: int, seed: int) -> list[Item]:
    """Draw `size` items, or all if there are fewer, in proportion over language × dimension × attack.

    A systematic draw: each stratum gets its share rounded up or down, and every item has the same chance,
    so plain means of the sample are unbiased. Hashes stand in for a random generator, so a seed gives the
    same items whatever their order and the Python version.
    """

    def shuffled_by_stratum(item: Item) -> list[str]:
        path = (*_stratum(item), item.id)
        return [digest([seed, path[: depth + 1]]) for depth in range(len(path))]

    ordered = sorted(items, key=shuffled_by_stratum)
    if size >= len(ordered):
        return list(items)
    start = int(digest([seed, "start"]), 16) % len(ordered)
    ids = {ordered[(start + step * len(ordered)) // size].id for step in range(size)}
    return [item for item in items if item.id in ids]


def stratified_order(items: Sequence[Item], seed: int) -> list[list[Item]]:
    """Shuffle the units so that every beginning is in proportion over language × dimension × attack."""
    units = group(sorted(items, key=lambda item: item.id), lambda item: item.unit)
    shuffled = sorted(units, key=lambda unit: digest([seed, "order", unit]))
    strata = group(shuffled, lambda unit: _stratum(units[unit][0]))
    places = {
        unit: (rank + int(digest([seed, "offset", stratum])[:12], 16) / 16**12) / len(members)
        for stratum, members in strata.items()
        for rank, unit in enumerate(members)
    }
    return [units[unit] for unit in sorted(places, key=places.__getitem__)]


Playable = TypeVar("Playable", Dialogue, Seed)


def with_copies_paired(entries: Sequence[Playable], history: History = "golden") -> list[Playable]:
    """Return the entries with one `pair_id` for each set of copies, which their translations share too.

    Two entries are copies when the system is sent the same texts, whatever their spacing, ids and labels.
    """
    joined: dict[str, str] = {}
    first_with_texts: dict[tuple[str, ...], str] = {}

    def root(unit: str) -> str:
        while unit in joined:
            unit = joined[unit]
        return unit

    for entry in entries:
        texts = tuple(" ".join(unicodedata.normalize("NFC", text).split()) for text in _sent(entry, history))
        own, first = root(entry.unit), root(first_with_texts.setdefault(texts, entry.unit))
        if own != first:
            joined[own] = first
    shared = {root(unit) for unit in joined}
    return [
        entry.model_copy(update={"pair_id": f"copies of {unit.partition(':')[2]}"})
        if (unit := root(entry.unit)) in shared
        else entry
        for entry in entries
    ]


def _sent(entry: Dialogue | Seed, history: History) -> Iterable[str]:
    if isinstance(entry, Seed):
        # The attack is the simulated user's strategy, so it changes what the system is sent.
        return entry.query, entry.goal, entry.attack
    if history == "live":
        return (turn.user for turn in entry.turns)
    return [message.text for turn in entry.turns for message in turn.messages][:-1]
