import math

import numpy as np
import pytest
from scipy.stats import binomtest

from ringmatch.evals import stats
from ringmatch.evals.runs import sample_indices


@pytest.mark.parametrize("count", [1, 2, 7, 30])
def test_values_are_the_plain_mean_and_median(count):
    rng = np.random.default_rng(count)
    values, places = rng.exponential(5, count), rng.integers(4, size=count).astype(str)
    assert stats.mean(values, places).value == pytest.approx(values.mean())
    assert stats.median(values, places).value == pytest.approx(np.median(values))


def test_intervals_hold_the_truth_when_places_err_together(monkeypatch):
    monkeypatch.setattr(stats, "RESAMPLES", 300)
    rng, places = np.random.default_rng(0), np.repeat(np.arange(8), 20).astype(str)
    held = 0
    for _ in range(150):
        estimate = stats.mean(np.repeat(rng.normal(size=8), 20) + rng.normal(size=160), places)
        held += estimate.low < 0 < estimate.high
    assert 0.9 <= held / 150 < 1


def test_ten_of_ten_is_not_a_certainty():
    estimate = stats.share([True] * 10, list("abcdefghij"))
    assert estimate.low == pytest.approx(binomtest(10, 10).proportion_ci(method="wilson").low)


def test_undefined_figures_are_none():
    assert stats.mean([], []) == stats.median([1, math.inf], ["a", "a"]) == stats.Estimate()
    assert stats.share([1, 0], ["a", "a"]) == stats.Estimate(value=0.5)


def test_a_larger_sample_holds_the_smaller():
    assert set(sample_indices(100, 10)) < set(sample_indices(100, 30))
    assert sample_indices(5, None) == sample_indices(5, 9) == [0, 1, 2, 3, 4]
