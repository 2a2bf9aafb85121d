"""Rows and what belongs to them, below all the mathematics: their checks, features, splits and notes."""
