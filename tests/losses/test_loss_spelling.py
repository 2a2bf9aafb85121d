"""Python takes a loss as the command line spells it."""

import numpy as np
import pytest

import riskmin as rm

X = np.random.default_rng(0).normal(size=(60, 2))
COUNTS = np.random.default_rng(1).negative_binomial(2, 0.4, 60)


@pytest.mark.parametrize("kind", [rm.ERMRegressor, rm.ERMRegressorCV])
@pytest.mark.parametrize(
    ("text", "loss"),
    [("pinball:quantile=0.9", rm.Pinball(0.9)), ("Negative-Binomial:theta=2", rm.NegativeBinomial(2))],
)
def test_text_is_the_loss_that_it_spells(kind, text, loss, tmp_path):
    model = kind(loss=text).fit(X, COUNTS)
    rm.save(model, tmp_path / "model.rmin")
    np.testing.assert_allclose(
        rm.load(tmp_path / "model.rmin").predict(X), kind(loss).fit(X, COUNTS).predict(X)
    )


def test_formulas_and_tags():
    table = {"x": X[:, 0], "y": COUNTS, "event": 1 * (X[:, 1] > 0)}
    assert "Negative binomial" in str(rm.regress("y ~ x", table, "negative-binomial"))
    tied = [rm.regress("Surv(y, event) ~ x", table, loss).coef for loss in ("cox:ties=breslow", "cox")]
    assert tied[0] != pytest.approx(tied[1])
    assert rm.ERMRegressor("tweedie:power=1.5").__sklearn_tags__().target_tags.positive_only


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("pinball:quantil=0.9", "did you mean 'quantile'"),
        ("pinball:0.9", "Cannot read"),
        ("squared:a=1", "no param"),
    ],
)
def test_bad_spellings(text, words):
    with pytest.raises(rm.RiskminError, match=words):
        rm.ERMRegressor(text).fit(X, COUNTS)
