"""Write the kept files of models of whole tables, from Python and from the command line, with their answers.

    python tests/io/make_table_model_files.py

As with make_model_files.py, a file that exists is never written again. `format_3` lists those that riskmin
0.2 wrote, as it did cli_gamma_ranges. The others were written by 0.1.
"""

import contextlib
import io
import json
import re
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import polars as pl

import riskmin as rm
from riskmin.cli import main as command_line

FOLDER = Path(__file__).parent / "models"
FILLERS = ["near", "the", "old", "market", "with", "a", "view", "of", "hills"]
NEW_ROWS = 12
NAMED = "--columns size,age,town --target"
COMMANDS = {
    "cli_auto_ranges": f"{NAMED} rent",
    "cli_auto_costs": f"{NAMED} lift --cost Yes=4",
    "cli_auto_linear": "--columns age,town --target line",
    "cli_kernel_ranges": f"{NAMED} rent --hypothesis rbf:gamma=0.3",
    "cli_hinge_costs": f"{NAMED} grade --loss hinge --hypothesis linear --cost high=3",
    "cli_exposure": f"{NAMED} claims --task regression --exposure years --hypothesis linear",
    "cli_ordinal": f"{NAMED} grade --loss ordinal:levels=[low,mid,high] --hypothesis spline --alpha 0.01",
    "cli_survival": f"{NAMED} years --event lift --hypothesis linear",
    "cli_gamma_ranges": f"{NAMED} rent --loss gamma --members additive,trees --monotone size=1",
}


def flats(rows, seed):
    random = np.random.default_rng(seed)
    size, age = random.normal(size=(2, rows)).round(1)
    town = random.choice(["Basel", "Bern", "Chur"], rows)
    lovely = random.random(rows) < 0.5
    years = random.uniform(0.5, 3, rows).round(2)
    noise = 0.2 * random.normal(size=rows)
    return pl.DataFrame(
        {
            "size": pl.Series(np.where(np.arange(rows) % 11 == 3, np.nan, size), nan_to_null=True),
            "age": age,
            "town": town,
            "remark": [" ".join([*random.choice(FILLERS, 6), ("awful", "lovely")[int(k)]]) for k in lovely],
            "years": years,
            "rent": np.exp(np.abs(age) + (town == "Bern") / 2 + noise).round(2),
            "price": (3 * size * age + 4 * lovely + noise).round(2),
            "line": (2 * age + (town == "Bern") + 5 * noise).round(2),
            "lift": np.where(np.abs(age) + noise > 0.7, "Yes", "No"),
            "claims": random.poisson(years * np.exp(0.5 * age)),
            "grade": np.array(["low", "mid", "high"])[np.digitize(age + 3 * noise, [-0.5, 0.5])],
            "kind": np.where(lovely, np.digitize(np.abs(age), [0.7]), 2),
        }
    )


def printed(line):
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    with contextlib.redirect_stdout(output):
        assert command_line(line.split()) == 0
    return output.buffer.getvalue().decode()


def keep(name, rows, offset=None, **more):
    """Write what the file's model says about some rows."""
    model = rm.load(FOLDER / f"{name}.rmin")
    methods = ("predict", "decision_function", "predict_proba", "predict_interval")
    calls = {each: {} if offset is None else {"offset": offset} for each in methods if hasattr(model, each)}
    if hasattr(model, "predict_survival"):
        calls["predict_survival"] = {"times": [0.5, 2]}
    if "exposure" in name:
        calls = {}
    reasons = rm.explain(model, rows)
    record = {
        "rows": rows.to_dict(as_series=False),
        "arguments": calls,
        "answers": {each: getattr(model, each)(rows, **calls[each]).tolist() for each in calls},
        "reasons": {
            "columns": reasons.columns,
            "baseline": np.asarray(reasons.baseline).tolist(),
            "contributions": reasons.contributions.tolist(),
        },
    }
    (FOLDER / f"{name}.json").write_text(json.dumps(record | more) + "\n")


def from_python():
    with_text = ["size", "age", "town", "remark"]
    for name, estimator, rows, columns, target in (
        ("auto_text_kernels", rm.AutoRegressor(), 120, with_text, "price"),
        ("auto_text_classes", rm.AutoClassifier(), 120, with_text, "kind"),
        ("auto_cells", rm.AutoClassifier(), 8100, ["age", "years", "town"], "lift"),
    ):
        if (FOLDER / f"{name}.rmin").exists():
            continue
        table = flats(rows, 0)
        model = estimator.fit(table[columns], table[target].to_numpy())
        assert model.hypothesis_.name == "adaptive"
        rm.save(model, FOLDER / f"{name}.rmin")
        keep(name, flats(4, 1)[columns])


def format_3():
    """Yield a name, a fitted model, the kinds of function that its file must hold, and new rows."""
    table = flats(150, 0)
    new = flats(4, 1)
    plain = ["size", "age", "town"]
    with_text = [*plain, "remark"]
    X = table[plain]
    rent = table["rent"].to_numpy()

    few = flats(80, 0)
    blend = rm.AutoRegressor().fit(few[with_text], few["line"] + few["rent"] / 2)
    assert len(blend.model_.blended) == 4
    yield "auto_four_members", blend, {"linear", "additive", "kernel", "forest"}, new[with_text]
    poisson = rm.AutoRegressor(loss="poisson", members=["additive", "trees"])
    poisson.fit(X, table["claims"].to_numpy(), offset=np.log(table["years"].to_numpy()))
    yield "auto_poisson_offset", poisson, {"additive"}, new[plain]
    follow_up = np.column_stack([table["years"] / rent, np.arange(len(X)) % 4 > 0])
    survival = rm.AutoSurvival(members=["additive", "trees"]).fit(X, follow_up)
    yield "auto_survival", survival, {"additive"}, new[plain]
    drawn = np.random.default_rng(0).integers(100, size=110)
    recall = rm.AutoRegressor(members=["linear", "kernels"]).fit(X[drawn], table["line"].to_numpy()[drawn])
    yield "auto_recall", recall, {"recall"}, pl.concat([X[drawn[:2]], new[plain]])

    def dated(rows):
        days = np.datetime64("2024-01-01") + (100 * rows["years"].to_numpy()).astype(int)
        lots = np.array(list("BCDEFG"))[rows["claims"].to_numpy() % 6]
        return rows[with_text].with_columns(day=days.astype(str), lot=lots)

    def with_twin(rows):
        """Trees split on the ratio of two columns that rise together, and on the target encoding of `lot`."""
        return dated(rows).with_columns(years=rows["years"], span=rows["years"] * rows["rent"] ** 0.2)

    classes = (rent > 2) + table["claims"].to_numpy() % 2
    trees = rm.ERMClassifier(hypothesis=rm.Trees(count=12, depth=3)).fit(with_twin(table), classes)
    assert {type(each).__name__ for each in trees.model_.function.derived} == {"Ratio", "Lookup"}
    yield "trees", trees, {"forest"}, with_twin(new)
    yield "raw_frame", rm.ERMRegressorCV(alphas=3).fit(dated(table), rent), {"linear"}, dated(new)


def in_format_3():
    for name, model, kinds, rows in format_3():
        if (path := FOLDER / f"{name}.rmin").exists():
            continue
        rm.save(model, path)
        with zipfile.ZipFile(path) as archive:
            assert kinds <= set(re.findall(r'"function\.(\w+)"', archive.read("model.json").decode())), name
        keep(name, rows, offset=[0.5, 0, -1, 1] if name.endswith("offset") else None)


def from_the_command_line(folder):
    flats(120, 0).write_csv(folder / "train.csv")
    new = flats(NEW_ROWS, 1)
    new.write_csv(folder / "new.csv")
    for name, flags in COMMANDS.items():
        if (path := FOLDER / f"{name}.rmin").exists():
            continue
        fit = json.loads(printed(f"fit {folder}/train.csv {flags} --assess holdout --json --out {path}"))
        interval = " --interval 0.8" * (name.endswith(("ranges", "linear", "exposure")))
        keep(
            name,
            new,
            flags=interval,
            predictions=printed(f"predict {path} {folder}/new.csv{interval}"),
            expected=fit["error"],
            evaluated=json.loads(printed(f"evaluate {path} {folder}/new.csv --json"))["error"],
        )


if __name__ == "__main__":
    from_python()
    in_format_3()
    with tempfile.TemporaryDirectory() as scratch:
        from_the_command_line(Path(scratch))
