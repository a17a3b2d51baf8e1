import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import closures
from tests.plasmas import read_metrics
from tests.rollout.runs import (
    ELECTRONS,
    IONS,
    POSITRONS,
    make_force_free_state,
    make_static_run,
    write_electron_ion_store,
)

EQUILIBRIUM = make_static_run(make_force_free_state())
ARGUMENTS = (
    "t_start=2",
    "data.path=pic.h5",
    "out=fluid.h5",
    "hydra.run.dir=run",
    "baselines=false",
)


@pytest.fixture
def rollout(cli, trained):
    """Run the verb on pic.h5, which is first written from `pic` unless that is None."""

    def run(pic, *overrides, experiment=("cgl",)):
        if pic is not None:
            closures.write_store(pic, "pic.h5", overwrite=True)
        return cli("rollout", f"ckpt={trained(*experiment)}", *ARGUMENTS, *overrides)

    return run


def test_equilibrium_is_preserved_and_written_on_the_pic_grid(rollout, tmp_path):
    code, output = rollout(EQUILIBRIUM, "solver.viscosity=0", "baselines=true")
    assert code == 0, output
    fluid, positrons = (closures.open_run("fluid.h5", species=s) for s in (None, "positrons"))
    assert (fluid.grid, fluid.times.tolist()) == (EQUILIBRIUM.grid, [2, 4, 7])
    for name in ("n", "v", "E", "B", "P"):
        assert_allclose(fluid[-1][name], EQUILIBRIUM[-1][name], atol=1e-5)
    assert_allclose(positrons[-1]["v"], -EQUILIBRIUM[-1]["v"], atol=1e-5)
    metrics = read_metrics(tmp_path / "run")
    assert max(metrics["rollout/mae_B"], metrics["baseline/le/mae_n"]) < 1e-5
    assert metrics["baseline/ten_moment/relative_error_B"] < 1e-3
    assert metrics["rollout/magnetic_energy"] == pytest.approx(0.08, rel=1e-4)
    assert metrics["baseline/cgl/thermal_energy"] == pytest.approx(0.015, rel=1e-4)
    assert Image.open(tmp_path / "run/figures/side_by_side.gif").n_frames == 3


def test_deleted_output_is_rebuilt_and_a_changed_run_is_refused(rollout):
    assert rollout(EQUILIBRIUM)[0] == 0
    assert "already finished" in rollout(None)[1]
    Path("fluid.h5").unlink()
    assert rollout(None)[0] == 0
    assert len(closures.open_run("fluid.h5")) == 3
    code, output = rollout(make_static_run(make_force_free_state(temperature=0.02)))
    assert (code, "overwrite=true" in output) == (1, True)


def test_inputs_are_never_replaced(rollout, train):
    closures.write_store(EQUILIBRIUM, "pic.h5")
    Path("link.h5").symlink_to("pic.h5")
    checkpoint = train("cgl") / "checkpoints/last.ckpt"
    contents = {path: path.read_bytes() for path in (Path("pic.h5"), checkpoint)}
    for overrides in (
        ["out=pic.h5", "hydra.run.dir=other"],
        ["out=other/../link.h5", "hydra.run.dir=other"],
        [f"ckpt={checkpoint}", f"out={checkpoint}", "hydra.run.dir=other"],
        ["ckpt=run"],
    ):
        code, output = rollout(None, *overrides, "overwrite=true")
        assert (code, "input" in output) == (1, True), output
    assert {path: path.read_bytes() for path in contents} == contents


def test_divergence_keeps_the_earlier_times(rollout, tmp_path):
    state = make_force_free_state()
    state["v"][0] += 0.6 * np.sin(np.arange(10) * np.pi / 5)[:, None]
    state["B"] /= 100
    pic = make_static_run(state, (0, 2, 2.1, 40), all_species=(ELECTRONS, POSITRONS))
    code, output = rollout(pic, experiment=("isothermal",))
    assert (code, "The rollout diverged" in output, ", y = " in output) == (1, True, True)
    assert closures.open_run("fluid.h5").times.tolist() == [2, 2.1]
    assert read_metrics(tmp_path / "run")["rollout/t_reached"] == 2.1


@pytest.mark.parametrize(
    ("pic", "override", "message"),
    [
        (make_static_run(make_force_free_state(1.0)), "t_end=7", "carry 100% of the current"),
        (
            make_static_run(make_force_free_state(), all_species=(ELECTRONS, IONS)),
            "t_end=7",
            "lacks n and v of ions",
        ),
        (make_static_run(make_force_free_state(5.0)), "t_end=7", "flows above 0.7 c"),
        (replace(EQUILIBRIUM, metadata={"source_terms": ["collisions"]}), "t_end=7", "collisions"),
        (EQUILIBRIUM.select_quantities("nvEB"), "t_end=7", "data.reference.p"),
        (EQUILIBRIUM, "data.periodic=[true,false]", "not periodic"),
        (EQUILIBRIUM, "t_start=3.2", "The nearest is at 4"),
        (EQUILIBRIUM, "t_start=7", "no snapshot to run to"),
        (EQUILIBRIUM, "t_end=soon", "t_end=soon is not valid"),
        (EQUILIBRIUM, "solver.spacing=1e-4", "solver.spacing=0.0001 is not valid"),
        (EQUILIBRIUM, "solver.viscosity=1e9", "solver.viscosity=1000000000.0 is not valid"),
        (EQUILIBRIUM, "solver.cfl=1e-12", "solver.cfl=1e-12 is not valid"),
        (EQUILIBRIUM, "solver.heat_flux.local=-1", "solver.heat_flux.local=-1 is not valid"),
        (EQUILIBRIUM, "+solver.viscocity=1", "solver.viscocity is not a known key"),
        (EQUILIBRIUM, "data.reference.n=0", "data.reference.n=0 is not valid"),
        (EQUILIBRIUM, "data.p0=0", "data.p0=0 is not valid"),
        (EQUILIBRIUM, "device=gpu", "device=gpu is not valid"),
        (EQUILIBRIUM, "ckpt=null", "solver.moments=10"),
    ],
)
def test_invalid_input_is_refused_before_any_output(rollout, tmp_path, pic, override, message):
    code, output = rollout(pic, override)
    assert (code, message in output) == (1, True), output
    assert not (tmp_path / "fluid.h5").exists()
    assert not (tmp_path / "run/config.yaml").exists()


def test_le_completes_a_closure_for_one_pressure(rollout):
    code, output = rollout(EQUILIBRIUM, experiment=("cgl", "data.target=p_par"))
    assert (code, "gives only p_par, and le gives the other" in output) == (0, True)


def test_each_species_takes_its_own_checkpoint(cli, train, tmp_path):
    store = write_electron_ion_store(tmp_path / "pic.h5")
    ions = train("le", "data.species=ions", "data.t_max=2", path=store).rename(tmp_path / "ions")
    electrons = train("cgl", "data.t_max=2", path=store)
    options = ("baselines=false", "solver.viscosity=0", "hydra.run.dir=both")
    code, output = cli("rollout", f"ckpt=[{ions},{electrons}]", *options)
    assert code == 0, output
    assert "electrons: five moments with cgl" in output and "ions: five moments with le" in output
    fluid, metrics = closures.open_run("both/rollout.h5"), read_metrics(tmp_path / "both")
    assert fluid.all_species == (ELECTRONS, IONS)
    # The first checkpoint selects the species that is measured.
    assert metrics["simulation/thermal_energy"] == pytest.approx(0.045)
    assert metrics["rollout/flow_energy"] == pytest.approx(
        12.5 * (0.05 * np.pi / 26) ** 2, rel=0.01
    )


def test_ten_moments_need_no_checkpoint(cli, tmp_path):
    store = write_electron_ion_store(tmp_path / "pic.h5")
    options = ("solver.moments=10", "baselines=false", "hydra.run.dir=run")
    code, output = cli("rollout", f"data.path={store}", *options)
    assert code == 0, output
    metrics = read_metrics(tmp_path / "run")
    assert metrics["rollout/energy_error"] < 1e-5 < metrics["rollout/dissipated_energy"]
    ions = closures.open_run("run/rollout.h5", species="ions")
    assert ions.times.tolist() == [0, 2, 4, 7]
    assert_allclose(ions[-1]["P"], make_force_free_state(temperature=0.03)["P"], atol=1e-3)


def test_no_worker_outlives_a_killed_rollout(trained, tmp_path):
    closures.write_store(make_static_run(make_force_free_state(), (0, 2, 1e6)), tmp_path / "pic.h5")
    arguments = ["rollout", f"ckpt={trained('cgl')}", *ARGUMENTS, "baselines=true"]
    command = [sys.executable, "-c", "from closures.cli.main import main; main()", *arguments]
    with psutil.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and not find_workers(process):
                time.sleep(0.05)
            workers = find_workers(process)
        finally:
            process.kill()
    assert workers
    deadline = time.monotonic() + 120
    while any(map(is_alive, workers)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(is_alive, workers))


def find_workers(process):
    return [child for child in process.children() if "popen_loky" in " ".join(child.cmdline())]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
