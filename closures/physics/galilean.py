"""Galilean boosts of a species' moments and the fields, for NumPy arrays or tensors."""

from collections.abc import Mapping
from typing import Any, TypeVar

Array = TypeVar("Array", bound=Any)

_NEXT, _LAST = [1, 2, 0], [2, 0, 1]


def cross(a: Array, b: Array) -> Array:
    return a[_NEXT] * b[_LAST] - a[_LAST] * b[_NEXT]


def boost(fields: Mapping[str, Array], beta: Array) -> dict[str, Array]:
    """The view from a frame that moves at `beta`: v' = v - beta and E' = E + beta x B.

    n, P and B do not change in the magnetic limit (Eqs. 12-16 of arXiv:2506.14048).
    """
    boosted = dict(fields)
    if "v" in fields:
        boosted["v"] = fields["v"] - beta
    if "E" in fields:
        boosted["E"] = fields["E"] + cross(beta, fields["B"])
    return boosted
