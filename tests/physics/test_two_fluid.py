import pytest

from closures.discovery.two_fluid.library import list_building_blocks
from closures.physics.moment_equations import EQUATIONS, format_left_side
from closures.physics.reference_equations.two_fluid import (
    build_true_equation,
    compute_invariance_measure,
)


def test_the_electron_xy_equation_is_that_of_appendix_d():
    assert format_left_side("energy_xy") == "d_t(n_px_py)"
    assert build_true_equation("energy_xy", "xy", -1) == {
        ("d_x(n_vx_px_py)",): -1,
        ("d_y(n_vx_py_py)",): -1,
        ("n_px", "Ey"): -1,
        ("n_py", "Ex"): -1,
        ("n_vx_pz", "Bx"): -1,
        ("n_vy_py", "Bz"): -1,
        ("n_vy_pz", "By"): 1,
        ("n_vx_px", "Bz"): 1,
    }


def test_forces_scale_with_charge_over_mass_and_double_on_the_diagonal():
    assert build_true_equation("energy_zz", "x", 0.25) == {
        ("d_x(n_vx_pz_pz)",): -1,
        ("n_pz", "Ez"): 0.5,
        ("n_vx_pz", "By"): 0.5,
        ("n_vy_pz", "Bx"): -0.5,
    }


def test_the_ten_equations_have_the_56_coefficients_of_appendix_d():
    sizes = [len(build_true_equation(name, "xy", -1)) for name in EQUATIONS]
    assert sizes == [2, 5, 5, 5, 5, 5, 5, 8, 8, 8]


@pytest.mark.parametrize("axes", ["x", "xy", "xyz"])
@pytest.mark.parametrize("name", EQUATIONS)
def test_every_library_holds_the_true_terms(name, axes):
    blocks = list_building_blocks(name, axes)
    assert len(set(blocks)) == len(blocks)
    assert {factor for term in build_true_equation(name, axes, -1) for factor in term} <= set(
        blocks
    )


def test_invariance_fixes_the_derivatives_and_only_the_ratios_of_the_forces():
    true = build_true_equation("momentum_z", "xy", -1)

    def compute_measure(*ratios):
        found = {term: c * ratio for (term, c), ratio in zip(true.items(), ratios, strict=True)}
        return compute_invariance_measure(found, true)

    assert compute_measure(1, 1, 0.7, 0.7, 0.7) == pytest.approx(0)
    assert compute_measure(1.02, 0.97, 1.1, 1.0, 0.9) == pytest.approx(
        (0.02 + 0.03 + 0.1 + 0.1) / 5
    )
