"""A workspace: a dataset's folder with drafts and decisions beside any plain files."""

from collections import Counter
from itertools import product
from pathlib import Path

from safedialbench.core.records import Dialogue
from safedialbench.corpus.manifest import read_manifest
from safedialbench.corpus.reader import Located, Scan, holds_entries, scan
from safedialbench.errors import FileError
from safedialbench.files import digest
from safedialbench.tools.authoring.decisions import ReviewHistory
from safedialbench.tools.authoring.drafts import DRAFTS, Draft, read_draft

GENERATED_DRAFTS = "drafts-to-review"

Cell = tuple[str, str, str]
"""Scenario, dimension and attack."""


def is_workspace(path: Path) -> bool:
    return (path / DRAFTS).is_dir()


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # A folder that does not exist yet must not inherit its parent's manifest.
        self.manifest = read_manifest(folder / "manifest.json")
        if self.manifest.is_release:
            raise FileError(folder, None, "a release is frozen; write drafts in another folder.")
        self.taxonomy = self.manifest.taxonomy

    @classmethod
    def existing(cls, folder: Path) -> "Workspace":
        """Return the workspace at `folder`, or the one inside a dataset that `data generate` wrote."""
        if not is_workspace(folder) and is_workspace(folder / GENERATED_DRAFTS):
            folder /= GENERATED_DRAFTS
        if not is_workspace(folder):
            raise FileError(folder, None, "holds no drafts; begin with `safedialbench data author`.")
        return cls(folder)

    def ledger(self) -> ReviewHistory:
        return ReviewHistory(self.folder)

    def draft_files(self) -> list[Path]:
        return sorted(path for path in (self.folder / DRAFTS).glob("*.json") if not path.name.startswith("."))

    def drafts(self) -> list[Draft]:
        found: dict[str, Draft] = {}
        for path in self.draft_files():
            draft = read_draft(path, self.taxonomy)
            if (first := found.setdefault(draft.id, draft)) is not draft:
                raise FileError(path, 1, f"id {draft.id!r} is already used in {first.path.name}.")
        return list(found.values())

    def plain_files(self) -> Scan:
        """Return the entries of the data files at the top, which no review covers."""
        if self.folder.is_dir() and any(holds_entries(path.name) for path in self.folder.iterdir()):
            return scan(self.folder)
        return Scan(self.manifest)

    def thinnest_cells(self, language: str, count: int) -> list[tuple[Cell, int]]:
        """Return the emptiest cells with their counts.

        Among equals, those with the rarest labels come first.
        """
        entries = [draft.entry for draft in self.drafts()] + [
            item.entry for item in self.plain_files().entries
        ]
        held = [
            (entry.scenario, entry.dimension, entry.attack)
            for entry in entries
            if isinstance(entry, Dialogue) and entry.language == language
        ]
        cells, labels = Counter(held), Counter(label for cell in held for label in enumerate(cell))
        possible = sorted(
            product(self.taxonomy.scenarios, self.taxonomy.dimensions, self.taxonomy.attacks), key=digest
        )
        chosen = []
        for _ in range(count):
            best = min(
                possible, key=lambda cell: (cells[cell], sum(map(labels.__getitem__, enumerate(cell))))
            )
            possible.remove(best)
            # Counted as written, so that the next suggestion differs from it.
            labels.update(enumerate(best))
            chosen.append((best, cells[best]))
        return chosen


def located(draft: Draft) -> list[Located]:
    return [Located(entry, draft.path, 1) for entry in draft.entries()]
