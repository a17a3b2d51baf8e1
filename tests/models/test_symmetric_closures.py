import json

import numpy as np
import pytest
import sympy
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import closures
from closures.physics.galilean import boost
from tests.plasmas import (
    make_synthetic_arrays,
    make_synthetic_fields,
    read_metrics,
    write_synthetic_store,
)

TENSOR = "data.target=tensor"
SYMMETRIC = [
    ("invariant",),
    ("sr_invariant",),
    ("nonlocal",),
    ("invariant", TENSOR),
    ("nonlocal", TENSOR),
]
# The checkpoints are only read, so examples may share them.
reuse_fixtures = settings(
    max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def rotate_components(fields, matrix):
    """Components under an orthogonal matrix. B is axial."""
    result = dict(fields)
    for name in set("vEB") & set(fields):
        sign = np.linalg.det(matrix) if name == "B" else 1
        result[name] = sign * np.tensordot(matrix, fields[name], 1)
    if "P" in fields:
        result["P"] = np.einsum("ia,jb,ab...->ij...", matrix, matrix, fields["P"])
    return result


def transform_grid(fields, order, flips):
    """The grid and the components with their axes permuted, and then some reversed."""
    axes = len(order)
    matrix = np.eye(3)[[*order, *range(axes, 3)]] * np.where(flips, -1, 1)[:, None]
    reverse = [axis - axes for axis in range(axes) if flips[axis]]
    return {
        name: np.flip(np.moveaxis(values, np.subtract(order, axes), range(-axes, 0)), reverse)
        for name, values in rotate_components(fields, matrix).items()
    }


def assert_close(actual, expected):
    for name, values in expected.items():
        assert_allclose(actual[name], values, rtol=1e-5, atol=1e-5 * values.std() * (name == "P"))


@pytest.mark.parametrize("experiment", SYMMETRIC)
@reuse_fixtures
@given(data=st.data(), axes=st.integers(1, 3), seed=st.integers(0, 999))
def test_boosts_quarter_turns_and_reflections(trained, experiment, data, axes, seed):
    closure, random = closures.load_closure(trained(*experiment)), np.random.default_rng(seed)
    order = data.draw(st.permutations(range(axes)))
    flips = data.draw(st.tuples(*[st.booleans()] * 3))
    periodic = np.array(data.draw(st.tuples(*[st.booleans()] * axes)))
    spacing = np.array(data.draw(st.sampled_from([(0.8, 0.4, 1.3), (0.15, 0.1, 0.6)]))[:axes])
    fields = make_synthetic_fields(random, (12, 9, 6)[:axes])
    expected = closure.predict(fields, spacing, periodic)
    image = boost(transform_grid(fields, order, flips), random.uniform(-0.4, 0.4, (3, *[1] * axes)))
    assert_close(
        closure.predict(image, spacing[order], periodic[order]),
        transform_grid(expected, order, flips),
    )


@pytest.mark.parametrize("experiment", [entry for entry in SYMMETRIC if entry[0] != "nonlocal"])
@reuse_fixtures
@given(seed=st.integers(0, 999))
def test_local_closures_under_any_rotation(trained, experiment, seed):
    closure, fields = (
        closures.load_closure(trained(*experiment)),
        make_synthetic_fields(np.random.default_rng(seed), (9,)),
    )
    matrix = Rotation.random(random_state=seed).as_matrix()
    assert_close(
        closure.predict(rotate_components(fields, matrix)),
        rotate_components(closure.predict(fields), matrix),
    )


@pytest.mark.parametrize("experiment", SYMMETRIC)
@reuse_fixtures
@given(seed=st.integers(0, 999))
def test_pressures_are_positive_far_from_the_training_data(trained, experiment, seed):
    random = np.random.default_rng(seed)
    fields = {"n": 10 ** random.uniform(-2, 1, (8, 7)), "v": random.normal(0, 0.3, (3, 8, 7))}
    fields["B"] = random.normal(size=(3, 8, 7)) * 10 ** random.uniform(-2, 0.5, (8, 7))
    fields["n"][0, 0] = fields["B"][:, 1, 1] = 0
    result = closures.load_closure(trained(*experiment)).predict(fields, (0.8, 0.8))
    for name in ("p_par", "p_perp"):
        assert np.isfinite(result[name]).all()
        assert result[name].min() > 0
    if "P" in result:
        assert np.linalg.eigvalsh(result["P"].T.astype(float)).min() > 0


def test_the_nonlocal_closure_sees_lengths_and_not_cells(trained):
    closure = closures.load_closure(trained("nonlocal"))

    def predict(cells, box):
        fields = make_synthetic_fields(np.random.default_rng(0), (cells, cells))
        return closure.predict(fields, (box / cells,) * 2)["p_par"][:: cells // 32, :: cells // 32]

    fine = predict(96, 24.0)
    assert np.abs(predict(32, 24.0) - fine).mean() < 0.1 * np.abs(predict(96, 8.0) - fine).mean()
    with pytest.raises(closures.InputError, match="spacing=None"):
        closure.predict(make_synthetic_fields(np.random.default_rng(0), (8, 8)))


def test_averaging_a_fine_grid_barely_changes_the_prediction(trained):
    closure = closures.load_closure(trained("nonlocal"))
    fields = make_synthetic_fields(np.random.default_rng(0), (190, 150))
    averaged = closure.predict(fields, (0.13, 0.17))["p_par"]
    closure.resolution = 0
    full = closure.predict(fields, (0.13, 0.17))["p_par"]
    assert 0 < np.abs(averaged / full - 1).mean() < 0.005


def test_the_tensor_closure_learns_a_viscous_stress(train, tmp_path):
    arrays = make_synthetic_arrays((24, 24))
    slopes = [
        (np.roll(arrays["v"], -1, a) - np.roll(arrays["v"], 1, a)) / h for a, h in ((2, 2), (3, 3))
    ]
    gradient = np.stack([*slopes, 0 * slopes[0]], axis=1)
    stress = 0.02 * np.eye(3)[..., None, None] - 0.1 * (gradient + gradient.swapaxes(1, 2))
    arrays["P"] = (stress * arrays["n"][:, None, None]).astype(np.float32)
    path = write_synthetic_store(tmp_path / "viscous.h5", arrays)
    local, full = (
        read_metrics(train(name, TENSOR, "data.recency=0", path=path, directory=name, epochs=30))[
            "heldout/mae_tensor"
        ]
        for name in ("invariant", "nonlocal")
    )
    assert full < 0.5 * local


def test_exponents_are_learned_and_the_printed_formula_is_the_model(train, synthetic_store):
    directory = train("sr_invariant", "trainer.max_epochs=3", "data.batches_per_epoch=60")
    closure, snapshot = closures.load_closure(directory), closures.open_run(synthetic_store)[7]
    # The synthetic plasma has p_perp = 0.012 n, which no starting term equals.
    assert_allclose(closure.predict(snapshot)["p_perp"], 0.012 * snapshot["n"], rtol=0.01)
    upstream = closure.calibration.upstream
    state = snapshot["n"] / upstream.n, np.linalg.norm(snapshot["B"], axis=0) / upstream.B
    for name, equation in json.loads((directory / "equations.json").read_text()).items():
        assert min(equation["terms"].values()) > 0
        assert len(equation["terms"]) <= 4
        text = equation["text"].partition(",")[0].replace(" N", "*n").replace(" H", "*h")
        formula = sympy.lambdify(sympy.symbols("n h"), sympy.sympify(text))
        assert_allclose(formula(*state), closure.predict(snapshot)[name], rtol=3e-3)


def test_an_ensembles_members_train_like_single_networks(train):
    pair = train("invariant", "model.closure.members=2", directory="pair")
    alone = closures.load_closure(train("invariant", "model.closure.seed=1", directory="alone"))
    together = closures.load_closure(pair)
    features = torch.randn(6, 50, generator=torch.Generator().manual_seed(0)) / 3
    with torch.no_grad():
        members, single = together.pressures(features), alone.pressures(features)
    assert_allclose(members[1], single[0], rtol=1e-4)
    assert not torch.allclose(members[0], members[1], rtol=1e-3)
    assert read_metrics(pair)["heldout/spread_p_par"] > 0


def test_training_on_several_runs_and_testing_on_another(cli, train, tmp_path):
    paths = [
        write_synthetic_store(tmp_path / f"{seed}.h5", make_synthetic_arrays((9 + seed, 8), seed))
        for seed in range(3)
    ]
    pooled = train("invariant", f"data.test_path={paths[2]}", path=f"[{paths[0]},{paths[1]}]")
    assert cli("evaluate", f"ckpt={pooled}", f"data.path={paths[2]}", "hydra.run.dir=again")[0] == 0
    assert read_metrics(tmp_path / "again")["heldout/mae_p_par"] == pytest.approx(
        read_metrics(pooled)["heldout/mae_p_par"]
    )
    calibration = closures.load_closure(pooled).calibration
    upstream = [record["reference"]["n"] for record in calibration.runs[:2]]
    densest = [closures.open_run(path)[5]["n"].max() for path in paths[:2]]
    assert calibration.feature_high[0] >= np.log(np.divide(densest, upstream)).max() - 1e-6


def test_the_reconnection_benchmark(cli, reference, tmp_path):
    data = f"data.path={reference / 'osiris-reconnection'}"
    assert cli("train", "experiment=nonlocal", data, "hydra.run.dir=run")[0] == 0
    metrics = read_metrics(tmp_path / "run")
    assert metrics["heldout/mae_p_par"] <= 0.031
    assert metrics["heldout/mae_p_perp"] < 0.4 * metrics["baseline/cgl/mae_p_perp"]
    assert metrics["heldout/non_positive_p_par"] == 0


def test_a_grid_too_large_for_memory_is_refused_at_once(trained):
    n = torch.ones(1, 1, 1).expand(4096, 4096, 4096)
    with pytest.raises(closures.InputError, match="closures convert"):
        closures.load_closure(trained("nonlocal")).surroundings({"n": n}, (1, 1, 1), (True,) * 3)


def test_a_long_box_costs_no_more_than_its_cells(trained):
    closure = closures.load_closure(trained("nonlocal"))
    period = make_synthetic_fields(np.random.default_rng(0), (200,))
    long = {name: np.tile(values, 500) for name, values in period.items()}
    actual, expected = (closure.predict(x, (0.6,), (True,))["p_par"] for x in (long, period))
    assert_allclose(actual[-200:], expected, rtol=1e-4)
