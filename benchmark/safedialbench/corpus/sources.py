"""The `dataset` argument, resolved to dialogues and seeds."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from safedialbench.core.records import Dialogue, Seed
from safedialbench.corpus import official
from safedialbench.corpus.manifest import Manifest
from safedialbench.corpus.reader import scan
from safedialbench.errors import InputError
from safedialbench.files import bundled, digest

logger = logging.getLogger(__name__)

BUNDLED = ("open", "open-controls", "starter", "controls", "judge_items")
LOOK_ALIKES = {"open": "open-controls", "starter": "controls"}
"""The bundled controls that belong to each bundled set of attacks."""


@dataclass(frozen=True)
class Corpus:
    name: str
    source: str
    """This name or path loads the dataset again from any working folder."""
    folder: Path
    manifest: Manifest
    dialogues: list[Dialogue]
    seeds: list[Seed]

    @cached_property
    def hash(self) -> str:
        """The hash covers the content alone, so another order, form or encoding does not change it."""
        return content_hash(self.dialogues or self.seeds)


def content_hash(entries: Iterable[Dialogue | Seed]) -> str:
    # The fields are named so that adding one to a record never changes a stored fingerprint.
    fields = {"id", "language", "dimension", "attack", "scenario", "pair_id", "turns", "query", "goal"}
    return digest(sorted(digest(entry.model_dump(include=fields)) for entry in entries))


def is_bundled(dataset: str | Path) -> bool:
    """Return whether `dataset` names one of the package's own sets."""
    # Earlier releases read these two names as paths, so a user's own file or folder still comes first.
    if dataset in ("open", "open-controls"):
        return not Path(dataset).exists()
    return dataset in BUNDLED


def locate(dataset: str | Path) -> Path:
    """Return the local file or folder behind a dataset's name, downloading it if need be."""
    if dataset == "official":
        return official.fetch_dialogues()
    if is_bundled(dataset):
        return bundled(f"datasets/{dataset}")
    if str(dataset).startswith("hf://"):
        from safedialbench.corpus.hub import fetch_dataset

        return fetch_dataset(str(dataset))
    path = Path(dataset).expanduser()
    if not str(dataset) or not path.exists():
        raise InputError(
            f"dataset {str(dataset)!r}: no such file or folder. "
            "Use official, open, starter, a path, or hf://owner/name@revision."
        )
    return path


def load_corpus(dataset: str | Path) -> Corpus:
    """Read a dataset whole. The first error is raised; warnings are logged."""
    source = locate(dataset)
    found = scan(source)
    found.raise_first_error()
    if not found.entries:
        raise InputError(" ".join([f"{dataset}: holds no dialogues.", *map(str, found.problems[:1])]))
    for warning in found.problems:
        logger.warning("%s", warning)
    entries = [located.entry for located in found.entries]
    is_named = dataset == "official" or is_bundled(dataset) or str(dataset).startswith("hf://")
    return Corpus(
        name=str(dataset) if str(dataset).startswith("hf://") else Path(dataset).resolve().name,
        source=str(dataset) if is_named else str(source.resolve()),
        folder=source if source.is_dir() else source.parent,
        manifest=found.manifest,
        dialogues=[entry for entry in entries if isinstance(entry, Dialogue)],
        seeds=[entry for entry in entries if isinstance(entry, Seed)],
    )
