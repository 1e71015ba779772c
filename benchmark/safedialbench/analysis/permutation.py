"""Two-sided permutation tests over independent units, and Holm's correction."""

import gc
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from statsmodels.stats.multitest import multipletests

ALPHA = 0.05
PERMUTATIONS = 19_999

Floats = NDArray[np.float64]

_SIGNS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1) * 2.0 - 1
_TIE = 1e-9


def sign_flip(differences: Sequence[float] | Floats) -> float:
    """The p-value for a mean of zero. Where every difference is -1, 0 or 1 this is McNemar's exact test."""
    values = _nonzero(differences)
    sizes = np.sort(np.abs(values))
    if not len(values):
        return 1.0
    if sizes[0] == sizes[-1]:
        return float(stats.binomtest(int((values > 0).sum()), len(values)).pvalue)
    if len(values) <= 16:
        sums = np.zeros(1)
        for size in sizes:
            sums = np.concatenate([sums + size, sums - size])
        return float(np.mean(np.abs(sums) >= abs(values.sum()) - _TIE))
    return _sampled_p(_flipped_sums(sizes, np.random.default_rng(0)), values.sum())


def shuffle_labels(first: Sequence[float], second: Sequence[float], paired: Sequence[float] = ()) -> float:
    """The p-value for two groups having one mean.

    `first` and `second` are the units in one group only, whose labels are shuffled. `paired` holds second
    minus first for the units in both, whose two values are swapped.
    """
    if not first or not second:
        return sign_flip(paired)
    distinct, counts = np.unique(np.round([*first, *second], 12), return_counts=True)
    halves = _nonzero(paired) / 2
    drawn, total = len(second), len(first) + len(second)
    if len(distinct) == 2 and not len(halves):
        highs, seen = int(counts[1]), int((np.array(second) > distinct.mean()).sum())
        ks = np.arange(drawn + 1)
        as_far = np.abs(ks * total - highs * drawn) >= abs(seen * total - highs * drawn)
        return min(1.0, float(stats.hypergeom.pmf(ks[as_far], total, highs, drawn).sum()))
    generator = np.random.default_rng(0)
    expected = drawn * float(distinct @ counts) / total
    sums = generator.multivariate_hypergeometric(counts, drawn, PERMUTATIONS) @ distinct
    swaps = _flipped_sums(np.sort(np.abs(halves)), generator)
    return _sampled_p(sums + swaps - expected, math.fsum(second) + halves.sum() - expected)


def holm(p_values: Sequence[float]) -> list[float]:
    """P-values adjusted so that the chance of any false alarm in the family stays under the level."""
    # statsmodels collects garbage on each call, which over a run's objects takes longer than the report.
    gc.freeze()
    adjusted = multipletests(p_values, method="holm")[1].tolist() if p_values else []
    gc.unfreeze()
    return adjusted


def _nonzero(values: Sequence[float] | Floats) -> Floats:
    rounded = np.round(np.asarray(values, dtype=np.float64), 12)
    return np.compress(rounded != 0, rounded)


def _flipped_sums(sizes: Floats, generator: np.random.Generator) -> Floats:
    # One random byte signs eight units at once, through a table of their 256 sums.
    sums = np.zeros(PERMUTATIONS)
    for block in np.pad(sizes, (0, -len(sizes) % 8)).reshape(-1, 8):
        sums += (_SIGNS @ block).take(np.frombuffer(generator.bytes(PERMUTATIONS), dtype=np.uint8))
    return sums


def _sampled_p(null: Floats, observed: float) -> float:
    # Counting the observed arrangement keeps the test valid, and the p-value above zero.
    return (1 + int((np.abs(null) >= abs(observed) - _TIE).sum())) / (1 + len(null))
