"""Galilean boosts and reflections of the MHD variables, as substitutions.

A substitution writes each variable, and the derivative along each axis, of the new frame as a
polynomial in those of the old. What it leaves out is unchanged.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations, permutations, product
from math import sqrt

from closures.physics.mhd import DIRECTIONS

Substitution = dict[str, dict[tuple[str, ...], float]]
"""Keys are variables, or "d_x" and so on for derivatives. Values map factors to coefficients."""

SPEED = "u"


def build_boost(direction: Mapping[str, float], axes: Collection[str]) -> Substitution:
    """To a frame that moves at the symbolic `SPEED` along a unit vector.

    v' = v - u, E' = E - rho v.u + rho u^2/2 and d/dt' = d/dt + u.grad, of which only the
    derivatives along `axes` are not zero.
    """
    change: Substitution = {
        "E": {("E",): 1.0, ("rho", SPEED, SPEED): 0.5},
        "d_t": {("d_t",): 1.0},
    }
    for i, component in direction.items():
        change[f"v{i}"] = {(f"v{i}",): 1.0, (SPEED,): -component}
        change["E"]["rho", f"v{i}", SPEED] = -component
        if i in axes:
            change["d_t"][f"d_{i}", SPEED] = component
    return change


def list_boost_directions(components: Sequence[str]) -> list[dict[str, float]]:
    """Both ways along each component and each diagonal: a set that reflections preserve."""
    return [
        {i: sign / sqrt(size) for i, sign in zip(chosen, signs, strict=True)}
        for size in (1, 2)
        for chosen in combinations(components, size)
        for signs in product((1, -1), repeat=size)
    ]


def build_reflection(order: Sequence[str], signs: Sequence[int], field_sign: int) -> Substitution:
    """New axis i is `signs[i]` times old axis `order[i]`, and B takes a further `field_sign`.

    B is an axial vector, but B -> -B is itself a symmetry, so both signs occur with every map.
    """
    change: Substitution = {}
    for new, old, sign in zip(DIRECTIONS, order, signs, strict=True):
        change[f"d_{new}"] = {(f"d_{old}",): sign}
        change[f"v{new}"] = {(f"v{old}",): sign}
        change[f"B{new}"] = {(f"B{old}",): sign * field_sign}
    return change


def iter_reflections(
    axes: Collection[str], constants: Mapping[str, float]
) -> Iterator[Substitution]:
    """The flips and swaps that keep the grid's axes, and each constant variable's value."""
    fixed = {f"d_{i}": 0.0 for i in DIRECTIONS if i not in axes} | dict(constants)
    for order, (*signs, field_sign) in product(
        permutations(DIRECTIONS), product((1, -1), repeat=4)
    ):
        change = build_reflection(order, signs, field_sign)
        if all(
            fixed.get(new) == (sign * fixed[old] if old in fixed else None)
            for new, image in change.items()
            for (old,), sign in image.items()
        ):
            yield change
