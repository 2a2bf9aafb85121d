"""Drop-in `LassoCV`: scikit-learn's arguments and attributes on riskmin's engine."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from riskmin._names import check_count, check_number, unknown
from riskmin._threads import thread_budget
from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.estimators.base import Regressor
from riskmin.estimators.drop_ins import FollowsCoefficients
from riskmin.estimators.tuned import read_alphas
from riskmin.hypotheses import Linear
from riskmin.penalties.separable import PositiveLasso
from riskmin.selection.grids import emptying_alpha
from riskmin.selection.learner import Learner, Solved
from riskmin.selection.scoring import TUNING
from riskmin.selection.search import Plan, search

_PATH_ARGUMENTS = (
    "n_alphas",
    "precompute",
    "Xy",
    "copy_X",
    "coef_init",
    "verbose",
    "max_iter",
    "random_state",
    "selection",
    "check_input",
)


@dataclass(eq=False, repr=False, kw_only=True)
class LassoCV(Regressor, FollowsCoefficients):
    """The cross-validated lasso, with the arguments and attributes of scikit-learn's `LassoCV`.

    As there, folds are not shuffled and columns are not scaled.

    Parameters
    ----------
    eps : float
        The least alpha of the grid, as a share of the one that leaves every coefficient at 0.
    alphas : int or sequence of float
        A count or the values.
    fit_intercept : bool
        Whether there is an intercept, which is never penalized.
    max_iter : int
        The most Newton steps of the final fit.
    tol : float
        The relative duality gap at which the fit is optimal. Above 1e-4 it counts as that.
    cv : int, splitter, or list of (train, test), optional
        Five folds by default.
    positive : bool
        Whether no coefficient may be negative.
    max_time, n_jobs
        As for `ERMRegressor`.
    precompute, copy_X, verbose, selection, random_state
        They change nothing.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> round(LassoCV(alphas=np.logspace(-2, 2, 100)).fit(X / X.std(axis=0), y).alpha_, 4)
    0.0774
    """

    _attributes = ("alphas_", "mse_path_", "dual_gap_", "n_iter_")

    eps: float = 0.001
    alphas: Any = 100
    fit_intercept: bool = True
    precompute: Any = "auto"
    max_iter: int = 1000
    tol: float = 0.0001
    copy_X: bool = True
    cv: Any = None
    verbose: Any = False
    n_jobs: int | None = None
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"
    max_time: float | None = None

    __metadata_request__fit: ClassVar[dict[str, bool]] = {
        "groups": False
    }  # They are the splitter's to ask for.

    def _choices(self) -> tuple[Any, Any, Any]:
        return "squared", "linear", PositiveLasso() if self.positive else "l1"

    def _grid(self, learner: Learner) -> Array:
        alphas = read_alphas(self.alphas)
        if isinstance(alphas, np.ndarray):
            return alphas
        top = emptying_alpha(learner.masked(0, 1.0), learner.settings.stop)
        least = np.finfo(float).resolution
        return np.geomspace(top or least, top * check_number("eps", self.eps, 0) or least, alphas or 100)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any) -> Self:
        """Search the path, then refit and certify the best alpha. `groups` goes to the splitter.

        With scikit-learn's metadata routing on, so do any `params` that the splitter asks for.
        """
        stop = self._stop()
        stop = stop._replace(tolerance=min(stop.tolerance, 1e-4))
        with thread_budget(self.n_jobs):
            data, _, X = self._read(X, y, sample_weight, groups=groups)
            settings = self._settings(X, stop)
            cv = 5 if self.cv is None else self.cv
            if params:
                if not get_config()["enable_metadata_routing"]:
                    raise RiskminError(
                        f"fit takes {next(iter(params))!r} only with "
                        "sklearn.set_config(enable_metadata_routing=True)."
                    )
                given = params if groups is None else params | {"groups": groups}
                cv = list(check_cv(cv).split(X, y, **process_routing(self, "fit", **given).splitter.split))
            elif groups is None and isinstance(cv, Integral):
                cv = KFold(check_count("cv", cv, 2))
            plan = Plan(["linear"], self._grid, data.splits(cv, 0))
            settings = replace(
                settings, stop=stop._replace(most_steps=check_count("max_iter", self.max_iter))
            )
            outcome = search(data, settings, plan)
            self._keep(outcome.trained, data, settings, outcome.notes)
        self.alphas_ = outcome.curves[0].alphas
        self.mse_path_ = outcome.curves[0].scores[TUNING].copy()
        self.dual_gap_ = self.certificate_.primal - self.certificate_.dual
        self.n_iter_ = max(outcome.trained.solved[0][1].steps, 1)
        return self

    def get_metadata_routing(self) -> Any:
        """Return scikit-learn's routing, by which the splitter's requests are this estimator's too."""
        splitter = self.cv if hasattr(self.cv, "get_n_splits") else KFold()
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(splitter=splitter, method_mapping=MethodMapping().add(caller="fit", callee="split"))

    @staticmethod
    def path(
        X: Any,
        y: Any,
        *,
        eps: float = 0.001,
        alphas: Any = 100,
        positive: bool = False,
        return_n_iter: bool = False,
        tol: float = 0.0001,
        **params: Any,
    ) -> tuple[Any, ...]:
        """Return the falling alphas, the coefficients by column and alpha, and the duality gaps.

        As in scikit-learn's `lasso_path` there is no intercept, and its other arguments change nothing.
        """
        if strangers := params.keys() - _PATH_ARGUMENTS:
            raise unknown("argument", min(strangers), _PATH_ARGUMENTS)
        alphas = alphas if np.ndim(alphas) else params.get("n_alphas", alphas)
        model = LassoCV(eps=eps, alphas=alphas, positive=positive, tol=tol, fit_intercept=False)
        fits: list[Solved] = []
        with thread_budget(None):
            data, _, X = model._read(X, y, None)
            learner = Learner(data, Linear(), model._settings(X, model._stop()))
            for alpha in (grid := model._grid(learner)).tolist():
                fits += learner.fit(alpha, fits[-1][1].coefficients[None] if fits else None).solved
        coefficients = np.column_stack([fit.coefficients[1:] for _, fit, _ in fits])
        found = grid, coefficients, np.array([each.primal - each.dual for _, _, each in fits])
        return (*found, [max(fit.steps, 1) for _, fit, _ in fits]) if return_n_iter else found
