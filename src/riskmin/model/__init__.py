"""A fitted model as frozen data, free of scikit-learn.

    table --Encoder--> features --Function--> scores --Head--> predictions, probabilities, ranges

A `Model` holds the three, and what is known about their fit.
"""

from riskmin.model.encoder import Encoder
from riskmin.model.function import Function
from riskmin.model.head import Head
from riskmin.model.model import Model

__all__ = ["Encoder", "Function", "Head", "Model"]
