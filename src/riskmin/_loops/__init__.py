"""Compiled loops: arrays in, arrays out. They know nothing of losses, penalties or kernels."""
