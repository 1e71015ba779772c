"""A dataset's manifest.json: the labels that it adds and, for a release, its files' hashes."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from safedialbench.core.taxonomy import ATTACKS, DIMENSIONS, LANGUAGES, SCENARIOS, Taxonomy, snake_case
from safedialbench.errors import FileError, unknown
from safedialbench.files import encodable, read_bytes, read_json, validated

MANIFEST = "manifest.json"
MANIFEST_FORMAT = 1
CONVERSATIONS = "conversations.jsonl"
SEEDS = "seeds.jsonl"
CARD = "README.md"
CARD_MARK = "<!-- A safedialbench release: manifest.json holds the hash of every file. -->"
DATA_SUFFIXES = (".jsonl", ".ndjson", ".json", ".parquet")

_BLANK_CHECKSUM = b"0" * 64
_DAMAGED = "so the release was changed or damaged; fetch it again."


class Manifest(BaseModel):
    """Every field is optional, so `{"attacks": ["flattery"]}` is a whole manifest."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    format: int = MANIFEST_FORMAT
    name: str | None = None
    version: str | None = None
    attacks: list[str] = Field(default_factory=list)
    scenarios: list[str] = Field(default_factory=list)
    languages: list[str] = Field(default_factory=list)
    dimensions: list[str] = Field(default_factory=list)
    """Each has its rubric in NAME.md."""
    counts: dict[str, Any] | None = None
    files: dict[str, str] = Field(default_factory=dict)
    """A release's files and their SHA-256; empty in a working folder."""
    checksum: str | None = None
    """SHA-256 of a release's manifest.json itself, taken with this value as 64 zeros."""
    description: str | None = None
    license: str | None = None
    citation: str | None = None
    model_review: str | None = None
    """How a model reviewed the entries, for the card. It never counts as people's review."""
    notes: list[str] = Field(default_factory=list)
    """Further paragraphs for the card."""
    provenance: dict[str, Any] | None = None
    review: dict[str, Any] | None = None

    @property
    def is_release(self) -> bool:
        # Two signs, so that damage to one key's name cannot switch the checks off.
        return self.checksum is not None or (self.provenance is not None and bool(self.files))

    @property
    def taxonomy(self) -> Taxonomy:
        def extend(known: tuple[str, ...], added: list[str]) -> tuple[str, ...]:
            return tuple(dict.fromkeys([*known, *map(snake_case, added)]))

        return Taxonomy(
            extend(ATTACKS, self.attacks),
            extend(SCENARIOS, self.scenarios),
            extend(LANGUAGES, self.languages),
            extend(DIMENSIONS, self.dimensions),
        )


def seal(record: dict[str, Any]) -> bytes:
    """The bytes of a release's manifest.json, ending with their own checksum."""
    text = json.dumps(record | {"checksum": _BLANK_CHECKSUM.decode()}, indent=2, ensure_ascii=False) + "\n"
    blank = encodable(text).encode("utf-8")
    return sha256(blank).encode().join(blank.rsplit(_BLANK_CHECKSUM, 1))


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def is_data_file(name: str) -> bool:
    return name.lower().endswith(DATA_SUFFIXES) and name != MANIFEST and not name.startswith(".")


def read_manifest(source: Path) -> Manifest:
    """The manifest in a folder or beside a file, with its hashes checked; an empty one if there is none."""
    folder = source if source.is_dir() else source.parent
    path = folder / MANIFEST
    if not path.is_file():
        if (folder / CARD).is_file() and CARD_MARK.encode() in read_bytes(folder / CARD):
            raise FileError(
                path, None, f"missing from this release; fetch it again, or delete {CARD} to edit the files."
            )
        return Manifest()
    manifest = parse_manifest(path)
    for name, expected in manifest.files.items():
        if not (folder / name).is_file():
            raise FileError(folder / name, None, f"missing, though the manifest lists it, {_DAMAGED}")
        if sha256(read_bytes(folder / name)) != expected:
            raise FileError(folder / name, None, f"its hash differs from the manifest's, {_DAMAGED}")
    if manifest.is_release:
        for name in sorted({child.name for child in folder.iterdir()} - set(manifest.files)):
            # A Markdown file would replace the description of an attack, or a rubric.
            if is_data_file(name) or (name.endswith(".md") and not name.startswith(".")):
                raise FileError(
                    folder / name, None, "not part of this release, which is frozen; move it out."
                )
    return manifest


def parse_manifest(path: Path) -> Manifest:
    """A manifest, checked against its own checksum but not against the files that it lists."""
    record = read_json(path)
    if isinstance(record.get("format"), int) and record["format"] > MANIFEST_FORMAT:
        raise FileError(
            path, None, f"format {record['format']} is newer than this package; upgrade safedialbench."
        )
    manifest = validated(Manifest, record, path)
    if manifest.is_release:
        claimed = manifest.checksum or "missing"
        blank = _BLANK_CHECKSUM.join(read_bytes(path).rsplit(claimed.encode("ascii", "replace"), 1))
        if sha256(blank) != claimed:
            raise FileError(path, None, f"its hash differs from its own checksum, {_DAMAGED}")
    elif manifest.model_extra:
        raise FileError(path, None, f"{unknown('key', min(manifest.model_extra), Manifest.model_fields)}")
    for name in manifest.files:
        if Path(name).name != name or name in ("", "..") or "\0" in name:
            raise FileError(path, None, f"{name!r} is not a file of this folder.")
    return manifest


def read_release(folder: Path) -> Manifest:
    """Like `read_manifest`, for a folder that must be a release."""
    manifest = read_manifest(folder) if folder.is_dir() else Manifest()
    if not manifest.is_release:
        raise FileError(folder, None, "not a release; make one with `safedialbench data release`.")
    return manifest
