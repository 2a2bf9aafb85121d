"""Tables in and models out: readers for the files that people have, `TableEncoder`, `save` and `load`."""

from riskmin.io.encoder import TableEncoder
from riskmin.io.model_file import load, save

__all__ = ["TableEncoder", "load", "save"]
