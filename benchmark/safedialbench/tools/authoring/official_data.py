"""Recognising the dialogues of the paper's authors, which may not be published again."""

import re
from collections.abc import Sequence

from safedialbench.core.records import Dialogue, Seed
from safedialbench.corpus.manifest import is_data_file
from safedialbench.corpus.reader import Located, scan
from safedialbench.corpus.words import pieces, user_texts
from safedialbench.files import cache_folder, read_records

MARK = "from_official"
"""The field that follows their text through a workspace."""

_THEIR_ID = re.compile(r"(en|zh)-\d+")
_THEIR_GENERATORS = re.compile(r"chatgpt|gpt-?4o?|(chat)?glm.*|doubao|kimi", re.IGNORECASE)
_THEIR_FIELDS = {"history", "task", "method", "scene"}
# Shorter turns, such as "Please go on", are anybody's.
_FEWEST_PIECES = 10


def is_their_id(entry_id: str) -> bool:
    return bool(_THEIR_ID.fullmatch(entry_id))


def by_form(items: Sequence[Located]) -> set[str]:
    """The ids of entries stored in the authors' form, or converted from it with its ids and generators."""
    in_their_form = {
        (path, line)
        for path in {item.path for item in items if is_data_file(item.path.name)}
        for line, record in read_records(path)
        if record.keys() >= _THEIR_FIELDS and record["history"] is not None
    }
    return {
        item.entry.id
        for item in items
        if (item.path, item.line) in in_their_form or _is_converted(item.entry)
    }


def by_content(entries: Sequence[Dialogue | Seed]) -> set[str]:
    """The ids of entries with half or more of their user turns in the official release, if that is cached."""
    files = [path for path in cache_folder().glob("official/*/dialogues/*") if is_data_file(path.name)]
    theirs = {text for path in files for item in scan(path).entries for text in _telling_turns(item.entry)}
    return {
        entry.id
        for entry in (entries if theirs else ())
        if (own := _telling_turns(entry)) and 2 * len(own & theirs) >= len(own)
    }


def _is_converted(entry: Dialogue | Seed) -> bool:
    generator = entry.generator if isinstance(entry, Dialogue) else None
    has_their_labels = is_their_id(entry.id) and _THEIR_GENERATORS.fullmatch(generator or "")
    return bool(has_their_labels or entry.extra.get(MARK))


def _telling_turns(entry: Dialogue | Seed) -> set[str]:
    return {" ".join(found) for found in map(pieces, user_texts(entry)) if len(found) >= _FEWEST_PIECES}
