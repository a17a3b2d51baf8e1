from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from closures.physics import mhd
from closures.physics.mhd_symmetries import (
    SPEED,
    build_boost,
    iter_reflections,
    list_boost_directions,
)
from closures.physics.reference_equations import mhd as reference_mhd
from closures.sparse.substitution import Substitution, substitute_constants
from closures.sparse.terms import Term


def build_balance(name, axes="xyz"):
    """The equation as left minus right."""
    right = reference_mhd.build_true_equations(axes)[name].items()
    left = {Term.of(*mhd.CONSERVED[name], derivative="t"): 1.0}
    return left | {Term.of(*factors, derivative=axis): -c for (factors, axis), c in right}


def combine_models(*parts):
    total = Counter()
    for weight, model in parts:
        total.update({term: weight * value for term, value in model.items()})
    return {term: value for term, value in total.items() if abs(value) > 1e-12}


def substitute_images(model, images, u=0.0):
    change = Substitution(images)
    return combine_models(
        *((c, substitute_constants(change.expand(t), {SPEED: u})) for t, c in model.items())
    )


def test_variables_by_hand():
    values = mhd.compute_variables(
        np.array(2.0), np.array([1.0, 2, 0]), np.array(3.0), np.array([0, 2.0, 4]), 1.5
    )
    assert values.tolist() == [2, 1, 2, 0, 0, 2, 4, 13, 21]


def test_equations_of_a_shock_tube_by_hand():
    energy = substitute_constants(build_balance("E", "x"), {"Bx": 0.75, "vz": 0, "Bz": 0})
    assert {str(term): value for term, value in energy.items()} == {
        "d_t(E)": 1, "d_x(vx E)": 1, "d_x(vx pstar)": 1, "d_x(vx)": -0.5625, "d_x(vy By)": -0.75
    }  # fmt: skip
    assert reference_mhd.build_true_equations("x")["Bx"] == {}
    assert reference_mhd.build_euler_equations("x")["E"] == {
        (("vx", "E"), "x"): -1,
        (("vx", "pstar"), "x"): -1,
    }


@given(
    st.floats(-3, 3),
    st.sampled_from(list_boost_directions("xyz")),
    st.sampled_from(["x", "xy", "xyz"]),
)
def test_a_boost_turns_each_equation_into_a_sum_of_equations(u, direction, axes):
    def boost_equation(name):
        return substitute_images(build_balance(name, axes), build_boost(direction, axes), u)

    mass = build_balance("rho", axes)
    momenta = [
        (-u * fraction, build_balance(f"rho_v{i}", axes)) for i, fraction in direction.items()
    ]
    expected = combine_models((1, build_balance("E", axes)), *momenta, (u * u / 2, mass))
    assert boost_equation("E") == pytest.approx(expected, abs=1e-9)
    assert boost_equation("rho") == pytest.approx(mass)
    divergence = {Term.of(f"B{i}", derivative=i): 1 for i in axes}
    shift = u * direction.get("y", 0)
    assert boost_equation("By") == pytest.approx(
        combine_models((1, build_balance("By", axes)), (shift, divergence))
    )


def test_a_reflection_turns_each_equation_into_an_equation():
    equations = [build_balance(name) for name in mhd.CONSERVED]
    both_signs = equations + [combine_models((-1, equation)) for equation in equations]
    changes = list(iter_reflections("xyz", {}))
    assert len(changes) == 96
    for change in changes:
        assert all(substitute_images(equation, change) in both_signs for equation in equations)


def test_reflections_keep_a_constant_field():
    changes = list(iter_reflections("x", {"Bx": 0.75, "vz": 0.0, "Bz": 0.0}))
    assert all(change["Bx"] == {("Bx",): 1} for change in changes)
    signs = {(c["vx"][("vx",)], c["vy"][("vy",)], c["By"][("By",)]) for c in changes}
    assert signs == {(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)}
