"""Estimates with 95% intervals. Whole places are resampled, since their cases err together."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from ringmatch.data.records import Record

RESAMPLES = 2000

Values = Sequence[float] | np.ndarray
Places = Sequence[str] | np.ndarray


class Estimate(Record):
    """`value` is None where it is undefined, and the bounds where there is only one place."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


def mean(values: Values, places: Places) -> Estimate:
    if len(values) == 0:
        return Estimate()
    clusters = np.unique(places, return_inverse=True)[1]
    sums, sizes = np.bincount(clusters, values), np.bincount(clusters)
    return _bootstrap(lambda draws: draws @ sums / (draws @ sizes), len(sizes))


def share(hits: Values, places: Places) -> Estimate:
    """Never narrower than Wilson's interval: resampling alone calls 10 of 10 a certainty."""
    estimate = mean(hits, places)
    if estimate.value is None or estimate.low is None or estimate.high is None:
        return estimate
    value, pad = estimate.value, ndtri(0.975) ** 2 / len(hits)
    reach = math.sqrt(pad * value * (1 - value) + pad**2 / 4)
    low, high = ((value + pad / 2 + side * reach) / (1 + pad) for side in (-1, 1))
    return Estimate(value=value, low=min(estimate.low, low), high=max(estimate.high, high))


def median(values: Values, places: Places) -> Estimate:
    """Values may be infinite; a result that is infinite becomes None."""
    if len(values) == 0:
        return Estimate()
    order = np.argsort(values)
    ordered = np.asarray(values)[order]
    clusters = np.unique(places, return_inverse=True)[1][order]

    def weighted_median(draws: np.ndarray) -> float:
        counts = draws[clusters].cumsum()
        return ordered[counts.searchsorted([(counts[-1] + 1) // 2, counts[-1] // 2 + 1])].mean()

    return _bootstrap(weighted_median, int(clusters.max()) + 1)


def _bootstrap(statistic: Callable[[np.ndarray], float], count: int) -> Estimate:
    """`statistic` is given how many times each of `count` places was drawn."""
    figures = {"value": statistic(np.ones(count, int))}
    if count > 1:
        rng = np.random.default_rng(0)
        resampled = [
            statistic(np.bincount(rng.integers(count, size=count), minlength=count))
            for _ in range(RESAMPLES)
        ]
        # Plain percentiles are too narrow for few places, so take them as far out as Student's t.
        tail = ndtr(stdtrit(count - 1, 0.025) * math.sqrt(count / (count - 1)))
        figures["low"], figures["high"] = np.quantile(resampled, [tail, 1 - tail], method="nearest")
    return Estimate(**{name: figure for name, figure in figures.items() if math.isfinite(figure)})


def grouped[Item, Key](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def flattened(figures: dict[str, Any]) -> dict[str, Any]:
    """For JSON: each estimate becomes its value, and its bounds go under `intervals`."""
    estimates = {name: each for name, each in figures.items() if isinstance(each, Estimate)}
    intervals = {name: [e.low, e.high] for name, e in estimates.items() if e.low is not None}
    return figures | {name: e.value for name, e in estimates.items()} | {"intervals": intervals}
