"""What the words of sentences say about the target, as a few columns that any hypothesis can take.

They are the scores of a ridge on the words. A training row gets those of a fit that has not seen it, as a new
row will.
"""

from collections.abc import Callable

import numpy as np

from riskmin._threads import parallel_map
from riskmin._types import Array, Matrix
from riskmin.data.observed import Data
from riskmin.data.splits import Fold
from riskmin.hypotheses import Linear
from riskmin.losses import Squared
from riskmin.penalties import Ridge
from riskmin.problem import Stop
from riskmin.selection.adapting import working_targets
from riskmin.selection.learner import Learner
from riskmin.selection.search import Plan, search
from riskmin.selection.settings import Settings
from riskmin.selection.task import Task

TEXT_STRENGTHS = np.array([10, 3, 1, 0.3, 0.1, 0.03])  # Of a ridge under the squared loss, for unit rows.
_FOLDS = 5
_ROUGH = Settings(Squared(), Ridge(), standardize=False, intercept=True, stop=Stop(1e-3))


def score_words(
    data: Data, task: Task, words: Matrix, columns_of: Callable[[Array, Matrix], Array]
) -> tuple[Array, Array]:
    """Return each word's scores, and the rows' columns out of fold.

    `columns_of` makes columns from such scores and the words of some rows.
    """
    units = len(data.y) if data.groups is None else len(np.unique(data.groups))
    targets = working_targets(data, task)[0]
    weights = data.weights / data.weights.mean()
    rows = Data(
        targets, weights, groups=data.groups, X=words.tocsr(), positions=data.positions, given=data.given
    )
    folds = rows.splits(min(_FOLDS, max(units, 2)), 0)
    plan = Plan([Linear()], TEXT_STRENGTHS / len(targets), folds, keeps_path=False)
    final = search(rows, _ROUGH, plan).trained

    def held_out(fold: Fold) -> Array:
        train, test = fold
        trained = Learner(rows.take(train), Linear(), _ROUGH).fit(final.alpha)
        return columns_of(trained.coefficients, rows.X[test])

    tested = np.concatenate([test for _, test in folds])
    return final.coefficients, np.vstack(parallel_map(held_out, folds))[tested.argsort()]
