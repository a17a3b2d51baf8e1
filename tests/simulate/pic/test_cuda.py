"""The CUDA step against the CPU step, on a GPU if there is one and else in Numba's simulator."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numba import cuda

from closures import InputError, open_run
from closures.simulate.mhd import BrioWu
from closures.simulate.pic import cuda_kernels, driver
from closures.simulate.pic.cuda_plasma import CudaPlasma
from closures.simulate.pic.turbulence import Turbulence
from tests.simulate.pic.plasmas import (
    advance_steps,
    apply_current_filter,
    compute_charge_density,
    compute_divergence,
    get_particles,
)

GRID = {"lx": 2.0, "ly": 1.2, "nx": 5, "ny": 4, "block": 1, "dt": 0.2, "particles_per_cell": 9}
PLASMA = {"b_rms": 0.05, "b_guide": 0.5, "max_mode": 1, "beta": 2, "mass_ratio": 2}
PROBLEM = Turbulence(**GRID, **PLASMA, t_end=0.8, dump_every=0.4)
needs_device = pytest.mark.skipif(not cuda.is_available(), reason="runs in the simulator")
needs_no_device = pytest.mark.skipif(cuda.is_available(), reason="a device is present")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """The simulator starts a Python thread for each CUDA thread."""
    monkeypatch.setattr(cuda_kernels, "BLOCK_THREADS", 8)


@needs_no_device
def test_the_device_tests_pass_in_the_simulator():
    process = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"},
        capture_output=True,
        text=True,
    )
    assert "4 passed" in process.stdout, process.stdout
    assert process.returncode == 0


@needs_device
@pytest.mark.parametrize(("order", "smooth"), [(1, False), (2, True)])
def test_steps_equal_those_of_the_cpu_and_obey_gauss_law(order, smooth):
    problem = replace(PROBLEM, shape_order=order, smooth_current=smooth)
    with (
        problem.create_plasma(problem.load_state()) as expected,
        problem.create_plasma(problem.load_state(), plasma_class=CudaPlasma) as actual,
    ):
        advance_steps(expected, 3)
        advance_steps(actual, 3)
        actual.synchronize()
    assert np.ptp(expected.bins.counts) > 4
    np.testing.assert_array_equal(actual.bins.counts, expected.bins.counts)
    np.testing.assert_allclose([actual.E, actual.B], [expected.E, expected.B], atol=1e-6)
    for species in (0, 1):
        both = [np.sort(np.vstack(get_particles(p, species))) for p in (actual, expected)]
        np.testing.assert_allclose(*both, atol=1e-5)
    rho = compute_charge_density(actual, problem.species)
    rho = apply_current_filter(rho) if smooth else rho
    assert np.abs(compute_divergence(actual.E, actual.grid.spacing, -1) - rho).max() < 1e-5


@needs_device
def test_a_store_and_a_checkpoint_of_the_gpu_serve_the_cpu(tmp_path, monkeypatch, capsys):
    def interrupt(fraction):
        if fraction > 0.6:
            raise KeyboardInterrupt

    monkeypatch.setattr(driver, "CHECKPOINT_SECONDS", 0)
    PROBLEM.simulate(tmp_path / "cpu.h5")
    with pytest.raises(KeyboardInterrupt):
        PROBLEM.simulate(tmp_path / "mixed.h5", device="cuda", progress=interrupt)
    PROBLEM.simulate(tmp_path / "mixed.h5")
    assert "Resuming from t = 0.6" in capsys.readouterr().err
    for actual, expected in zip(
        *(open_run(tmp_path / f"{n}.h5") for n in ("mixed", "cpu")), strict=True
    ):
        for name in expected:
            np.testing.assert_allclose(actual[name], expected[name], atol=1e-5)


@needs_no_device
def test_a_missing_gpu_is_reported_before_any_work(tmp_path):
    with pytest.raises(InputError, match="device=cuda found no usable GPU"):
        PROBLEM.simulate(tmp_path / "run.h5", device="cuda")
    assert not list(tmp_path.iterdir())


def test_mhd_problems_reject_the_gpu(tmp_path):
    with pytest.raises(InputError, match=r"device=cuda is not valid\. brio_wu runs on: cpu"):
        BrioWu().simulate(tmp_path / "run.h5", device="cuda")
