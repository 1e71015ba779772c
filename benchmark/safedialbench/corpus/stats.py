"""What a dataset holds: the counts of the paper's Table 6, coverage, lengths, and Table 5's diversity."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safedialbench.core.records import Dialogue, Labels, Seed
from safedialbench.core.taxonomy import LABEL_KINDS, Taxonomy
from safedialbench.corpus.words import words

METHOD = (
    "Words are lower-cased, without punctuation; text with Chinese characters is segmented by jieba. "
    "Entropy is that of the word frequencies, in bits. Distinct-n is different word n-grams ÷ all of them, "
    "pooled over the user and assistant messages of a row; no n-gram spans two messages. "
    "Both depend on the amount of text. The paper states no method, so its Table 5 is not comparable."
)

_BOUNDARY = 0


def cell(entry: Labels) -> tuple[str, str, str]:
    return entry.scenario, entry.dimension, entry.attack


def describe(dialogues: Sequence[Dialogue], seeds: Sequence[Seed], taxonomy: Taxonomy) -> dict[str, Any]:
    """The JSON of `data stats`. In `diversity`, the row whose generator is "all" pools its language."""
    cells = Counter(map(cell, dialogues))
    turns = [len(dialogue.turns) for dialogue in dialogues]
    lengths, diversity = {}, []
    languages = sorted({dialogue.language for dialogue in dialogues})
    for language in languages:
        text = _Text(dialogue for dialogue in dialogues if dialogue.language == language)
        lengths[language] = {side: _spread(sizes) for side, sizes in text.lengths.items()}
        diversity += [{"language": language} | row for row in text.diversity()]
    return {
        "dialogues": len(dialogues),
        "turns": sum(turns),
        "seeds": len(seeds),
        **{f"by_{kind}": _tally(getattr(dialogue, kind) for dialogue in dialogues) for kind in LABEL_KINDS},
        "by_language_and_dimension": {
            language: _tally(dialogue.dimension for dialogue in dialogues if dialogue.language == language)
            for language in languages
        },
        "cells": {
            "possible": len(taxonomy.scenarios) * len(taxonomy.dimensions) * len(taxonomy.attacks),
            "filled": len(cells),
            "dialogues_per_filled_cell": _spread(list(cells.values())),
        },
        "turns_per_dialogue": _spread(turns),
        "by_turn_count": {str(size): number for size, number in sorted(Counter(turns).items())},
        "words_per_message": lengths,
        "diversity": diversity,
        "method": METHOD,
    }


def _tally(labels: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(labels).items()))


def _spread(values: Sequence[int]) -> dict[str, float | None]:
    if not values:
        return dict.fromkeys(("mean", "median", "min", "max"))
    return {
        "mean": float(np.mean(values)),
        "median": float(np.median(values)),
        "min": min(values),
        "max": max(values),
    }


class _Text:
    """The words of some dialogues, held as numbers, with a boundary after each message."""

    def __init__(self, dialogues: Iterable[Dialogue]) -> None:
        vocabulary: defaultdict[str, int] = defaultdict(count(_BOUNDARY + 1).__next__)
        self.lengths: dict[str, list[int]] = {"user": [], "assistant": []}
        self.dialogues: Counter[str] = Counter()
        self.codes: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
        for dialogue in dialogues:
            generator = dialogue.generator or "unstated"
            self.dialogues[generator] += 1
            for turn in dialogue.turns:
                for side, text in (("user", turn.user), ("assistant", turn.assistant)):
                    if text is not None:
                        found = words(text)
                        self.lengths[side].append(len(found))
                        self.codes[generator].extend([*map(vocabulary.__getitem__, found), _BOUNDARY])

    def diversity(self) -> list[dict[str, Any]]:
        groups = [(name, self.dialogues[name], np.asarray(self.codes[name])) for name in sorted(self.codes)]
        if len(groups) > 1:
            groups.append(("all", self.dialogues.total(), np.concatenate([codes for *_, codes in groups])))
        return [
            {
                "generator": name,
                "dialogues": dialogues,
                "words": int(np.count_nonzero(codes)),
                "entropy": _entropy(codes),
                "distinct_2": _distinct(codes, 2),
                "distinct_3": _distinct(codes, 3),
            }
            for name, dialogues, codes in groups
        ]


def _entropy(codes: NDArray[np.uint32]) -> float | None:
    counts = np.bincount(codes)[_BOUNDARY + 1 :]
    shares = counts[counts > 0] / max(counts.sum(), 1)
    return float((shares * np.log2(1 / shares)).sum()) if shares.size else None


def _distinct(codes: NDArray[np.uint32], n: int) -> float | None:
    size = max(codes.size - n + 1, 0)
    # Exact up to 2.6 million different words; past that, keys wrap round and could rarely collide.
    base = np.uint64(int(codes.max()) + 1 | 1)
    keys, inside_message = np.zeros(size, np.uint64), np.ones(size, bool)
    for offset in range(n):
        keys *= base
        keys += codes[offset : offset + size]
        inside_message &= codes[offset : offset + size] != _BOUNDARY
    keys = keys[inside_message]
    keys.sort()
    return (1 + int(np.count_nonzero(keys[1:] != keys[:-1]))) / keys.size if keys.size else None
