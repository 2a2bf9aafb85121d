import io
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from sklearn.datasets import load_iris
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.pipeline import make_pipeline

import riskmin as rm
from riskmin import RiskminError, plots, theory

NAMES = ["<script>", "$x_1$", r"$\frac$", "_hidden"]


@pytest.fixture(autouse=True)
def no_pyplot(monkeypatch):
    """Every plot here is given axes, so none may import pyplot or change a setting."""
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    monkeypatch.delattr(matplotlib, "pyplot", raising=False)
    before = dict(dict.items(matplotlib.rcParams))
    yield
    assert dict(dict.items(matplotlib.rcParams)) == before


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture
def blobs():
    return theory.TwoGaussians(distance=2.5).sample(50, 1)


def drawn_text(ax):
    """The strings in the picture. A formula would be broken into letters."""
    image = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(image, format="svg")
    return {
        node.text for node in ElementTree.fromstring(image.getvalue()).iter() if node.tag.endswith("text")
    }


def line(ax, label):
    return next(each for each in ax.lines if each.get_label().startswith(label))


def test_losses_are_the_losses(ax):
    assert plots.losses(ax=ax) is ax
    margin, hinge = line(ax, "hinge").get_data()
    np.testing.assert_allclose(hinge, np.maximum(0, 1 - margin))
    residual, pinball = plots.losses([rm.Pinball(0.9)], ax=Figure().add_subplot()).lines[0].get_data()
    np.testing.assert_allclose(pinball, np.maximum(0.9 * residual, -0.1 * residual), atol=1e-12)


def test_the_grid_marks_exactly_the_impossible_labelings():
    square = [[0, 0], [1, 0], [0, 1], [1, 1]]
    panels = plots.shattering(theory.Halfspaces(2), square, axes=Figure().subplots(4, 4))
    assert [index for index, panel in enumerate(panels) if panel.texts] == [0b0110, 0b1001]
    panels = plots.shattering(theory.Intervals(), [1, 2, 3], axes=Figure().subplots(8))
    assert [index for index, panel in enumerate(panels) if panel.texts] == [0b101]


def test_the_bound_lies_above_the_measured_gap(ax):
    plots.bound_and_gap(theory.Intervals(), theory.NoisyInterval(), [20, 1000], repeats=10, ax=ax)
    assert (line(ax, "allowed").get_ydata() > line(ax, "largest").get_ydata()).all()
    assert line(ax, "vacuous").get_xdata().tolist() == [20]


def test_experiments_are_drawn_as_measured(ax):
    world = theory.LinearGaussian()
    results = {
        alpha: theory.bias_variance(rm.ERMRegressor(alpha=alpha), world, repeats=4) for alpha in (9, 0.1)
    }
    plots.bias_variance(results, "$a$", ax=ax)
    assert line(ax, "variance").get_ydata().tolist() == [results[0.1].variance, results[9].variance]
    assert "$a$" in drawn_text(ax)
    descent = theory.double_descent(8, columns=[2, 8, 20], repeats=2)
    assert line(plots.double_descent(descent, ax=ax), "tuned").get_ydata().tolist() == descent.ridge_risk
    curve = theory.learning_curve(theory.Intervals(), *theory.NoisyInterval().sample(60))
    assert line(plots.learning_curve(curve, ax=ax), "held-out").get_ydata().tolist() == curve.held_out


def test_the_validation_curve_marks_the_winner(ax):
    X, y = theory.NoisySine().sample(60)
    model = rm.ERMRegressorCV(hypothesis=["linear", rm.RBF(1.0)], alphas=[1, 0.01, 0.1]).fit(X, y)
    plots.validation_curve(model, ax=ax)
    assert line(ax, "chosen").get_xydata().tolist() == [[model.alpha_, min(model.cv_results_["score"])]]
    assert line(ax, "linear").get_xdata().tolist() == [0.01, 0.1, 1]


@pytest.mark.parametrize("encoded", [False, True])
def test_the_path_is_standardized_and_names_stay_text(ax, encoded):
    X, y = theory.LinearGaussian(4).sample(80)
    model = rm.ERMRegressorCV(penalty="l1", alphas=8, tol=1e-10)
    whole = make_pipeline(rm.TableEncoder(), model) if encoded else model
    plots.coefficient_path(whole.fit(pd.DataFrame(X * [1, 1e3, 1e-3, 1], columns=NAMES), y), ax=ax)
    assert set(NAMES) <= drawn_text(ax)
    at = list(model.alphas_).index(model.alpha_)
    drawn = sorted(path.get_ydata()[at] for path in ax.lines[:4])
    np.testing.assert_allclose(drawn, sorted(model.coef_table()["standardized"]), atol=1e-3)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_rings_are_the_support_vectors_and_slack_ends_on_the_margin(ax, blobs, kernel):
    X, y = blobs
    model = rm.SVC(kernel=kernel).fit(X, y)
    plots.boundary(model, X, y, ax=ax)
    np.testing.assert_array_equal(ax.collections[-1].get_offsets(), X[np.sort(model.support_)])
    segments = np.array(next(each for each in ax.collections if type(each) is LineCollection).get_segments())
    with_slack = model.slack_ > 1e-3
    np.testing.assert_array_equal(segments[:, 0], X[with_slack])
    np.testing.assert_allclose(model.decision_function(segments[:, 1]), 2 * y[with_slack] - 1, atol=0.01)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_boundary_takes_frames_and_many_classes(ax, frame):
    X, y = load_iris(return_X_y=True)
    table, labels = frame({"$x_1$": X[:, 0], "<script>": X[:, 2]}), np.array([r"$\frac$", "_b", "c\x00d"])[y]
    plots.boundary(rm.ERMClassifier().fit(table, labels), table, labels, ax=ax)
    assert {"$x_1$", "<script>", r"$\frac$", "_b", "c d"} <= drawn_text(ax)


def test_a_larger_budget_draws_a_wider_margin(blobs):
    panels = plots.budgets(*blobs, [15, 25, 35], axes=Figure().subplots(1, 3))
    margins = [float(panel.get_title().split("margin ")[1].split(",")[0]) for panel in panels]
    assert margins[0] < margins[1] < margins[2]


def test_roc_areas_agree_with_scikit_learn_and_skip_rows_without_a_score(ax, blobs):
    X, y = blobs
    scores, weights = np.where(np.arange(50) < 10, np.nan, X[:, 0]), np.arange(50) % 3
    plots.roc(y, {"$x_1$": scores}, sample_weight=weights, ax=ax)
    assert f"$x_1$: area {roc_auc_score(y[10:], X[10:, 0], sample_weight=weights[10:]):.3f}" in drawn_text(ax)


def test_confusion_counts_agree_with_scikit_learn(ax):
    y, predicted = np.random.default_rng(0).choice(NAMES, (2, 90))
    plots.confusion(y, predicted, ax=ax)
    assert [int(text.get_text()) for text in ax.texts] == confusion_matrix(y, predicted).ravel().tolist()
    assert set(NAMES) <= drawn_text(ax)


def test_residuals_are_truth_less_prediction(ax):
    assert plots.residuals([3, 5, 9], [1, 6, np.nan], ax=ax).lines[1].get_xydata().tolist() == [
        [1, 2],
        [6, -1],
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ax: plots.losses(["hinge", "squared"], ax=ax), "all for classes"),
        (lambda ax: plots.shattering(theory.Intervals(), range(7), axes=ax), "1 to 6 points"),
        (lambda ax: plots.shattering(theory.Intervals(), [1, 2], axes=ax), "pass 4"),
        (lambda ax: plots.validation_curve(rm.ERMRegressorCV(), ax=ax), "fitted"),
        (lambda ax: plots.boundary(rm.SVC(), np.eye(3), [0, 1, 0], ax=ax), "two columns"),
        (lambda ax: plots.boundary(rm.SVC(), np.eye(2), [0, 1], ax=ax), "fitted classifier"),
        (lambda ax: plots.roc([0, 1, 2], [1, 2, 3], ax=ax), "a column of scores"),
        (lambda ax: plots.residuals([1, 2], [1], ax=ax), "one prediction"),
    ],
)
def test_bad_input_is_refused(ax, call, message):
    with pytest.raises(RiskminError, match=message):
        call(ax)
