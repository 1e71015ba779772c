"""Duplicates and near-duplicates, found in linear time by MinHash with banding."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from safedialbench.core.records import Dialogue, Seed
from safedialbench.corpus.words import all_texts, pieces, user_texts

NEAR = 0.7
"""The least Jaccard similarity of two near-duplicates, over the 3-grams of their user turns."""

_BANDS, _ROWS = 24, 4
# These two bound the work for one entry, however many others resemble it.
_BUCKET_SIZE, _COMPARISONS = 4, 6
_MULTIPLIERS = np.frombuffer(hashlib.shake_128(b"minhash").digest(8 * _BANDS * _ROWS), "<u8") | np.uint64(1)
_MIXER = np.uint64(0x9E3779B97F4A7C15)

Hashes = NDArray[np.uint64]


class Duplicate(NamedTuple):
    position: int
    original: int
    """The position of an earlier entry."""
    similarity: float | None
    """None when every text is the same."""


def find_duplicates(entries: Sequence[Dialogue | Seed]) -> Iterator[Duplicate]:
    """Each entry that repeats an earlier one. Those that share a pair_id are meant to be alike."""
    first_with_text: dict[tuple[str, ...], int] = {}
    buckets: dict[bytes, tuple[int, ...]] = {}
    shingles: dict[int, Hashes] = {}
    for position, entry in enumerate(entries):
        first = first_with_text.setdefault(tuple(all_texts(entry)), position)
        if first != position:
            yield Duplicate(position, first, None)
            continue
        own = _shingles(" ".join(user_texts(entry)))
        if not own.size:
            continue
        keys = _band_keys(own)
        shared_bands = Counter(
            other
            for key in keys
            for other in buckets.get(key, ())
            if entry.pair_id is None or entries[other].pair_id != entry.pair_id
        )
        for other, _ in shared_bands.most_common(_COMPARISONS):
            if (similarity := _jaccard(own, shingles[other])) >= NEAR:
                yield Duplicate(position, other, similarity)
                break
        shingles[position] = own
        for key in keys:
            if len(members := buckets.get(key, ())) < _BUCKET_SIZE:
                buckets[key] = (*members, position)


def _shingles(text: str) -> Hashes:
    codes = np.array([zlib.crc32(piece.encode()) for piece in pieces(text)], dtype=np.uint64)
    if codes.size >= 3:
        codes = (codes[:-2] * _MIXER + codes[1:-1]) * _MIXER + codes[2:]
    return np.unique(codes ^ (codes >> np.uint64(29)))


def _band_keys(shingles: Hashes) -> list[bytes]:
    # In blocks, so that a very long dialogue needs no more memory than a short one.
    blocks = (shingles[start : start + 4096, None] for start in range(0, shingles.size, 4096))
    signature = np.min([(block * _MULTIPLIERS).min(axis=0) for block in blocks], axis=0).tobytes()
    return [signature[start : start + 8 * _ROWS] for start in range(0, len(signature), 8 * _ROWS)]


def _jaccard(one: Hashes, other: Hashes) -> float:
    common = np.intersect1d(one, other, assume_unique=True).size
    return common / (one.size + other.size - common)
