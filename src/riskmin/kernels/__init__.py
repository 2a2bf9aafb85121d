"""Kernel functions, and their matrices computed in tiles."""

from riskmin.kernels.adaptive import Adaptive
from riskmin.kernels.functions import RBF, BaseKernel, Kernel, Laplacian, Polynomial, Precomputed, Sigmoid
from riskmin.kernels.points import Points
