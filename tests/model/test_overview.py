import polars as pl
import pytest
from sklearn.exceptions import NotFittedError

import riskmin as rm


def test_a_notebook_shows_a_fitted_model_as_a_table_in_which_names_stay_text():
    X, y = rm.theory.LinearGaussian(2).sample(80)
    table = pl.DataFrame({"<script>": X[:, 0], "b": X[:, 1]})
    model = rm.AutoRegressor(members=["linear"])
    assert "AutoRegressor" in model._repr_html_()
    with pytest.raises(NotFittedError):
        model.to_frame()
    page = model.fit(table, y)._repr_mimebundle_()["text/html"]
    assert page == model._repr_html_() and "&lt;script&gt;" in page and "<script>" not in page
    member = model.members_["linear"]
    assert model.to_frame().rows() == [("linear", member.weight, member.held_out_loss, "optimal")]


def test_the_frame_of_a_line_has_its_coefficients_and_that_of_a_kernel_its_settings():
    X, y = rm.theory.TwoGaussians().sample(60)
    line = rm.ERMClassifier().fit(X, y)
    assert line.to_frame()["coefficient"].to_list() == line.coef_[0].tolist()
    machine = rm.SVC().fit(X, y)
    assert dict(machine.to_frame().rows())["Support vectors"] == str(len(machine.support_))
