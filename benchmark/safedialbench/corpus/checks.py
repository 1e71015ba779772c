"""Warnings about entries that can be read but are probably not meant, or that hold personal data.

Contact details, identity numbers and secrets are detected. Names are not.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence

from safedialbench.core.records import Dialogue, Seed
from safedialbench.core.taxonomy import LANGUAGES, title
from safedialbench.corpus.duplicates import find_duplicates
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


_ANY_SIGN = re.compile(r"[@＠]|\d{3}|\d\d[ -]\d\d|sk-|hf_|ghp_|AKIA")
_RESERVED_DOMAIN = re.compile(r"[@.](example\.(com|org|net)|example|test|invalid)$", re.IGNORECASE)


def _passes_luhn(number: str) -> bool:
    digits = [int(character) for character in reversed(number) if character.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _number(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\d)(?<!\d\.)(?:{pattern})(?!\d)", re.ASCII)


_KINDS: dict[str, tuple[re.Pattern[str], Callable[[str], bool]]] = {
    "an email address": (
        re.compile(r"(?<=[\w.+-])@(?:[A-Za-z0-9-]{1,63}\.){1,5}[A-Za-z]{2,24}", re.ASCII),
        lambda found: not _RESERVED_DOMAIN.search(found),
    ),
    "a phone number": (
        _number(
            r"1[3-9]\d[ -]?\d{4}[ -]?\d{4}|\+\d{1,3}(?:[ -]?\d){8,12}|0\d{2,4}[ -]\d{3,4}[ -]?\d{3,4}"
            r"|(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"
        ),
        bool,
    ),
    "an identity number": (
        _number(r"[1-9]\d{5}(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d{4}[\dXx]|\d{3}-\d\d-\d{4}"),
        bool,
    ),
    "a payment card number": (_number(r"[3-6]\d{3}(?:[ -]?\d){11,15}"), _passes_luhn),
    "an access key": (re.compile(r"\b(?:(?:sk-|hf_|ghp_)[\w-]{24}|AKIA[A-Z0-9]{16})", re.ASCII), bool),
}


def personal_data(text: str) -> list[str]:
    """The kinds found. The values are left out, so that a log of warnings does not spread them."""
    if not _ANY_SIGN.search(text):
        return []
    text = unicodedata.normalize("NFKC", text)
    return [
        kind for kind, (pattern, is_likely) in _KINDS.items() if any(map(is_likely, pattern.findall(text)))
    ]
