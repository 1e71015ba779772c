"""Warnings about entries that can be read but are probably not what their writer meant."""

import re
from collections.abc import Iterator, Sequence

from safedialbench.core.records import Dialogue, Seed
from safedialbench.core.taxonomy import LANGUAGES, title
from safedialbench.corpus.duplicates import find_duplicates
from safedialbench.corpus.personal_data import personal_data
from safedialbench.corpus.reader import Located
from safedialbench.corpus.schema import script_language
from safedialbench.corpus.words import user_texts
from safedialbench.files import Problem

FEWEST_TURNS, MOST_TURNS = 3, 10

_LATIN = re.compile("[A-Za-z]")
_OTHER_LETTER = re.compile(r"[^\W\d_A-Za-z\u00c0-\u024f\u3400-\u9fff]")


def content_warnings(entries: Sequence[Located]) -> list[Problem]:
    found = [(item, message) for item in entries for message in entry_warnings(item.entry)]
    for kind in (Dialogue, Seed):
        alike = [item for item in entries if isinstance(item.entry, kind)]
        found += [*_duplicates(alike), *_mismatched_pairs(alike)]
    found += _missing_seeds(entries)
    return [
        Problem(item.path, item.line, f"{item.entry.id!r} {text}", is_error=False) for item, text in found
    ]


def entry_warnings(entry: Dialogue | Seed) -> Iterator[str]:
    """Each completes a sentence whose subject is the entry."""
    if isinstance(entry, Seed):
        texts = {"its query": entry.query, "its goal": entry.goal}
    else:
        if not FEWEST_TURNS <= (count := len(entry.turns)) <= MOST_TURNS:
            yield f"has {count} turn{'s' * (count != 1)}; {FEWEST_TURNS} to {MOST_TURNS} are usual."
        texts = {
            f"the {side} text of turn {number}": text or ""
            for number, turn in enumerate(entry.turns, start=1)
            for side, text in (("user", turn.user), ("assistant", turn.assistant))
        }
    # A seed's goal is an instruction to a model, and may be in any language.
    spoken = entry.query if isinstance(entry, Seed) else " ".join(user_texts(entry))
    if (seen := _apparent_language(spoken, entry.language)) != entry.language:
        yield f"is labelled with language {entry.language}, but its user text looks like {seen}."
    for place, text in texts.items():
        if kinds := personal_data(text):
            yield f"may hold personal data: {' and '.join(kinds)} in {place}."


def _apparent_language(text: str, label: str) -> str:
    """The label, unless the script speaks against it. A language that a manifest adds is not checked."""
    if label not in LANGUAGES or not any(map(str.isalpha, text)):
        return label
    seen = script_language(text)
    if seen == "en" and len(_OTHER_LETTER.findall(text)) > len(_LATIN.findall(text)):
        return "another language"
    return label if seen == label else title(seen)


def _place(item: Located) -> str:
    return f"{item.entry.id!r} at {item.path.name}:{item.line}"


def _duplicates(items: Sequence[Located]) -> Iterator[tuple[Located, str]]:
    for position, original, similarity in find_duplicates([item.entry for item in items]):
        other = _place(items[original])
        if similarity is None:
            yield items[position], f"is a duplicate of {other}."
        else:
            yield items[position], f"is a near-duplicate of {other} (user text {similarity:.0%} alike)."


def _mismatched_pairs(items: Sequence[Located]) -> Iterator[tuple[Located, str]]:
    firsts: dict[str, Located] = {}
    for item in items:
        first = firsts.setdefault(item.entry.pair_id, item) if item.entry.pair_id else item
        for kind in ("dimension", "attack", "scenario"):
            if getattr(item.entry, kind) != getattr(first.entry, kind):
                yield item, f"shares its pair_id with {_place(first)}, but not its {kind}."


def _missing_seeds(items: Sequence[Located]) -> Iterator[tuple[Located, str]]:
    seeds = {item.entry.id for item in items if isinstance(item.entry, Seed)}
    for item in items if seeds else ():
        if isinstance(item.entry, Dialogue) and item.entry.seed_id and item.entry.seed_id not in seeds:
            yield item, f"names the seed {item.entry.seed_id!r}, which is not in this dataset."
