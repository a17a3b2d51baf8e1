import numpy as np
import pytest
from numpy.testing import assert_allclose

from closures import InputError, open_run


@pytest.mark.parametrize("options", [{}, {"series": "particles"}])
def test_unit_density_equals_reading_si_data_with_that_n0(reference, options):
    pytest.importorskip("openpmd_api")
    path = reference / "warpx-small"
    expected = open_run(path, n0=7e24, **options)
    actual = open_run(path, n0=1e24, unit_density=7, **options)
    assert_allclose(actual.times, expected.times)
    assert_allclose([actual.spacing, actual.grid.origin], [expected.spacing, expected.grid.origin])
    assert actual.metadata["dt"] == pytest.approx(expected.metadata["dt"])
    assert actual.units.density_si == pytest.approx(7e24)
    assert list(actual[-1]) == list(expected[-1])
    for name, values in expected[-1].items():
        assert_allclose(actual[-1][name], values, atol=1e-4 * np.abs(values).max())


def test_convert_applies_unit_density_once_to_every_species(cli, reference):
    pytest.importorskip("openpmd_api")
    path = reference / "warpx-small"
    assert cli("convert", path, "out=a.h5", "data.unit_density=4", "other_series=false")[0] == 0
    for species in ("electrons", *open_run(path).other_species):
        stored, source = (open_run(x, species=species)[0]["n"] for x in ("a.h5", path))
        assert_allclose(stored, source / 4, rtol=1e-5)


def test_quantities_of_unknown_dimension_are_listed_as_unread(tmp_path):
    fields = {"n": np.ones((2, 3)), "heat": np.ones((2, 3)), "t": [0, 1], "x": [0, 1, 2]}
    np.savez(tmp_path / "a.npz", **fields)
    names = {"n": "n", "heat": "heat"}
    run = open_run(tmp_path / "a.npz", units="plasma", names=names, unit_density=4)
    assert (run.quantities, run.metadata["unread"]) == (("n",), ["heat"])
    assert (run.times[1], run.spacing[0], run[0]["n"][0]) == (2, 2, 0.25)
    with pytest.raises(InputError, match="needs plasma units"):
        open_run(tmp_path / "a.npz", units="arbitrary", unit_density=4)
