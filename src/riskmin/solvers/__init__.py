"""Solvers: functions from a `Problem`, a starting `Fit` and a `Stop` to a better `Fit`.

`table.choose` picks one, `certified.solve` runs it until the certificate is content, and `whole` picks
one of the `paths`, which run it along a list of alphas.
"""
