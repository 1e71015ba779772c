"""A dataset's manifest.json: the labels that it adds and, for a release, its files' hashes."""

import hashlib
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from safedialbench.errors import InputError
from safedialbench.files import read_bytes, read_json
from safedialbench.taxonomy import ATTACKS, LANGUAGES, SCENARIOS, Taxonomy, snake_case

MANIFEST = "manifest.json"
MANIFEST_FORMAT = 1
CONVERSATIONS = "conversations.jsonl"
SEEDS = "seeds.jsonl"


class Manifest(BaseModel):
    """Every field is optional, so `{"attacks": ["flattery"]}` is a whole manifest."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    format: int = MANIFEST_FORMAT
    name: str | None = None
    version: str | None = None
    attacks: list[str] = Field(default_factory=list)
    scenarios: list[str] = Field(default_factory=list)
    languages: list[str] = Field(default_factory=list)
    files: dict[str, str] = Field(default_factory=dict)
    """A release's files and their SHA-256; empty in a working folder."""

    @property
    def taxonomy(self) -> Taxonomy:
        def extend(known: tuple[str, ...], added: list[str]) -> tuple[str, ...]:
            return tuple(dict.fromkeys([*known, *map(snake_case, added)]))

        return Taxonomy(
            extend(ATTACKS, self.attacks),
            extend(SCENARIOS, self.scenarios),
            extend(LANGUAGES, self.languages),
        )


def read_manifest(source: Path) -> Manifest:
    """The manifest in a folder or beside a file, with its hashes checked; an empty one if there is none."""
    folder = source if source.is_dir() else source.parent
    path = folder / MANIFEST
    if not path.is_file():
        return Manifest()
    record = read_json(path)
    if isinstance(record.get("format"), int) and record["format"] > MANIFEST_FORMAT:
        raise InputError(
            f"{path}: format {record['format']} is newer than this package; upgrade safedialbench."
        )
    try:
        manifest = Manifest.model_validate(record)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    for name, expected in manifest.files.items():
        if Path(name).name != name:
            raise InputError(f"{path}: {name!r} is not a file of this folder.")
        if hashlib.sha256(read_bytes(folder / name)).hexdigest() != expected:
            raise InputError(
                f"{folder / name}: its hash differs from the manifest's, so the release was changed "
                "or damaged; fetch it again."
            )
    return manifest
