"""Additive models in which each term has a smoothness of its own, chosen by REML.

`reml` chooses the smoothnesses for any risk on any design. Formulas call it for their `s()` terms, and
`table` for a smooth or a ridge effect of every column of a table.
"""
