import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.preprocessing import PolynomialFeatures

from riskmin import RiskminError, theory
from riskmin.theory import Boxes, Halfspaces, Intervals, PolynomialSigns, Thresholds, restriction, shatters

TRIANGLE = np.array([[0.0, 0], [1, 0], [0, 1]])
MEMORIZERS = [theory.NearestNeighbor(), theory.GaussianKernel()]


def labelings(n):
    return list(itertools.product((0, 1), repeat=n))


def by_highs(points, degree):
    features = PolynomialFeatures(degree).fit_transform(points)

    def feasible(labels):
        signed = (1 - 2 * np.array(labels))[:, None] * features
        return linprog(0 * features[0], signed, -np.ones(len(points)), bounds=(None, None)).status == 0

    return set(filter(feasible, labelings(len(points))))


def test_three_points_are_shattered_and_the_planes_check_out_in_fractions():
    result = shatters(Halfspaces(2), TRIANGLE)
    assert result and result.counterexample is None and set(result.members) == set(labelings(3))
    for labels, member in result.members.items():
        b, w1, w2 = member.coefficients
        assert tuple(b + w1 * Fraction(u) + w2 * Fraction(v) > 0 for u, v in TRIANGLE) == labels


def test_no_four_points_of_a_grid_or_at_random_are_shattered():
    grid = list(itertools.product(range(3), repeat=2))
    random = np.random.default_rng(0).normal(size=(50, 4, 2))
    for points in [*itertools.combinations_with_replacement(grid, 4), *random]:
        result = shatters(Halfspaces(2), points)
        assert not result and not result.members
    assert result.counterexample not in by_highs(points, 1)


@pytest.mark.parametrize("scale", [1e-300, 1e-9, 1, math.pi, 1e9, 1e300])
def test_the_answer_does_not_depend_on_scale(scale):
    assert shatters(Halfspaces(2), TRIANGLE * scale)
    assert shatters(Halfspaces(2), TRIANGLE * [scale, 1 / scale])
    assert shatters(Halfspaces(2), np.array([[0, 0], [1, 2], [2, 4]]) * scale).counterexample == (0, 1, 0)


def test_collinear_means_exactly_collinear():
    assert not shatters(Halfspaces(2), [[0.1, 0.3], [0.2, 0.6], [0.3, 0.9]])
    assert not shatters(Halfspaces(2), [[Fraction(k, 3), Fraction(k, 7)] for k in (1, 2, 5)])
    assert shatters(Halfspaces(2), [[0, 0], [1, np.nextafter(1, 2)], [2, 2]])
    assert shatters(Halfspaces(2), TRIANGLE + 1e15)
    assert shatters(Intervals(), [2**70, 2**70 + 1])
    assert shatters(Intervals(), np.array([2**60, 2**60 + 1]))


@pytest.mark.parametrize(
    "cls",
    [Thresholds(), Intervals(), Boxes(1), Halfspaces(1), PolynomialSigns(1, 3), theory.Sine(), *MEMORIZERS],
)
def test_a_repeated_point_has_one_label(cls):
    assert restriction(cls, [0.7, 0.7]) == {(0, 0), (1, 1)}
    assert restriction(cls, []) == {()} and shatters(cls, [])


@pytest.mark.parametrize(("n", "p"), [(4, 2), (9, 1), (9, 2), (9, 3), (8, 5), (5, 6), (14, 2)])
def test_halfspaces_give_covers_count(n, p):
    count = 2 * sum(math.comb(n - 1, k) for k in range(p + 1))
    assert len(restriction(Halfspaces(p), np.random.default_rng(n + p).normal(size=(n, p)))) == count
    assert theory.cover_count(n, p) == theory.growth_function(Halfspaces(p), n) == count
    assert count <= theory.sauer_bound(n, Halfspaces(p))


@pytest.mark.parametrize(("p", "degree"), [(2, 1), (3, 1), (1, 2), (2, 2)])
def test_degenerate_points_agree_with_highs(p, degree):
    for points in np.random.default_rng(p + degree).integers(-1, 2, size=(2, 7, p)):
        assert restriction(PolynomialSigns(p, degree), points) == by_highs(points, degree)


def test_boxes_agree_with_trying_every_box():
    points = np.random.default_rng(0).integers(4, size=(7, 2))
    corners = list(itertools.product(range(4), repeat=2))
    expected = {tuple(((a <= points) & (points <= b)).all(axis=1)) for a in corners for b in corners}
    assert restriction(Boxes(2), points) == expected


@pytest.mark.parametrize(
    ("cls", "p", "dimension"),
    [
        (Thresholds(), 1, 1),
        (Intervals(), 1, 2),
        (Boxes(1), 1, 2),
        (Halfspaces(3), 3, 4),
        (PolynomialSigns(2, 2), 2, 6),
    ],
)
def test_dimension_and_growth_are_what_enumeration_finds(cls, p, dimension):
    points = np.random.default_rng(1).normal(size=(8, p))
    assert theory.vc_dimension(cls) == dimension
    assert shatters(cls, points[:dimension]) and not shatters(cls, points[: dimension + 1])
    assert len(restriction(cls, points)) == theory.growth_function(cls, 8) <= theory.sauer_bound(8, dimension)


def test_boxes_shatter_the_ends_of_the_axes_and_have_no_growth_formula():
    assert shatters(Boxes(3), np.vstack([np.eye(3), -np.eye(3)])) and theory.vc_dimension(Boxes(3)) == 6
    with pytest.raises(RiskminError, match="sauer_bound"):
        theory.growth_function(Boxes(2), 5)


@pytest.mark.parametrize("cls", MEMORIZERS)
def test_memorizers_shatter_distinct_points_at_any_scale(cls):
    assert theory.vc_dimension(cls) == math.inf and theory.growth_function(cls, 70) == 2**70
    assert shatters(cls, [[0, 0], [1e-300, 0], [0, 1], [1e300, 1], [1, 1], [2, 2]])


def test_the_gaussian_member_is_the_sum_of_bumps_that_it_claims():
    points = np.random.default_rng(0).normal(size=(5, 2))
    squares = ((points[:, None] - points) ** 2).sum(axis=2)
    for labels, member in shatters(theory.GaussianKernel(), points).members.items():
        assert tuple(np.exp(-float(member.gamma) * squares) @ (2 * np.array(labels) - 1) > 0) == labels


class TwoIntervals(theory.HypothesisClass):
    def find_member(self, points, labels):
        pairs = sorted(zip(points[:, 0], labels, strict=True))
        runs = [[x for x, _ in run] for one, run in itertools.groupby(pairs, lambda pair: pair[1]) if one]
        return None if len(runs) > 2 else lambda new: [any(r[0] <= x <= r[-1] for r in runs) for (x,) in new]


def test_a_users_class_gets_a_lower_bound():
    found = theory.find_shattered(TwoIntervals(), range(10), tries=2)
    assert found and len(found.points) == 4 and len(found.members) == 16
    with pytest.raises(RiskminError, match="find_shattered"):
        theory.vc_dimension(TwoIntervals())


def test_a_member_is_not_taken_on_trust():
    class Boastful(theory.HypothesisClass):
        def find_member(self, points, labels):
            return lambda new: np.zeros(len(new))

    with pytest.raises(RiskminError, match=r"asked for the labeling \(0, 1\)"):
        shatters(Boastful(), [1, 2])


@pytest.mark.parametrize("function", [shatters, restriction])
@pytest.mark.parametrize(
    ("cls", "points", "message"),
    [
        (theory.NearestNeighbor(), range(60), "limit is 16 points"),
        (Halfspaces(2), [1, 2, 3], "2 coordinates"),
        (Halfspaces(2), [[1, 2], [3]], "same number"),
        (Intervals(), np.array([1, np.nan]), "finite"),
        (Intervals(), ["a"], "finite"),
        (Intervals, [1], "instance"),
        (PolynomialSigns(30, 9), np.eye(30)[:2], "limit of 5000"),
    ],
)
def test_bad_input_is_refused(function, cls, points, message):
    with pytest.raises(RiskminError, match=message):
        function(cls, points)


def test_the_limit_can_be_raised():
    assert len(restriction(Thresholds(), range(30), max_points=30)) == 31
