"""Regression problems, variables and time segments."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from closures.discovery.two_fluid.availability import EquationAvailability, select_best_series
from closures.discovery.two_fluid.problems import RegressionProblem, format_block, parse_block
from closures.discovery.two_fluid.variables import list_variables
from closures.errors import InputError
from closures.io.run import Run, Species
from closures.physics.moments import FLUID_MOMENTS, compute_fluid_state
from closures.sparse.terms import Term
from tests.particle_runs import make_array_run, make_particle_run

EVOLUTION = RegressionProblem.from_text("d_t(f)", ["g"])


def find_test_segments(times, steps=None, **more):
    values = np.array(times, float)[:, None] * np.ones(8)
    run = make_array_run(times, steps=steps, **{"f": values, "g": values} | more)
    return EquationAvailability.from_runs([run], custom=EVOLUTION).find_segments()


def convert_to_fluid(run):
    """Return `run` with only n, v, u, P, E and B."""

    def read(snapshot, name):
        moments = run[snapshot.index]
        u = np.array([moments[f"n_p{axis}"] for axis in "xyz"]) / moments["n"]
        return (dict(moments) | compute_fluid_state(moments, run.species.mass) | {"u": u})[name]

    return replace(run, read=read, availability=dict.fromkeys("nvuPEB", run.availability["n"]))


@given(
    st.lists(st.sampled_from(["n", "vx", "n_vx_py"]), min_size=1, max_size=4),
    st.text("tx", max_size=1),
)
def test_block_round_trips_through_text(factors, axis):
    block = Term.of(*factors, derivative=axis)
    assert parse_block(str(block)) == block


def test_product_accepts_asterisks_and_formats_in_parentheses():
    assert format_block(parse_block(" n*vx**2 ")) == "(n vx^2)"


@pytest.mark.parametrize("text", ["", "d_x(d_x(n))", "d_xx(n)", "n + 1", "n^0", "2 n", "d_x(n) Bz"])
def test_parse_block_rejects_invalid_text(text):
    with pytest.raises(InputError, match="is not a building block"):
        parse_block(text)


def test_fluid_quantities_give_the_moments_and_four_equations_in_the_lab_frame():
    run = make_particle_run((96,), Species("ions", 2.0, 5.0), 24, 6000)
    fluid = convert_to_fluid(run)
    variables = list_variables(fluid)
    for name in {*FLUID_MOMENTS} - {"n_gamma"}:
        assert variables[name].read(fluid[3]) == pytest.approx(run[3][name], abs=1e-6)
    availability = EquationAvailability.from_runs([fluid])
    assert list(availability.problems) == ["continuity", "momentum_x", "momentum_y", "momentum_z"]
    assert not availability.mixed
    assert "energy_yz, which would need n_vx_px_px" in availability.describe_missing()


def test_run_without_fields_allows_only_continuity():
    run = make_particle_run()
    dumped = {name: mask for name, mask in run.availability.items() if name not in "EB"}
    availability = EquationAvailability.from_runs(
        [replace(run, availability=dumped, missing_quantity_hints={"E": "Report e1."})]
    )
    assert list(availability.problems) == list(availability.mixed) == ["continuity"]
    assert "Report e1." in availability.describe_missing()


def test_runs_of_different_species_are_not_pooled():
    with pytest.raises(InputError, match="obey different equations"):
        EquationAvailability.from_runs(
            [make_particle_run(), replace(make_particle_run(), species=Species("ions", 1, 4))]
        )


def test_kinetic_series_is_selected_only_if_it_has_the_variables_and_steps(monkeypatch):
    kinetic = make_particle_run()
    main = replace(convert_to_fluid(kinetic), other_series=("windows",))
    monkeypatch.setattr(Run, "open_series", lambda *_: kinetic.select(range(0, 12, 2)))
    assert select_best_series(main) is main
    monkeypatch.setattr(Run, "open_series", lambda *_: kinetic)
    assert select_best_series(main) is kinetic
    assert select_best_series(main, RegressionProblem.from_text("d_t(n)", ["Pxx"])) is main


def test_consecutive_steps_are_preferred_to_other_even_spacings():
    steps = [0, 10, 20, 30, 40, 50, 51, 52, 53, 54, 55, 70, 71]
    assert [s.snapshots for s in find_test_segments(steps, steps)] == [range(5, 11)]
    (sparse,) = find_test_segments(steps[:7], steps[:7])
    assert (sparse.snapshots, sparse.spacing[0], sparse.is_consecutive) == (range(6), 10, False)


def test_long_segments_are_split():
    assert [len(segment.snapshots) for segment in find_test_segments(range(130))] == [44, 43, 43]


def test_uneven_times_are_refused():
    with pytest.raises(InputError, match="no 5 evenly spaced snapshots"):
        find_test_segments([0, 1, 2, 3.5, 4, 5, 6.2, 7])


def test_dumps_that_jitter_are_interpolated_to_even_times():
    (segment,) = find_test_segments([0, 1.1, 2.0, 2.9, 4.1, 5])
    assert segment.read_products([Term.of("f")], [0])[0, :, 0] == pytest.approx(range(6))


def test_half_step_offset_is_interpolated_to_the_common_time():
    late = (np.arange(7.0)[:, None] - 0.5) * np.ones(8)
    (segment,) = find_test_segments(range(7), g=late, metadata={"time_offsets": {"g": -0.5}})
    f, g, product = segment.read_products([Term.of("f"), Term.of("g"), Term.of("f", "g")], [11])
    assert f.shape == (6, 19)
    assert g == pytest.approx(f)
    assert product == pytest.approx(f**2)


def test_nan_error_names_quantity_and_time():
    bad = np.zeros((6, 8))
    bad[4, 2] = np.nan
    with pytest.raises(InputError, match=r"g has 1 NaN .* t = 4"):
        find_test_segments(range(6), g=bad)[0].read_products([Term.of("g")], [0])
