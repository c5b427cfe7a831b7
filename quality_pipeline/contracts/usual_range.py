"""The range in which a measure's next value is expected, from its earlier values."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from statistics import median

# Nothing is expected of fewer values than these: in all, and of the season (a weekday) that is judged.
MIN_VALUES, MIN_OF_SEASON = 7, 3
# Iglewicz and Hoaglin's cut-off for outliers, in standard deviations as estimated from the median deviation.
DEVIATIONS, MEDIAN_TO_STANDARD = 3.5, 1.4826
# However constant the history, a change of this share is ordinary.
LEAST_CHANGE = 0.1


def usual_range(history: Sequence[tuple[Hashable, float]], season: Hashable) -> tuple[float, float] | None:
    """`history` has each value with its season. None while it is too short.

    The centre is the season's median. The width comes from how far every value, of any season, lay from the median
    of the others in its season. Positive values are compared as ratios, so that the range never reaches zero.
    """
    own = [value for other, value in history if other == season]
    if len(history) < MIN_VALUES or len(own) < MIN_OF_SEASON:
        return None
    by_ratio = min(own) > 0
    seasons: dict[Hashable, list[float]] = {}
    for other, value in history:
        if value > 0 or not by_ratio:
            seasons.setdefault(other, []).append(math.log(value) if by_ratio else value)
    misses = [
        abs(value - median(values[:index] + values[index + 1 :]))
        for values in seasons.values()
        if len(values) > 1
        for index, value in enumerate(values)
    ]
    # A spread that is estimated from few values may well be too small.
    reach = DEVIATIONS * MEDIAN_TO_STANDARD * median(misses) * (1 + 2 / len(misses))
    centre = median(own)
    factor = math.exp(min(reach, 100))
    low, high = (centre / factor, centre * factor) if by_ratio else (centre - reach, centre + reach)
    least = abs(centre) * LEAST_CHANGE
    return min(low, centre - least), max(high, centre + least)
