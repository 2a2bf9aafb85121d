"""The tutorial's code prints what the page says, and makes the pictures that it shows."""

import re
from pathlib import Path

import matplotlib
import numpy as np

DOCS = Path(__file__).parents[2] / "docs"
NUMBER = r"\d+\.?\d*"


def test_the_tutorial_says_what_its_code_does(tmp_path, monkeypatch, capsys):
    page, namespace = (DOCS / "tutorial.md").read_text(encoding="utf-8"), {}
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    for language, block in re.findall(r"```(python|text)\n(.*?)```", page, flags=re.DOTALL):
        if language == "python":
            exec(block, namespace)
            printed = capsys.readouterr().out
        else:
            assert re.sub(NUMBER, "#", printed) == re.sub(NUMBER, "#", block)
            figures = [list(map(float, re.findall(NUMBER, text))) for text in (printed, block)]
            np.testing.assert_allclose(*figures, rtol=0.02)
    shown = set(re.findall(r"\(images/(.*?)\)", page))
    assert shown == {path.name for path in tmp_path.glob("*.png")}
    assert all((DOCS / "images" / name).exists() for name in shown)
    assert namespace["angle"](*namespace["hard"]) > 25 > 2 * namespace["angle"](*namespace["soft"])
    assert namespace["changes"]["hinge"] < 1e-9 and 1e-5 < namespace["changes"]["logistic"] < 1e-2
