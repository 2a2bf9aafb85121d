"""Solvers: functions from a `Problem`, a starting `Fit` and a `Stop` to a better `Fit`.

`table.choose` picks one, `certified.solve` runs it until the certificate is content, and `paths` runs it
along a list of alphas.
"""
