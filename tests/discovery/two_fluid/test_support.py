import subprocess
import sys
from dataclasses import replace

import pytest
from hydra import compose, initialize_config_dir

from closures.cli.hydra_app import CONF
from closures.discovery.two_fluid.support import STUDY_EQUATIONS, check_support
from closures.io.run import Run
from tests.discovery.two_fluid.test_availability import convert_to_fluid
from tests.particle_runs import make_particle_run


def test_support_uses_the_kinetic_series(monkeypatch):
    kinetic = make_particle_run()
    fluid = convert_to_fluid(kinetic)
    level, reason = check_support(fluid, "two_fluid")
    assert level == "partly"
    assert reason.startswith("It allows continuity, momentum_x, momentum_y, momentum_z, in the lab")
    assert check_support(fluid, "two_fluid_compare").level == "no"

    monkeypatch.setattr(Run, "open_series", lambda *_: kinetic)
    for experiment in ("two_fluid", "two_fluid_compare"):
        assert check_support(replace(fluid, other_series=("all",)), experiment) == ("yes", "")


def test_support_reports_coarse_time_derivatives_and_missing_moments():
    run = make_particle_run()
    assert "not consecutive steps" in check_support(run.select(range(0, 12, 2)), "two_fluid").reason
    assert check_support(run.select_quantities(["E", "B"]), "two_fluid") == ("no", "It lacks n, v.")


@pytest.mark.parametrize("experiment", STUDY_EQUATIONS)
def test_study_equations_match_the_experiment(experiment):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = compose("train", [f"experiment={experiment}"])
    assert config.data.equations == STUDY_EQUATIONS[experiment]


def test_support_does_not_import_torch():
    code = "import sys, closures.discovery.two_fluid.support; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
