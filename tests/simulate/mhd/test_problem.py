from dataclasses import asdict, dataclass
from itertools import product

import numpy as np
import pytest
from hydra.utils import instantiate
from omegaconf import OmegaConf

from closures import open_run
from closures.errors import InputError
from closures.simulate.mhd import Blast, BrioWu, OrszagTang, PlaneProblem, ShockCloud
from closures.simulate.mhd.problem import CELL_STEPS_PER_SECOND
from closures.simulate.mhd.solver import InitialState

every_problem = pytest.mark.parametrize("problem_class", [BrioWu, Blast, OrszagTang, ShockCloud])


@every_problem
def test_the_config_lists_every_parameter_at_its_default(problem_class, request):
    config = OmegaConf.load(request.config.rootpath / f"conf/problem/{problem_class.name}.yaml")
    assert set(config) == {"_target_", *asdict(problem_class())}
    assert instantiate(config) == problem_class()


@every_problem
def test_memory_and_store_hold_the_same_run(problem_class, tmp_path):
    problem = problem_class(nx=np.int64(24), b0=np.float32(0.5), t_end=0.3, dumps=4, stride=2)
    fractions = []
    problem.simulate(tmp_path / "run.h5", progress=fractions.append)
    stored, in_memory = open_run(tmp_path / "run.h5"), problem.run(threads=1)
    assert fractions == pytest.approx([0, 1 / 3, 2 / 3, 1])
    assert stored.times.tolist() == in_memory.times.tolist() == pytest.approx([0, 0.1, 0.2, 0.3])
    assert (stored.grid, stored.metadata) == (in_memory.grid, in_memory.metadata)
    assert stored.steps.tolist() == in_memory.steps.tolist()
    for name in ("rho", "v", "p", "B"):
        np.testing.assert_array_equal(stored[-1][name], in_memory[-1][name])
    with pytest.raises(InputError, match="exists"):
        problem.simulate(tmp_path / "run.h5")


def test_an_interrupted_run_leaves_no_file(tmp_path):
    def interrupt(fraction):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        BrioWu().simulate(tmp_path / "run.h5", progress=interrupt)
    assert not list(tmp_path.iterdir())


def test_stride_keeps_cells_with_their_positions():
    full, strided = (ShockCloud(nx=40, t_end=5, dumps=2, stride=n).run() for n in (1, 7))
    np.testing.assert_array_equal(strided[1]["v"], full[1]["v"][:, ::7, ::7])
    for axis in range(2):
        np.testing.assert_allclose(
            strided.grid.get_coordinates(axis), full.grid.get_coordinates(axis)[::7]
        )


@pytest.mark.filterwarnings("ignore:.*floor")
@pytest.mark.parametrize(
    "problem",
    [BrioWu(b0=b, p_left=p, dumps=3) for b, p in product([0, 1], [0.1, 1])]
    + [Blast(nx=32, b0=b, p_ratio=p, dumps=3) for b, p in product([0, 10], [1, 1000])]
    + [OrszagTang(nx=32, b0=b, v0=v, dumps=3) for b, v in product([0, 1], repeat=2)]
    + [ShockCloud(nx=30, b0=b, v0=v, dumps=3) for b, v in product([0, 10], [0, 1, 10])],
)
def test_the_corners_of_the_sweeps_run(problem):
    run = problem.run(threads=1)
    last = run[-1]
    assert last.get_finite("rho").min() > 0
    assert last.get_finite("p").min() > 0
    assert last.get_finite("B").any() == bool(problem.b0)
    assert not last.get_finite("v")[2].any()
    estimate = problem.cost().seconds * CELL_STEPS_PER_SECOND / last["rho"].size
    assert 1 / 4 < estimate / run.steps[-1] < 4


def test_a_cloud_at_rest_stays_exactly_as_it_was():
    run = ShockCloud(nx=40, v0=0, dumps=2).run()
    for name, values in run[0].items():
        np.testing.assert_array_equal(run[1][name], values)


def test_the_cloud_moves_to_the_top_left():
    run = ShockCloud(nx=80, dumps=2).run()
    densest = np.unravel_index(run[1]["rho"].argmax(), run.grid.shape)
    x, y = (run.grid.get_coordinates(axis)[index] for axis, index in enumerate(densest))
    assert 20 < x < 70
    assert 55 < y < 85


def test_use_of_the_pressure_floor_is_reported():
    with pytest.warns(UserWarning, match="floor"):
        Blast(nx=32, b0=10, t_end=0.05, dumps=2).run()


@pytest.mark.parametrize(
    ("problem_class", "key", "value"),
    [
        (BrioWu, "nx", 2.5),
        (BrioWu, "p_left", 0),
        (BrioWu, "t_end", None),
        (BrioWu, "dumps", 1),
        (BrioWu, "b0", "strong"),
        (Blast, "nx", "many"),
        (Blast, "ny", 0),
        (Blast, "cfl", 0.8),
        (Blast, "cfl", 1e-12),
        (Blast, "gamma", 1),
        (OrszagTang, "stride", 3),
        (OrszagTang, "v0", float("nan")),
        (ShockCloud, "v0", -1),
    ],
)
def test_invalid_parameters_are_rejected(problem_class, key, value):
    with pytest.raises(InputError, match=f"^{key}={'null' if value is None else value} "):
        problem_class(**{key: value})


def test_a_run_with_too_many_steps_is_refused_at_once():
    with pytest.raises(InputError, match="steps, and the limit"):
        BrioWu(t_end=1e12).run()


def test_a_plain_dataclass_can_define_another_problem():
    @dataclass(frozen=True, kw_only=True)
    class Advection(PlaneProblem):
        name, box, periodic = "advection", ((0, 1), (0, 1)), True
        speed: float = 1.0

        def initial(self, points):
            return InitialState(rho=2 + np.sin(2 * np.pi * points.x), p=1.0, vx=self.speed)

    run = Advection(nx=64, ny=4, t_end=0.25, dumps=2, gamma=1.4, cfl=0.4, speed=2).run()
    assert run[1]["rho"] == pytest.approx(4 - run[0]["rho"], abs=0.03)


def test_a_run_too_large_for_memory_is_refused_at_once():
    with pytest.raises(InputError, match="memory"):
        OrszagTang(nx=1_000_000).run()


@pytest.mark.parametrize(
    ("problem", "directory", "limit"),
    [
        (BrioWu(), "athena-brio-wu", 0.01),
        (BrioWu(), "athena-brio-wu-even", 1e-7),
        (OrszagTang(nx=72), "athena-orszag-tang", 0.01),
        (Blast(nx=48, t_end=0.2), "athena-formats/blast-2d", 0.01),
    ],
)
def test_every_dump_agrees_with_athena(reference, problem, directory, limit):
    run = open_run(reference / directory)
    assert run.grid.origin == pytest.approx(problem.grid.origin)
    solver = problem.create_solver()
    for index in solver.advance_through(run.times):
        for name, values in solver.get_fields().items():
            expected = run[index][name]
            assert abs(values - expected).sum() <= limit * abs(expected).sum(), (index, name)


def test_the_default_vortex_ends_like_athenas(reference):
    expected = open_run(reference / "athena-orszag-tang")[-1]
    for name, values in OrszagTang(nx=72).run()[-1].items():
        assert abs(values - expected[name]).sum() < 0.01 * abs(expected[name]).sum()
