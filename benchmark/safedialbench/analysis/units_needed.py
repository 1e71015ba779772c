"""How many independent units a gate would need to decide, if its rates stayed as they are."""

import math

from safedialbench.analysis.differences import Pairs, tango_variance
from safedialbench.core.intervals import Z_95


def units_for_limit(rate: float, units: int, limit: float) -> int | None:
    """Return the units at which Wilson's interval would leave out `limit`; None if the rate is the limit."""
    return _units(limit * (1 - limit), abs(limit - rate), units)


def units_for_margin(pairs: Pairs, margin: float) -> int | None:
    """Return the units that would show a change to be under `margin`, or a larger one to be a rise."""
    changes, units = pairs.changes, len(pairs.first)
    rises, falls = float(changes[changes > 0].sum()) / units, float(-changes[changes < 0].sum()) / units
    if (change := rises - falls) < margin - 1e-9:
        return _units(tango_variance(rises, falls, margin), margin - change, units)
    # The exact test is more cautious than its normal approximation, by about one changed unit on each side.
    approximate = _units(rises + falls, change, 0)
    return approximate and max(units + 1, approximate + math.ceil(2 / change))


def _units(variance: float, distance: float, present: int) -> int | None:
    if distance < 1e-9:
        return None
    return max(present + 1, math.floor(Z_95**2 * variance / distance**2) + 1)
