"""Cropping, averaging and rescaling of runs."""
