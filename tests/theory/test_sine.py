import math
from fractions import Fraction

import numpy as np
import pytest

from riskmin import RiskminError
from riskmin.theory import Sine, restriction, shatters, sine, sine_construction, vc_dimension


def by_sine(frequency, points):
    """Drop the whole turns in fractions, then ask the real sine."""
    return [int(math.sin(2 * math.pi * float(frequency * Fraction(x) % 1)) > 1e-14) for x in points]


def test_twelve_points_are_shattered():
    result = shatters(Sine(), 2 * np.pi * 10.0 ** -np.arange(1, 13))
    assert result and len(result.members) == 4096 and vc_dimension(Sine()) == math.inf


@pytest.mark.parametrize("seed", range(3))
def test_two_hundred_points_get_any_labeling(seed):
    labels = np.random.default_rng(seed).integers(2, size=200)
    points, member = sine_construction(labels)
    assert by_sine(member.frequency, points) == member(points).tolist() == labels.tolist()
    assert Sine().find_member(points, labels)(points).tolist() == labels.tolist()


def test_the_evidence_survives_a_check_in_floats():
    points = np.array([0.1, 0.01, 0.001, 0.0001, 0.00001])
    for labels, member in shatters(Sine(), points).members.items():
        assert tuple(np.sin(2 * np.pi * float(member.frequency) * points) > 0) == labels


@pytest.mark.parametrize("points", [[1, 2, 3, 4], [-2, 2, 3], [0, 1, 5], [-1, 2, -3, 4, 6], [3, 5, 7, 2]])
def test_small_integers_agree_with_trying_every_frequency(points):
    steps = 4 * math.lcm(*filter(None, points))
    expected = {tuple(by_sine(Fraction(step, steps), points)) for step in range(steps)}
    assert restriction(Sine(), points) == expected
    assert restriction(Sine(), [Fraction(x, 10**40) for x in points]) == expected


def test_unrelated_points_are_shattered_and_do_not_hide_related_ones():
    assert shatters(Sine(), np.random.default_rng(0).normal(size=6))
    assert shatters(Sine(), [1, np.nextafter(1, 2)])
    assert len(restriction(Sine(), [1, 2, 3, 4, math.pi])) == 2 * len(restriction(Sine(), [1, 2, 3, 4]))


def test_an_unsettled_search_says_so(monkeypatch):
    monkeypatch.setattr(sine, "_RESTARTS", 1)
    monkeypatch.setattr(sine, "_PROOF_LEAPS", 10)
    rng = np.random.default_rng(0)
    with pytest.raises(RiskminError, match="neither found"):
        Sine().find_member(rng.uniform(1, 2, 40), rng.integers(2, size=40))
