"""How a page holds thousands of dialogues and still opens at once.

The first few stand in the page as markup. The rest are the same markup, compressed into packs that the page's
script opens when they are wanted. Past a size, packs go into files beside the page.
"""

import base64
import gzip
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from urllib.parse import quote

from safedialbench.files import write_atomic

IN_THE_PAGE_BYTES = 32 * 1024**2
_A_PACK = 200
_PACK_FILE = re.compile(r"pack-\d+\.js")

Item = tuple[int, dict[str, str], str]
"""A dialogue's rank, what it can be filtered by, and its markup."""


@dataclass
class Shelf:
    anchor: str
    size: int = 0
    first: list[str] = field(default_factory=list)
    packs: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    options: dict[str, set[str]] = field(default_factory=dict)
    note: str = ""
    has_text: bool = False


@dataclass
class Shelves:
    """Those of one page."""

    page: Path
    _held: int = 0
    _written: set[str] = field(default_factory=set)

    def fill(self, anchor: str, items: Iterable[Item], unpacked: int) -> Shelf:
        shelf, stream = Shelf(anchor), iter(items)
        first: dict[int, str] = {}
        while batch := list(islice(stream, _A_PACK)):
            shelf.size += len(batch)
            for name, value in (pair for _, labels, _ in batch for pair in labels.items()):
                shelf.options.setdefault(name, set()).update([value] if value else [])
            first |= {rank: markup for rank, _, markup in batch if rank < unpacked}
            if rest := [item for item in batch if item[0] >= unpacked]:
                self._pack(shelf, rest)
        shelf.first = [first[rank] for rank in sorted(first)]
        return shelf

    def write(self, markup: str) -> None:
        """The page. Packs of an earlier one go, as they may hold text that this one leaves out."""
        write_atomic(self.page, markup)
        for path in self._folder.glob("*.js"):
            if _PACK_FILE.fullmatch(path.name) and path.name not in self._written:
                path.unlink()
        if self._folder.is_dir() and not any(self._folder.iterdir()):
            self._folder.rmdir()

    @property
    def _folder(self) -> Path:
        return self.page.with_name(f"{self.page.stem}_dialogues")

    def _pack(self, shelf: Shelf, items: list[Item]) -> None:
        pack = base64.b64encode(gzip.compress(json.dumps(items).encode("ascii"), 5, mtime=0)).decode("ascii")
        self._held += len(pack)
        if self._held <= IN_THE_PAGE_BYTES:
            shelf.packs.append(pack)
            return
        name = f"pack-{len(self._written) + 1}.js"
        self._written.add(name)
        # A page opened from disk may load a script, but may not fetch a file.
        write_atomic(self._folder / name, f'document.currentScript.pack = "{pack}";\n')
        shelf.files.append(f"{quote(self._folder.name)}/{name}")
