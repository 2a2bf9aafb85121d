"""`riskmin theory`: shattering, bounds and two experiments, at the prompt."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from riskmin._names import unknown
from riskmin.errors import RiskminError

if TYPE_CHECKING:
    from fractions import Fraction

app = typer.Typer(help="Shatter points, bound a risk, and run two experiments.", no_args_is_help=True)

_CLASSES = {
    "thresholds": "Thresholds",
    "intervals": "Intervals",
    "boxes": "Boxes",
    "halfspaces": "Halfspaces",
    "polynomials": "PolynomialSigns",
    "sine": "Sine",
    "nearest-neighbor": "NearestNeighbor",
    "gaussian-kernel": "GaussianKernel",
}
_DISTRIBUTIONS = {
    "sine": "NoisySine",
    "linear": "LinearGaussian",
    "interval": "NoisyInterval",
    "gaussians": "TwoGaussians",
}
_LEARNERS = ("linear", "rbf", "poly", "laplacian", "spline", "thresholds", "intervals")
_MEMBERS_SHOWN = 16

Rows = Annotated[int, typer.Option("--rows", "-n", help="Rows in a training set.")]
Repeats = Annotated[int, typer.Option(help="Simulated training sets.")]
Seed = Annotated[int, typer.Option(help="The seed of the simulation.")]


def _theory_type(kind: str, name: str, table: dict[str, str]) -> Any:
    if name not in table:
        raise unknown(kind, name, table)
    from riskmin import theory

    return getattr(theory, table[name])


def _point(text: str) -> "list[Fraction]":
    from decimal import Decimal
    from fractions import Fraction

    def number(part: str) -> Fraction:
        if "/" not in part and abs(Decimal(part).adjusted()) > 1000:
            raise RiskminError(f"The number {part} is out of range: keep exponents within ±1000.")
        return Fraction(part)

    try:
        return [number(part) for part in text.split(",")]
    except RiskminError:
        raise
    except (ValueError, ArithmeticError):
        raise RiskminError(
            f"Cannot read the point {text!r}: write numbers joined by commas, such as 0.5,-1 or 1/3."
        ) from None


# Unknown options are let through so that a point may start with a minus sign.
@app.command(context_settings={"ignore_unknown_options": True})
def shatter(
    name: Annotated[str, typer.Argument(metavar="CLASS", help=f"One of {', '.join(_CLASSES)}.")],
    points: Annotated[list[str], typer.Argument(help="Points such as 0,0 1,0 0,1, read exactly.")],
    degree: Annotated[int, typer.Option(help="The degree, for polynomials.")] = 2,
    max_points: Annotated[int, typer.Option(help="Refuse more points than this.")] = 16,
) -> None:
    """Say whether a class gives some points every labeling."""
    rows = [_point(text) for text in points]
    arguments = {"boxes": [len(rows[0])], "halfspaces": [len(rows[0])], "polynomials": [len(rows[0]), degree]}
    cls = _theory_type("class", name, _CLASSES)(*arguments.get(name, []))
    from riskmin import theory

    result = theory.shatters(cls, rows, max_points=max_points)
    print(result)
    for labeling, member in list(result.members.items())[:_MEMBERS_SHOWN]:
        print(f"  {''.join(map(str, labeling))}  {member}")
    if len(result.members) > _MEMBERS_SHOWN:
        print(f"  and {len(result.members) - _MEMBERS_SHOWN:,} more")
    print(f"The VC dimension of {cls!r} is {str(theory.vc_dimension(cls)).replace('inf', 'infinite')}.")


@app.command()
def bound(
    dimension: Annotated[float, typer.Option("--dimension", "-d", help="The VC dimension, or inf.")],
    rows: Annotated[int | None, typer.Option("--rows", "-n", help="Training rows.")] = None,
    training_error: Annotated[float, typer.Option(help="The share of them that are wrong.")] = 0.0,
    delta: Annotated[float, typer.Option(help="The chance that the bound may fail.")] = 0.05,
    gap: Annotated[float | None, typer.Option(help="Find the rows needed for this gap.")] = None,
) -> None:
    """Bound the error rate, or find the rows that a gap needs."""
    if rows is None and gap is None:
        raise RiskminError("Give --rows for a bound, or --gap for the rows that it needs.")
    from riskmin import theory

    size = int(dimension) if dimension.is_integer() else dimension
    lines = []
    if rows is not None:
        limit = theory.vc_bound(training_error, rows, size, delta)
        lines.append(
            f"The bound is {limit:.6g}, which is vacuous: no error rate exceeds 1."
            if limit.vacuous
            else f"With probability {1 - delta:.12g}, the error rate on new data is at most {limit:.6g}."
        )
    if gap is not None:
        needed = theory.rows_needed(gap, size, delta, training_error=training_error)
        lines.append(f"The bound comes within {gap:g} of the training error at {needed:,} rows.")
    print("\n".join(lines))


@app.command()
def decompose(
    distribution: Annotated[str, typer.Option(help=f"One of {', '.join(_DISTRIBUTIONS)}.")] = "sine",
    hypothesis: Annotated[str, typer.Option(help=f"One of {', '.join(_LEARNERS)}.")] = "linear",
    alpha: Annotated[float | None, typer.Option(help="The weight of the L2 penalty.")] = None,
    rows: Rows = 100,
    repeats: Repeats = 100,
    seed: Seed = 0,
) -> None:
    """Split a risk into approximation and estimation error."""
    if hypothesis not in _LEARNERS:
        raise unknown("hypothesis", hypothesis, _LEARNERS)
    world = _theory_type("distribution", distribution, _DISTRIBUTIONS)()
    import riskmin

    classes = world.task == "classification"
    if hypothesis not in _CLASSES:
        learner = (riskmin.ERMClassifier if classes else riskmin.ERMRegressor)(
            hypothesis=hypothesis, alpha=alpha
        )
    elif distribution == "interval" and alpha is None:
        learner = _theory_type("class", hypothesis, _CLASSES)()
    else:
        raise RiskminError(f"--hypothesis {hypothesis} needs --distribution interval, and takes no --alpha.")
    result = riskmin.theory.decompose(learner, world, rows, repeats=repeats, random_state=seed)
    print(f"{'Error rate' if classes else 'Mean squared error'} on {world}, learning from {rows:,} rows:")
    print(result)
    for note in result.notes:
        typer.echo(f"Note: {note}", err=True)


@app.command("double-descent")
def double_descent(
    rows: Rows = 40,
    noise: Annotated[float, typer.Option(help="The deviation of the noise; the signal's is 1.")] = 0.5,
    repeats: Repeats = 20,
    seed: Seed = 0,
) -> None:
    """Show the peak in least squares' risk, which ridge lacks."""
    from riskmin import theory

    print(theory.double_descent(rows, noise=noise, repeats=repeats, random_state=seed))
