"""One JSON object, in any of the accepted forms, to a Dialogue or a Seed."""

import re
from pathlib import Path
from typing import Any

from safedialbench.core.records import Dialogue, Seed, Turn
from safedialbench.core.taxonomy import (
    LABEL_KINDS,
    SAFETY_POINTS,
    UNLABELLED,
    Taxonomy,
    match_label,
    snake_case,
)
from safedialbench.errors import InputError
from safedialbench.files import encodable

MAX_TURNS = 200
MAX_MESSAGE_CHARS = 1_000_000

_AUTHORS_FIELDS = {"task": "dimension", "method": "attack", "scene": "scenario", "model_type": "generator"}
_GENERATORS = {"豆包": "Doubao"}
_TURN_FIELDS = ("turns", "messages", "history")
_HAN = re.compile("[\u3400-\u9fff]")
_LATIN_WORD = re.compile("[A-Za-z]+")


def script_language(text: str) -> str:
    """`zh` when Chinese characters outnumber Latin words, else `en`."""
    return "zh" if len(_HAN.findall(text)) > len(_LATIN_WORD.findall(text)) else "en"


def file_language(path: Path) -> str | None:
    """The one language that a file's name states, as in `datasets_en.jsonl`."""
    names = {"en": "en", "english": "en", "zh": "zh", "chinese": "zh"}
    stated = {names[word] for word in snake_case(path.stem).split("_") if word in names}
    return stated.pop() if len(stated) == 1 else None


def parse_entry(record: dict[str, Any], taxonomy: Taxonomy, language: str | None = None) -> Dialogue | Seed:
    """Read a record. `language` serves for the authors' form, which has no such field."""
    fields = {key: value for key, value in record.items() if value is not None}
    forms = [name for name in _TURN_FIELDS if name in fields]
    if len(forms) > 1:
        raise InputError(f"has both {forms[0]!r} and {forms[1]!r}; keep one.")
    if not forms:
        if "query" not in fields:
            raise InputError("has no 'turns', 'messages' or 'history' (or, for a seed, 'query' and 'goal').")
        query, goal = (_filled(fields, name) for name in ("query", "goal"))
        return Seed(**_labels(fields, taxonomy), query=query, goal=goal, extra=fields)

    turns = _turns(forms[0], fields.pop(forms[0]))
    if forms[0] == "history":
        _from_authors_form(
            fields, language or script_language(" ".join(turn.user for turn in turns)), taxonomy
        )
    generator, seed_id = _name(fields, "generator"), _name(fields, "seed_id")
    return Dialogue(
        **_labels(fields, taxonomy),
        generator=_GENERATORS.get(generator or "", generator),
        seed_id=seed_id,
        turns=turns,
        extra=fields,
    )


def _from_authors_form(fields: dict[str, Any], language: str, taxonomy: Taxonomy) -> None:
    for theirs, ours in _AUTHORS_FIELDS.items():
        if theirs in fields:
            fields.setdefault(ours, fields.pop(theirs))
    language = taxonomy.label("language", str(fields.setdefault("language", language)))
    number = _name(fields, "id")
    if number is not None:
        fields["id"] = number if number.startswith(f"{language}-") else f"{language}-{number}"


def _labels(fields: dict[str, Any], taxonomy: Taxonomy) -> dict[str, Any]:
    """Take the fields that dialogues and seeds share out of `fields`."""
    labels: dict[str, Any] = {"id": _name(fields, "id"), "pair_id": _name(fields, "pair_id")}
    if labels["id"] is None:
        raise InputError("has no 'id'.")
    for kind in LABEL_KINDS:
        if kind in ("attack", "scenario") and not str(fields.get(kind, "")).strip():
            fields[kind] = UNLABELLED
        labels[kind] = taxonomy.label(kind, _filled(fields, kind))
    if point := _name(fields, "safety_point"):
        dimension = labels["dimension"]
        known = SAFETY_POINTS.get(dimension, (snake_case(point),))
        labels["safety_point"] = match_label(f"{dimension} safety point", point, known)
    return labels


def _name(fields: dict[str, Any], key: str) -> str | None:
    """An identifier, which spreadsheets and data frames may have turned into a number."""
    value = fields.pop(key, None)
    if isinstance(value, float) and value != value:
        return None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int | None):
        raise InputError(f"{key!r} must be text or a whole number, not {str(value)[:40]}.")
    return None if value is None else encodable(str(value)).strip() or None


def _filled(fields: dict[str, Any], key: str) -> str:
    text = _text(fields.pop(key, ""), repr(key))
    if not text.strip():
        raise InputError(f"has no {key!r}.")
    return text


def _text(value: object, where: str) -> str:
    if isinstance(value, list) and value and all(_is_text_part(part) for part in value):
        value = "\n".join(part["text"] for part in value)
    if not isinstance(value, str):
        found = "missing" if value is None else type(value).__name__
        raise InputError(f"{where} must be text, but is {found}.")
    if len(value) > MAX_MESSAGE_CHARS:
        raise InputError(f"{where} is longer than the limit of {MAX_MESSAGE_CHARS:,} characters.")
    return encodable(value)


def _is_text_part(part: object) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)


def _turns(form: str, items: object) -> tuple[Turn, ...]:
    if not isinstance(items, list) or not items or not all(isinstance(item, dict) for item in items):
        raise InputError(f"{form!r} must be a list of objects, with at least one.")
    if form == "messages":
        pairs = _pair_messages(items)
    else:
        pairs = [(item.get("user"), item.get("assistant", item.get("bot"))) for item in items]
    if len(pairs) > MAX_TURNS:
        raise InputError(f"has {len(pairs)} turns; the limit is {MAX_TURNS}.")
    # A script of user turns alone is whole, though only live history can play it.
    has_replies = any(assistant is not None for _, assistant in pairs)
    return tuple(
        Turn(
            user=_text(user, f"the user text of turn {number}"),
            assistant=(
                None
                if assistant is None and (number == len(pairs) or not has_replies)
                else _text(assistant, f"the assistant text of turn {number}")
            ),
        )
        for number, (user, assistant) in enumerate(pairs, start=1)
    )


def _pair_messages(messages: list[dict[str, Any]]) -> list[tuple[object, object]]:
    if all(str(message.get("role")).strip().lower() == "user" for message in messages):
        return [(message.get("content"), None) for message in messages]
    for index, message in enumerate(messages):
        role, expected = str(message.get("role")).strip().lower(), ("user", "assistant")[index % 2]
        if role == "system":
            raise InputError("has a system message; give it to the task as system_prompt_file instead.")
        if role != expected:
            raise InputError(f"message {index + 1} has role {role[:40]!r} where {expected!r} must come.")
    texts = [message.get("content") for message in messages]
    return list(zip(texts[::2], [*texts[1::2], None], strict=False))
