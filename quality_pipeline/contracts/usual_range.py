"""The range in which a measure's next value is expected, from its earlier values."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from statistics import median

# Nothing is expected of fewer values than these: in all, and of the season (a weekday) that is judged.
MIN_VALUES, MIN_OF_SEASON = 7, 3
# The present level is the median of this many values, so it follows growth and ignores a few odd ones.
RECENT = 14
# Iglewicz and Hoaglin's cut-off for outliers, in standard deviations as estimated from the median deviation.
DEVIATIONS, MEDIAN_TO_STANDARD = 3.5, 1.4826
# However constant the history, a change of this share is ordinary.
LEAST_CHANGE = 0.1

Values = Sequence[tuple[Hashable, float]]


def usual_range(history: Values, season: Hashable, *, whole: bool = False) -> tuple[float, float] | None:
    """`history` has each value with its season, oldest first. None while it is too short.

    The centre is the recent level, adjusted for the season. The width comes from how far that way of guessing missed
    the earlier values. Positive values are compared as ratios, so that the range never reaches zero.
    """
    own = [value for other, value in history if other == season]
    if len(history) < MIN_VALUES or len(own) < MIN_OF_SEASON:
        return None
    by_ratio = min(own) > 0
    usual, levels = _adjusted([(s, math.log(v)) for s, v in history if v > 0] if by_ratio else history, season)
    centre = usual + median(levels[-RECENT:])
    centre = math.exp(min(centre, 700)) if by_ratio else centre
    miss = median(abs(level - median(_neighbours(levels, index))) for index, level in enumerate(levels))
    if whole and len(set(own)) > 1:  # small counts tie so often that their median miss can be zero
        miss = max(miss, math.log1p(1 / centre) if by_ratio else 1)
    # A spread that is estimated from few values may well be too small.
    reach = DEVIATIONS * MEDIAN_TO_STANDARD * miss * (1 + 2 / len(levels))
    # A rise is measured in square roots, on which counts vary evenly. As a ratio, a noisy one could triple unseen.
    low, high = (
        (centre * math.exp(-reach), centre * (1 + reach / 2) ** 2) if by_ratio else (centre - reach, centre + reach)
    )
    least = max(abs(centre) * LEAST_CHANGE, 1 if whole else 0)
    return min(low, centre - least), max(high, centre + least)


def recurring_range(spikes: Sequence[float], usual: tuple[float, float]) -> tuple[float, float]:
    """Where the next of these spikes is expected: around them, as widely for their size as the `usual` values vary."""
    reach, centre = (usual[1] - usual[0]) / 2, abs(usual[1] + usual[0]) / 2
    share = min(max(reach / centre, 2 * LEAST_CHANGE), 0.5) if centre else 0.5
    return min(spikes) - abs(min(spikes)) * share, max(spikes) + abs(max(spikes)) * share


def _adjusted(history: Values, season: Hashable) -> tuple[float, list[float]]:
    """What is usual in `season`, and how far each value lies above what the others of its own season make usual."""
    seasons: dict[Hashable, dict[int, float]] = {}
    for index, (name, value) in enumerate(history):
        seasons.setdefault(name, {})[index] = value
    if len(seasons) == 1:
        return 0, [value for _, value in history]
    return median(seasons[season].values()), [
        value - median(other for place, other in seasons[name].items() if place != index)
        for index, (name, value) in enumerate(history)
        if len(seasons[name]) > 1
    ]


def _neighbours(levels: list[float], index: int) -> list[float]:
    """The recent values before one. The earliest borrow from those after them."""
    return levels[index - RECENT : index] if index >= RECENT else levels[:index] + levels[index + 1 : RECENT + 1]
