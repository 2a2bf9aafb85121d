import pytest
from typer.testing import CliRunner

from riskmin import RiskminError
from riskmin.cli.theory import app


def run(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("shatter halfspaces 0,0 -1,0 0,-1", "each of the 8 labelings"),
        ("shatter halfspaces 0.1,1/3 0.2,2/3 0.3,1", "no member gives the labeling (0, 1, 0)"),
        ("shatter polynomials -1 0 1 2 --degree 3", "Shattered"),
        ("shatter intervals 1 2", "01  1 where 1.5 ≤ x ≤ 2.5"),
        ("shatter sine 1e-1 1e-2 1e-3 1e-4 1e-5", "and 16 more"),
        ("shatter gaussian-kernel 0,0 1,1", "is infinite"),
        ("bound --rows 1000 --dimension 11 --training-error 0.1", "at most 0.469145"),
        ("bound --rows 1000 --dimension inf", "vacuous"),
        ("bound --gap 0.37 --dimension 11 --training-error 0.1", "997 rows"),
        ("decompose --repeats 3", "approximation error  0.19"),
        ("decompose --distribution interval --hypothesis thresholds --repeats 3", "Error rate"),
        ("double-descent --rows 8 --repeats 2", "<- p = n"),
    ],
)
def test_commands_answer(line, expected):
    assert expected in run(line)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("shatter halfspace 0,0", "did you mean 'halfspaces'"),
        ("shatter boxes 0,0 1", "same number"),
        ("shatter boxes 0,x", "Cannot read"),
        ("shatter sine 1/0", "Cannot read"),
        ("shatter sine nan", "Cannot read"),
        ("shatter sine 1e999999999", "out of range"),
        ("bound --dimension 3", "--rows"),
        ("bound --dimension 2.5 --rows 10", "whole number"),
        ("decompose --hypothesis intervals", "--distribution interval"),
    ],
)
def test_bad_input_is_refused(line, message):
    with pytest.raises(RiskminError, match=message):
        run(line)
