import numpy as np
import pytest

from closures.discovery.weak_form.fields import FieldSet
from closures.discovery.weak_form.scoring import build_known_equations
from closures.errors import InputError
from closures.io.run import Grid, Run, Units


def make_run(times=20, shape=(12,), system="mhd", metadata=None, **changes):
    rng = np.random.default_rng(0)
    v, b = rng.normal(size=(2, times, 3, *shape))
    v[:, 2], b[:, 0], b[:, 2] = 1e-17 * v[:, 2], 0.75, 0
    rho, p = rng.uniform(1, 2, (2, times, *shape))
    grid = Grid(shape, *([value] * len(shape) for value in (1, 0, False)))
    arrays = {"rho": rho, "v": v, "p": p, "B": b} | changes
    return Run.from_arrays(
        {name: values for name, values in arrays.items() if values is not None},
        times=range(times),
        grid=grid,
        units=Units(system),
        metadata={"gamma": 2.0} if metadata is None else metadata,
    )


def read_values(fields, run=0):
    return np.concatenate([chunk for _, chunk in fields.samples[run].iter_chunks()], axis=1)


def test_constant_fields_and_rounding_errors_are_excluded():
    fields = FieldSet.from_runs([make_run()])
    assert fields.variables.names == ("rho", "vx", "vy", "By", "pstar", "E")
    assert fields.variables.constants == {"vz": 0, "Bx": 0.75, "Bz": 0}


def test_noise_is_a_fraction_of_each_rms_and_differs_by_seed_and_run():
    fields = FieldSet.from_runs([make_run(shape=(500,))] * 2)
    clean, noisy = read_values(fields), fields.with_noise(0.1, [0])
    rms = np.sqrt(np.mean(clean**2, axis=(1, 2)))
    np.testing.assert_allclose((read_values(noisy) - clean).std(axis=(1, 2)), 0.1 * rms, rtol=0.03)
    np.testing.assert_array_equal(read_values(noisy), read_values(fields.with_noise(0.1, [0])))
    assert (read_values(noisy) != read_values(fields.with_noise(0.1, [1]))).all()
    assert (read_values(noisy) != read_values(noisy, run=1)).all()


def test_nothing_after_t_max_is_read():
    rho = np.ones((20, 12)) + np.arange(12)
    rho[15:] = np.nan
    assert read_values(FieldSet.from_runs([make_run(rho=rho)], t_max=14.5)).shape == (6, 15, 12)
    with pytest.raises(InputError, match="rho has 12 NaN"):
        FieldSet.from_runs([make_run(rho=rho)])


def test_other_quantities_are_taken_by_component():
    assert FieldSet.from_runs([make_run()], ["p", "B"]).variables.names == ("p", "By")
    assert FieldSet.from_runs([make_run(system="arbitrary", v=None, B=None)]).variables.names == (
        "rho",
        "p",
    )


@pytest.mark.parametrize(
    ("runs", "options", "message"),
    [
        ([make_run(metadata={})], {}, "Set data.gamma"),
        ([make_run(B=None)], {}, "lacks B"),
        ([make_run(system="plasma", p=None)], {}, "not an MHD run"),
        ([make_run(times=8)], {}, "has 8 snapshots"),
        ([make_run()], {"t_max": -1}, "before arrays starts"),
        ([make_run(), make_run(shape=(12, 12))], {}, "same number of dimensions"),
        ([make_run(), make_run(system="arbitrary", p=None)], {}, "different fields"),
        ([make_run(p=np.ones((20, 12)))], {"quantities": ["p"]}, "every field is constant"),
    ],
)
def test_from_runs_rejects_unusable_runs(runs, options, message):
    with pytest.raises(InputError, match=message):
        FieldSet.from_runs(runs, **options)


def test_isothermal_run_needs_no_gamma_and_has_no_energy():
    variables = FieldSet.from_runs([make_run(metadata={"sound_speed": 1.0})]).variables
    assert variables.names == ("rho", "vx", "vy", "By", "pstar")


def test_relativistic_run_is_not_scored_against_newtonian_equations():
    run = make_run(metadata={"gamma": 2.0, "relativistic": True})
    assert build_known_equations(FieldSet.from_runs([run]).variables) == {}


def test_coordinates_are_fields_without_noise():
    fields = FieldSet.from_runs([make_run()], ["p"], coordinates=["x", "t"]).with_noise(0.1, [0])
    np.testing.assert_array_equal(read_values(fields)[1:], np.indices((20, 12))[::-1])
