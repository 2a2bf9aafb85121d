"""What a formula's code means, in the fit and for new rows. The oracle is the same column made by hand."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import riskmin as rm

SIZE = 120


def make_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "a": rng.uniform(1, 9, SIZE),
            "b": rng.uniform(1, 9, SIZE),
            "x": rng.normal(size=SIZE),
            "age": rng.integers(19, 91, SIZE),
            "income": rng.choice([3_000_000, 4_000_000, 5_000_000], SIZE),
            "smokes": rng.random(SIZE) < 0.5,
            "drinks": rng.random(SIZE) < 0.5,
            "grade": rng.choice(["p", "q", "r"], SIZE),
            "firm": np.repeat(np.arange(12), 10),
            "year": np.tile(np.arange(2001, 2011), 12),
            "date": pd.Timestamp("2021-06-01") + pd.to_timedelta(rng.integers(0, 4000, SIZE), "h"),
        }
    )
    return table.assign(y=table.x + table.age / 10 + rng.normal(size=SIZE), word=table.smokes.astype(str))


T = make_table()
DAYS = (T.date - pd.Timestamp(0)).dt.total_seconds() / 86400


def close(expected):
    return pytest.approx(np.asarray(expected, float), rel=1e-7, abs=1e-10, nan_ok=True)


def least_squares(y, *columns):
    table = pd.concat([y, *columns], axis=1).dropna().to_numpy(float)
    return np.linalg.lstsq(np.c_[np.ones(len(table)), table[:, 1:]], table[:, 0])[0]


def total(first, second):
    return first + second


def either(first, second):
    return first | second


def standardized(values):
    return (values - values.mean()) / values.std()


def winsorized(values):
    return values.clip(upper=values.quantile(0.98))


@pytest.mark.parametrize(
    ("left", "expected"),
    [
        ("a - b", T.a - T.b),
        ("log(a) - log(b)", np.log(T.a / T.b)),
        ("a / b", T.a / T.b),
        ("a * b", T.a * T.b),
        ("-a + 1", 1 - T.a),
        ("2 * a^2", 2 * T.a**2),
        ("(a + b) / 2", (T.a + T.b) / 2),
        ("{a + b}", T.a + T.b),
        ("date - date.min()", DAYS - DAYS.min()),
    ],
)
def test_the_left_side_is_arithmetic(left, expected):
    assert rm.regress(f"{left} ~ x", T).coef == close(least_squares(expected, T.x))


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(age - age.mean())", T.age - T.age.mean()),
        ("I(x > x.median())", T.x > T.x.median()),
        ("I((a - np.min(a)) / np.ptp(a))", (T.a - T.a.min()) / np.ptp(T.a)),
        ("I(a - a[smokes].mean())", T.a - T.a[T.smokes].mean()),
        ("I(a / len(a))", T.a / SIZE),
        ("np.digitize(a, np.quantile(a, [0.3, 0.6]))", pd.qcut(T.a, [0, 0.3, 0.6, 1], labels=False)),
        ("pd.qcut(a, 4, labels=False)", pd.qcut(T.a, 4, labels=False)),
        ("pd.cut(a, 5, labels=False)", pd.cut(T.a, 5, labels=False)),
        ("firm.map(a.groupby(firm).mean())", T.a.groupby(T.firm).transform("mean")),
        ("grade.map({'p': 4, 'q': 3, 'r': 0})", T.grade.map({"p": 4, "q": 3, "r": 0})),
        ("I(grade.cat.codes)", T.grade.map({"p": 0, "q": 1, "r": 2})),
        ("I(smokes + drinks)", 1 * T.smokes + T.drinks),
        ("I(word + drinks)", 1 * T.smokes + T.drinks),
        ("I(~word | (word == True) * drinks)", ~T.smokes | T.drinks),
        ("np.where(word, a, 0)", T.a * T.smokes),
        ("I(word == 'False')", ~T.smokes),
        ("I(smokes - drinks)", 1 * T.smokes - T.drinks),
        ("I((a > 5) + (b > 5))", 1 * (T.a > 5) + (T.b > 5)),
        ("np.sum([smokes, drinks], axis=0)", 1 * T.smokes + T.drinks),
        ("total(smokes, drinks)", 1 * T.smokes + T.drinks),
        ("smokes.add(drinks)", 1 * T.smokes + T.drinks),
        ("either(smokes, drinks)", T.smokes | T.drinks),
        ("I(~smokes & drinks)", ~T.smokes & T.drinks),
        ("I(~(age % 2))", 1 - T.age % 2),
        ("a.where(smokes, 0)", T.a * T.smokes),
        ("np.select([smokes, drinks], [a, b], 0)", T.a * T.smokes + T.b * (T.drinks & ~T.smokes)),
        ("a.apply(lambda value: value + 1)", T.a + 1),
        ("I([value * 2 for value in a])", 2 * T.a),
        ("I(income**3 / 1e18)", (T.income / 1e6) ** 3),
        ("I(income.pow(3) / 1e18)", (T.income / 1e6) ** 3),
        ("exp10(x)", 10**T.x),
        ("Q('a')", T.a),
        ("center(date)", DAYS - DAYS.mean()),
        ("I(date - date.min())", DAYS - DAYS.min()),
        ("date.dt.hour", T.date.dt.hour),
    ],
)
def test_a_term_means_the_same_in_the_fit_and_for_two_new_rows(term, expected):
    result = rm.regress(f"y ~ {term}", T)
    line = least_squares(T.y, expected)
    assert result.coef == close(line)
    assert result.predict(T[5:7]) == close(line[0] + line[1] * expected[5:7])


def test_what_was_learned_survives_pickling_and_other_containers():
    edges = [0, 40, 100]
    formula = "y ~ pd.qcut(a, 3) + C(pd.cut(age, edges)) + bs(b, df=4) * I(x - x.mean()) + poly(date, 2)"
    result = rm.regress(formula, T)
    edges[1] = 60
    expected = result.predict(T)
    copy = pickle.loads(pickle.dumps(result))
    assert copy.predict(pl.from_pandas(T[:3].astype({"date": "M8[ms]"}))) == close(expected[:3])
    assert copy.predict(T.iloc[7].to_dict() | {"date": str(T.date[7])}) == close(expected[7:8])
    assert copy.predict(T[:1].assign(a=100)) == close(copy.predict(T[:1].assign(a=T.a.max())))
    assert np.isnan(copy.predict(T[:1].assign(a=None))).all()
    with pytest.raises(rm.RiskminError, match="'a' held numbers in the fit"):
        copy.predict(T[:1].assign(a="high"))


@pytest.mark.parametrize(
    "term",
    [
        "a.rank()",
        "standardized(a)",
        "winsorized(a)",
        "I(a - a.groupby(firm).transform('mean'))",
        "a.cumsum()",
        "a.groupby(firm).cumsum()",
        "a.ewm(2).mean()",
        "a.apply(lambda value: value / a.max())",
        "C(pd.factorize(grade)[0]):a",
    ],
)
def test_a_term_that_depends_on_the_other_rows_has_no_value_for_new_ones(term):
    result = rm.regress(f"y ~ {term}", T)
    assert np.mean((T.y - result.predict(T)) ** 2) == close(T.y.var(ddof=0) * (1 - result.r_squared))
    with pytest.raises(rm.RiskminError, match="depends on the other rows"):
        result.predict(T[:2])
    with pytest.raises(rm.RiskminError, match="depends on the other rows"):
        result.marginal_effects()


def test_offsets_and_absorbed_factors_keep_what_they_learned():
    result = rm.regress("y ~ x | pd.qcut(age, 3) + I(b > b.mean())", T, offset="a / a.mean()")
    made = T.assign(band=pd.qcut(T.age, 3), high=T.b > T.b.mean(), share=T.a / T.a.mean())
    expected = rm.regress("y ~ x | band + high", made, offset="share")
    assert result.predict(T[:2]) == close(expected.predict(made[:2]))


@pytest.mark.parametrize("right", ["+ C(pd.cut(age, [18, 40, 65]))", "| pd.cut(age, [18, 40, 65])"])
def test_rows_whose_category_is_missing_are_dropped(right):
    result = rm.regress(f"y ~ x {right}", T)
    kept = T[T.age <= 65]
    line = least_squares(kept.y, kept.x, kept.age > 40)
    assert result.dropped == (T.age > 65).sum()
    assert result.coef[result.names.index("x")] == close(line[1])
    assert result.predict(kept) == close(line[0] + line[1] * kept.x + line[2] * (kept.age > 40))


def test_a_missing_category_has_no_prediction_and_drops_its_rows_once():
    result = rm.regress("y ~ pd.cut(a, a.quantile([0, 0.5, 1]))", T)
    assert result.dropped == 1
    assert np.flatnonzero(np.isnan(result.predict(T))) == [T.a.argmin()]
    assert np.isnan(result.marginal_effects().se).all()


def test_code_that_fills_gaps_keeps_their_rows():
    table = T.assign(a=T.a.mask(T.smokes))
    result = rm.regress("y ~ a.fillna(a.mean()) + a.isna()", table)
    filled = table.a.fillna(table.a.mean())
    line = least_squares(T.y, filled, T.smokes)
    assert result.coef == close(line)
    assert result.predict([{"a": None}]) == close([line @ [1, table.a.mean(), 1]])
    assert result.marginal_effects().coef == close([line[1] * (~T.smokes).mean()])


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_a_code_for_a_missing_value_is_refused_until_it_is_named(container):
    coded = T.index % 20 == 0
    table = container(T.assign(age=T.age.mask(coded, -999), grade=T.grade.mask(T.index == 1, "?")))
    with pytest.raises(rm.RiskminError, match="'age' has -999"):
        rm.regress("y ~ age", table)
    assert rm.regress("y ~ age", table, missing="none").dropped == 0
    assert rm.regress("y ~ I(age > 40)", table).dropped == 0
    result = rm.regress("y ~ age | grade", table, missing=[-999, "?"])
    expected = rm.regress("y ~ age | grade", T[~coded].drop(1))
    assert result.coef == close(expected.coef)
    assert result.predict(table[19:21]) == close([*expected.predict(T[19:20]), np.nan])


def test_a_whole_number_is_both_a_label_and_an_amount():
    result = rm.regress("y ~ C(income) + I(income**3):x + C(year - 2000 > 5) + C(year % 2 + 1)", T)
    assert result.names[1:5] == [
        "C(income)[T.4000000]",
        "C(income)[T.5000000]",
        "C(year - 2000 > 5)[T.True]",
        "C(year % 2 + 1)[T.2]",
    ]
    others = T.income == 4e6, T.income == 5e6, T.year > 2005, T.year % 2, (T.income / 1e6) ** 3 * T.x
    assert 1e18 * result.coef[-1] == close(least_squares(T.y, *others)[-1])
    long = T.assign(firm=(T.firm + 2**60).astype("Int64").mask(T.index == 0))
    assert len(rm.regress("y ~ C(firm)", long).names) == 12


def test_each_scale_is_its_own_and_of_the_complete_rows():
    table = T.rename(columns={"a": "CD4+", "age": "CD4-"}).assign(b=T.b.mask(T.y > 6))
    result = rm.regress("scale(y) ~ scale(`CD4+`) + scale(`CD4-`) + b", table)
    kept = T[T.y <= 6]
    assert result.names[1:3] == ["scale(`CD4+`)", "scale(`CD4-`)"]
    assert result.coef == close(least_squares(*map(standardized, (kept.y, kept.a, kept.age)), kept.b))


@pytest.mark.parametrize("name", ["1", "0", "Intercept", "yield", "log", "C", "a`b", "µg", "log(x)", "x.y"])
def test_a_column_may_have_any_name(name):
    table = pd.DataFrame({"y": T.y, "x": T.b, name: T.a, "grade": T.grade})
    others = T.grade == "q", T.grade == "r"
    result = rm.regress("y ~ .", table)
    assert result.names[:3] == ["intercept", "x", name]
    assert result.coef == close(least_squares(T.y, T.b, T.a, *others))
    if "`" not in name:
        both = rm.regress(f"y ~ log(x) + `{name}` + log(`{name}`)", table)
        assert both.coef == close(least_squares(T.y, np.log(T.b), T.a, np.log(T.a)))


def test_the_callers_function_comes_first():
    from math import log  # noqa: F401

    def scale(values):
        return values / 10

    center = 3  # noqa: F841
    result = rm.regress("y ~ scale(a) + log(b + center)", T)
    assert result.coef == close(least_squares(T.y, T.a / 10, np.log(T.b + 3)))


@pytest.mark.parametrize(
    ("formula", "groups"),
    [
        ("y ~ lag(x) | firm + year", None),
        ("y ~ x.diff()", "firm"),
        ("y.diff() ~ x", T.firm.to_numpy()),
        ("y ~ x.rolling(2).mean() + C(firm)", None),
        ("y ~ lag(x.groupby(firm).cumsum()) | firm", None),
    ],
)
def test_a_window_must_name_the_unit_of_a_panel(formula, groups):
    with pytest.raises(rm.RiskminError, match="name the unit"):
        rm.regress(formula, T, groups=groups)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("lag(x, by=firm)", T.x.groupby(T.firm).shift()),
        ("x.groupby(firm).diff()", T.x.groupby(T.firm).diff()),
        ("x.groupby(firm).rolling(2).mean()", (T.x + T.x.groupby(T.firm).shift()) / 2),
        ("x.groupby(firm).transform(lambda own: own.shift(2))", T.x.groupby(T.firm).shift(2)),
        ("I(lag(x, by=firm) > 0)", (T.x > 0).groupby(T.firm).shift().astype(float)),
    ],
)
def test_a_window_within_the_unit(term, expected):
    table = T.assign(made=expected).sort_values("year")
    result, made = (rm.regress(f"y ~ {each} | firm + year", table) for each in (term, "made"))
    assert result.coef == close(made.coef) and result.dropped == made.dropped
    assert result.predict(table[24:60])[-12:] == close(made.predict(table[48:60]))


def test_a_window_in_one_series():
    table = T.assign(x=T.x.mask(T.index == 5), month=T.index % 12)
    before = table.x.shift()[table.x.notna()].dropna()
    result = rm.regress("y ~ scale(lag(x))", table)
    assert result.coef == close(least_squares(T.y, standardized(before)))
    assert result.marginal_effects().coef == close(result.coef[1:] / before.std())
    assert rm.regress("y ~ lag(x > 0)", table).dropped == 3
    assert rm.regress("y ~ lag(center(x))", table).coef[1] == close(result.coef[1] / before.std())
    seasonal = rm.regress("y ~ lag(x) + C(month)", table).coef[1:2]
    assert rm.regress("y ~ lag(x, by=None) | month", table).coef == close(seasonal)
    dated = table.assign(date=pd.date_range("2000", periods=SIZE, freq="MS"))
    assert rm.regress("y ~ lag(x) | month", dated).coef == close(seasonal)


@pytest.mark.parametrize("groups", ["year^band", "year : band", "`year`^I(age // 30)"])
def test_a_caret_in_the_groups_is_a_combination(groups):
    table = T.assign(band=T.age // 30)
    expected = rm.regress("y ~ x", table, groups=100 * table.year + table.band)
    assert rm.regress("y ~ x", table, groups=groups).se == close(expected.se)


def test_a_caret_in_weights_is_a_power():
    expected = rm.regress("y ~ x", T, sample_weight=T.a**2 + 1)
    assert rm.regress("y ~ x", T, sample_weight="a^2 + 1").coef == close(expected.coef)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_an_instant_is_the_same_in_every_zone(container):
    london = T.assign(date=T.date.dt.tz_localize("UTC").dt.tz_convert("Europe/London"))
    tokyo = london.assign(date=london.date.dt.tz_convert("Asia/Tokyo"))
    assert rm.regress("y ~ date", container(tokyo)).coef == close(least_squares(T.y, DAYS))
    result = rm.regress("y ~ date + I(date.dt.hour)", container(tokyo))
    expected = result.predict(container(tokyo))
    assert result.predict(container(london)) == close(expected)
    assert result.predict(container(tokyo.assign(date=tokyo.date.dt.tz_localize(None)))) == close(expected)
    with pytest.raises(rm.RiskminError, match="no time zone in the fit"):
        rm.regress("y ~ date", container(T)).predict(container(tokyo))


def test_a_date_is_a_trend_and_a_threshold_at_once():
    result = rm.regress("y ~ date + I(date > '2021-09-01')", T)
    line = least_squares(T.y, DAYS - 18_000, T.date > "2021-09-01")
    assert result.coef[1:] == close(line[1:])
    assert result.marginal_effects().coef == close(line[1:2])
    day = datetime.date(2021, 10, 1)
    assert result.predict([{"date": day}]) == close([line @ [1, 901, 1]])


@pytest.mark.parametrize("levels", [100, 1000])
def test_too_many_columns_are_counted_before_they_are_made(levels):
    rng = np.random.default_rng(0)
    table = {name: rng.integers(0, levels, 20_000) for name in "aby"}
    with pytest.raises(rm.RiskminError, match=rf"{levels**2:,} columns.*absorb C\(a\):C\(b\)"):
        rm.regress("y ~ C(a) * C(b)", table)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ a - b", {}, "a minus removes a term"),
        ("y ~ . - agee", {}, "did you mean 'age'"),
        ("y ~ log(a)^2", {}, r"write I\(log\(a\)\*\*2\)"),
        ("y ~ b * (a + a^2)", {}, r"write I\(a\*\*2\)"),
        ("y ~ I(log(x) > 0)", {}, "is nan in row"),
        ("y ~ np.where(log(x) > 0, 1, 0)", {}, "is nan in row"),
        ("y ~ x + 'a'", {}, "between backticks"),
        ("y ~ x + y", {}, "would explain itself"),
        ("y ~ I(age > 30 & age)", {}, "parentheses"),
        ("y ~ a.dropna().head(5)", {}, "one value for each row"),
        ("poly(y, 2) ~ a", {}, "2 columns"),
        ("2 ~ a", {}, "no column"),
        ("y ~ x", {"groups": "firm * year"}, "a:b for each combination"),
    ],
)
def test_what_would_mislead_is_refused(formula, options, words):
    with pytest.raises(rm.RiskminError, match=words):
        rm.regress(formula, T, **options)


def test_operators_on_terms_keep_their_meaning():
    table = T[["y", "a", "b", "x"]]
    assert rm.regress("y ~ .^2 - a:b - 1", table).names == ["a", "b", "x", "a:x", "b:x"]
    assert rm.regress("y ~ (a + b)^2 - a", table).names == ["intercept", "b", "a:b"]
