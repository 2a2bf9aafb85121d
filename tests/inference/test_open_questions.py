"""Effects that cannot be told apart, and the predictions that they leave open."""

import numpy as np
import pandas as pd
import pytest

import riskmin as rm
from riskmin.errors import TableWarning
from riskmin.inference import levels


def people():
    rng = np.random.default_rng(0)
    person, year = np.divmod(np.arange(80), 2)
    table = pd.DataFrame({"person": person, "home": person // 2, "year": year + 2 * (person >= 20)})
    return table.assign(x=rng.normal(size=80), y=rng.normal(size=80), shop=rng.integers(3, size=80))


@pytest.mark.parametrize("effects", ["person + home", "person + year", "home + year + person + shop"])
@pytest.mark.parametrize("most", [0, 500])
def test_redundant_levels_cost_no_degree_of_freedom(effects, most, monkeypatch):
    monkeypatch.setattr(levels, "_MOST_RANKED", most)
    written = " + ".join(f"C({name})" for name in effects.split(" + "))
    ours, full = rm.regress(f"y ~ x | {effects}", people()), rm.regress(f"y ~ x + {written}", people())
    assert [ours.se[0], ours.df_t[0], ours.aic] == pytest.approx([full.se[1], full.df_t[1], full.aic])


def test_age_period_and_cohort_have_a_hidden_redundancy():
    rng = np.random.default_rng(0)
    age, year = rng.integers(6, size=(2, 200))
    table = {
        "age": age,
        "year": year,
        "born": year - age + 10,
        "x": rng.normal(size=200),
        "y": rng.normal(size=200),
    }
    full = rm.regress("y ~ x + C(age) + C(year) + C(born)", table)
    assert rm.regress("y ~ x | age + year + born", table).se[0] == pytest.approx(full.se[1])


@pytest.mark.parametrize("empty", ["ac", "ad", "bc", "bd"])
@pytest.mark.parametrize("terms", ["first * second", "0 + first:second"])
def test_an_empty_cell_has_no_prediction(empty, terms):
    cells = pd.DataFrame({"first": list("aabb"), "second": list("cdcd"), "y": [1.0, 2, 4, 9]})
    filled = (cells["first"] + cells.second != empty).to_numpy()
    table = pd.concat([cells[filled].assign(y=cells.y + shift) for shift in (-1, 1)])
    with pytest.warns(TableWarning, match="1 row with a combination"):
        predictions = rm.regress(f"y ~ {terms}", table).predict(cells)
    assert predictions == pytest.approx(cells.y.where(filled).to_numpy(), nan_ok=True)


@pytest.mark.parametrize("terms", ["x | person + year", "x + C(person) + C(year)"])
def test_levels_of_unconnected_sets_have_no_prediction(terms):
    result = rm.regress(f"y ~ {terms}", people())
    with pytest.warns(TableWarning, match="leave open"):
        predictions = result.predict({"x": [0, 0, 0, 0], "person": [0, 0, 39, 39], "year": [0, 3, 0, 3]})
    assert np.isnan(predictions).tolist() == [False, True, True, False]
    assert np.isfinite(result.predict(people())).all()


@pytest.mark.parametrize("terms", ["x + born | person", "x + born + C(person)", "x + person + born"])
def test_a_relation_among_the_columns_must_hold_in_a_new_row(terms):
    table = people().eval("born = 1950 + person / 3")
    result = rm.regress(f"y ~ {terms}", table)
    assert np.isfinite(result.predict(table.assign(x=1e6))).all()
    with pytest.warns(TableWarning, match="80 rows"):
        assert np.isnan(result.predict(table.assign(born=table.born + 1))).all()
