import json

import numpy as np
import pytest

from closures import InputError, open_run
from closures.simulate.registry import PROBLEMS, rebuild_problem

# A record as in a checkpoint of format 1, which has neither temperature_ratio nor third_moment.
FORMAT_1_FIELDS = json.loads("""{
    "lx": 6.0, "ly": 12.0, "b_reconn": 0.5, "b_guide": 0.2, "delta_b": 0.01, "sheet_width": 1.0,
    "beta": 0.1, "mass_ratio": 4.0, "nx": 24, "ny": 48, "dt": 0.125, "t_end": 2.0,
    "particles_per_cell": 12, "shape_order": 2, "smooth_current": true, "seed": 1,
    "dump_every": 2.0, "block": 2, "window_times": [], "window_steps": 36,
    "window_species": ["electrons"]
}""")


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_problem_is_rebuilt_from_its_json_record(name):
    problem = PROBLEMS[name](t_end=50)
    assert rebuild_problem(**json.loads(json.dumps(problem.to_record()))) == problem


def test_a_format_1_record_gives_the_values_of_release_0_2(tmp_path):
    rebuild_problem("reconnection", 2, FORMAT_1_FIELDS).simulate(tmp_path / "run.h5")
    last = open_run(tmp_path / "run.h5", species="ions")[1]
    values = [np.ravel(last[name][..., 5, 7])[-1] for name in ("n", "v", "P", "E", "B")]
    assert values == pytest.approx([1.0326, -0.059776, 0.011429, -0.0016041, 0.42716], rel=1e-3)


@pytest.mark.parametrize(
    ("name", "version", "fields", "message"),
    [
        ("reconnection", 1, {}, "version 1 of problem=reconnection"),
        ("os.system", 1, {}, "not a built-in problem"),
        ("harris", 1, {"nx": 2}, "problem.nx=2"),
    ],
)
def test_a_record_that_cannot_be_reproduced_is_rejected(name, version, fields, message):
    with pytest.raises(InputError, match=message):
        rebuild_problem(name, version, fields)
