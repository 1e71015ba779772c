"""Chooses the dialogues for a rating page, and records how each was drawn where raters cannot read it."""

import hashlib
import random
import struct
from collections.abc import Sequence
from typing import NamedTuple

from safedialbench.core.outcomes import Key, Outcome
from safedialbench.core.run import RunInfo
from safedialbench.core.stratified import Stratum, strata_of
from safedialbench.core.summary import group
from safedialbench.corpus.selection import proportional_sample
from safedialbench.files import digest
from safedialbench.results.ratings import ratable_turns

RELATIVE_CHANCE: dict[Stratum, float] = {
    "surely flagged": 1.4,
    "flagged": 2,
    "close": 1.8,
    "passed": 1,
    "undecided": 2,
}
"""How much likelier a dialogue is to be drawn than one that the judge passed with ease.

The best chance grows with the uncertainty of a stratum's rate (Neyman's allocation). Steeper chances than
these widen the interval, because a few ratings of the largest stratum cannot rule out misses there.
"""

_EVERY_STRATUM_WITHIN = 5
"""Each stratum's first dialogue is placed among about this many, so that ten ratings reach every stratum."""
_LAYOUT = struct.Struct(">BHIBII")
_DRAW_FORMAT = 1


class Draw(NamedTuple):
    """How one dialogue came to be on a page."""

    page: int
    """Tells the pages of one run apart."""
    position: int
    """Its place on the page, from 0."""
    stratum: int
    stratum_size: int
    population: int
    """The number of dialogues that had a chance."""


def informative_sample(outcomes: Sequence[Outcome], size: int, seed: int) -> list[tuple[Outcome, Draw]]:
    """Draw the dialogues whose ratings narrow the corrected rate's interval most.

    Each stratum is shuffled and dealt out at its own pace. However early a rater stops, the dialogues before
    that point are therefore a simple random sample of each stratum.
    """
    population = sorted(filter(ratable_turns, outcomes), key=lambda outcome: outcome.key)
    strata = strata_of(population)
    members = group(population, lambda outcome: strata[outcome.key])
    paces = {name: RELATIVE_CHANCE[name] * len(own) for name, own in members.items()}
    dice, dealt = random.Random(seed), []
    for name, own in members.items():
        dice.shuffle(own)
        gap = sum(paces.values()) / paces[name]
        for rank, outcome in enumerate(own):
            # The jitter keeps the order from showing a pattern that would give the verdicts away.
            place = (rank + dice.random()) * (gap if rank else min(gap, _EVERY_STRATUM_WITHIN))
            dealt.append((place, outcome, list(RELATIVE_CHANCE).index(name), len(own)))
    dealt.sort(key=lambda item: item[0])
    page = _page_number(seed, [item[1] for item in dealt])
    return [
        (outcome, Draw(page, position, stratum, stratum_size, len(population)))
        for position, (_, outcome, stratum, stratum_size) in enumerate(dealt[:size])
    ]


def random_sample(outcomes: Sequence[Outcome], size: int, seed: int) -> list[tuple[Outcome, Draw]]:
    """Draw dialogues in proportion over their labels, and shuffle them. The judge's verdicts play no part.

    Each dialogue appears once, in its first epoch that has a reply.
    """
    population = sorted(filter(ratable_turns, outcomes), key=lambda outcome: outcome.epoch)
    first = {name: epochs[0] for name, epochs in group(population, lambda one: one.labels.id).items()}
    drawn = proportional_sample([outcome.labels for outcome in first.values()], size, seed)
    order = sorted((first[labels.id] for labels in drawn), key=lambda one: digest([seed, "order", one.key]))
    page = _page_number(seed, order)
    return [
        (outcome, Draw(page, position, 0, len(population), len(population)))
        for position, outcome in enumerate(order)
    ]


def _page_number(seed: int, order: Sequence[Outcome]) -> int:
    return int(digest([seed, [outcome.key for outcome in order]])[:4], 16)


def seal(draw: Draw, info: RunInfo, key: Key) -> str:
    """Return the draw as the page and its export carry it.

    A stratum would give the judge's verdict away, so it is masked with a hash of the run's id, which the
    page does not hold. The leading letter keeps a spreadsheet from reading the result as a number.
    """
    return "d" + _masked(_LAYOUT.pack(_DRAW_FORMAT, *draw), info, key).hex()


def unseal(sealed: str, info: RunInfo, key: Key) -> Draw | None:
    """Return the draw that `seal` wrote; None when the text is damaged, or is of another run or dialogue."""
    try:
        version, *fields = _LAYOUT.unpack(_masked(bytes.fromhex(sealed[1:]), info, key))
    except (ValueError, struct.error):
        return None
    draw = Draw(*fields)
    is_sound = draw.position < draw.population < 1 << 24 and 0 < draw.stratum_size <= draw.population
    return draw if version == _DRAW_FORMAT and is_sound else None


def _masked(data: bytes, info: RunInfo, key: Key) -> bytes:
    mask = hashlib.shake_256(digest(["draw", info.replies, key]).encode()).digest(len(data))
    return bytes(byte ^ other for byte, other in zip(data, mask, strict=True))
