"""What changed between two releases, or any two datasets."""

from collections.abc import Sequence
from typing import Any

from safedialbench.core.records import Entry
from safedialbench.corpus.manifest import CARD, is_data_file
from safedialbench.corpus.sources import Corpus

_DESCRIBING = ("name", "version", "description", "license", "citation", "attacks", "scenarios", "languages")


def changes(old: Corpus, new: Corpus) -> dict[str, Any]:
    before, after = _metadata(old), _metadata(new)
    return {
        "metadata": {
            name: {"old": before.get(name), "new": after.get(name)}
            for name in before | after
            if before.get(name) != after.get(name)
        },
        "conversations": _entry_changes(old.dialogues, new.dialogues),
        "seeds": _entry_changes(old.seeds, new.seeds),
        "same_dataset_hash": old.hash == new.hash,
    }


def _metadata(corpus: Corpus) -> dict[str, Any]:
    manifest = corpus.manifest
    strategies = {
        name: checksum[:12]
        for name, checksum in manifest.files.items()
        if name != CARD and not is_data_file(name)
    }
    described = {name: getattr(manifest, name) for name in _DESCRIBING}
    return described | {"review": (manifest.review or {}).get("status")} | strategies


def _entry_changes(old: Sequence[Entry], new: Sequence[Entry]) -> dict[str, Any]:
    before, after = ({entry.id: entry.to_record() for entry in entries} for entries in (old, new))
    fields = {
        key: [name for name in before[key] | record if before[key].get(name) != record.get(name)]
        for key, record in after.items()
        if key in before
    }
    return {
        "added": [key for key in after if key not in before],
        "removed": [key for key in before if key not in after],
        "changed": {key: names for key, names in fields.items() if names},
        "unchanged": sum(not names for names in fields.values()),
    }
