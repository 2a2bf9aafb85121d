"""What `riskmin fit` cannot do for a Parquet folder, whose rows no process holds."""

from riskmin.errors import RiskminError
from riskmin.tables.roles import Roles
from riskmin.workflow.recipe import Recipe


def check_flags(recipe: Recipe, roles: Roles, by: str | None, report: str | None) -> None:
    """Refuse such flags before a cluster is started."""
    given = {"--by": by, "--report": report, "--horizon": recipe.horizon, "--strata": "strata" in roles.side}
    given["--assess " + recipe.assess] = recipe.assess == "bates"
    given["--cv loo"] = recipe.cv == "loo"
    if refused := [flag for flag, value in given.items() if value]:
        raise RiskminError(f"{refused[0]} needs all rows in one process: leave it out for a folder.")
    if recipe.automatic:
        if recipe.assess not in ("auto", "holdout", "none"):
            raise RiskminError(
                "On a folder the automatic model is assessed on rows that it holds out itself: leave out "
                f"--assess {recipe.assess}, or ask for one model, such as --hypothesis linear."
            )
        return
    given = {f"--{role}": role in roles.side for role in ("event", "time")}
    given["--metric auc"] = "auc" in (recipe.metric, *recipe.others)
    if refused := [flag for flag, value in given.items() if value]:
        raise RiskminError(
            f"On a folder only the automatic model takes {refused[0]}: leave out --hypothesis, --penalty "
            "and the flags of tuning, or name a file."
        )
