import doctest
import subprocess
import sys

import numpy as np
import pytest
from scipy.io import loadmat

from closures.errors import InputError
from closures.sparse import discovery
from closures.sparse.discovery import wsindy
from closures.sparse.mstls import MSTLS
from closures.sparse.terms import Term
from closures.sparse.weak import Windowing

TIMES = np.linspace(0, 1, 50)
X = np.linspace(0, 2 * np.pi, 64, endpoint=False)


def get_named_terms(equation):
    return {str(term): value for term, value in equation.terms.items()}


def solve_advection_diffusion(shape, velocity, diffusion, times=TIMES):
    """An exact solution of u_t = -velocity . grad u + diffusion u_xx on a periodic box."""
    k = np.meshgrid(*(np.fft.fftfreq(n, 1 / n) for n in shape), indexing="ij")
    start = np.fft.fftn(np.random.default_rng(0).normal(size=shape)) * (sum(q**2 for q in k) < 20)
    rate = -1j * sum(c * q for c, q in zip(velocity, k, strict=True)) - diffusion * k[0] ** 2
    return np.stack([np.fft.ifftn(start * np.exp(rate * t)).real for t in times])


@pytest.mark.parametrize("shape", [(64,), (30, 36), (20, 24, 22)])
def test_drift_and_diffusion_in_each_dimension(shape):
    velocity = [1.0, -2.0, 0.5][: len(shape)]
    u = solve_advection_diffusion(shape, velocity, 0.1)
    found = wsindy({"u": u}, TIMES, 2 * np.pi / np.array(shape), periodic=True, degree=2)["u"]
    expected = {f"d_{axis}(u)": -c for axis, c in zip("xyz", velocity, strict=False)}
    assert get_named_terms(found) == pytest.approx(expected | {"d_xx(u)": 0.1}, rel=1e-3)
    assert found.trusted


def test_uneven_times_and_a_gap_between_snapshots():
    times = np.cumsum(np.random.default_rng(0).uniform(0.002, 0.01, 260))
    times = np.delete(times, range(120, 150))
    found = wsindy(
        {"u": solve_advection_diffusion((64,), [1.0], 0.1, times)},
        times,
        X[1],
        windowing=Windowing(10),
    )
    assert get_named_terms(found["u"]) == pytest.approx({"d_x(u)": -1, "d_xx(u)": 0.1}, rel=1e-3)


def test_a_target_of_second_order_in_time():
    u = (
        solve_advection_diffusion((64,), [2.0], 0)
        + solve_advection_diffusion((64,), [-2.0], 0) ** 2
    )
    targets = {"wave": Term.of("u", derivative="tt")}
    found = wsindy({"u": u}, TIMES, X[1], targets=targets, rule=MSTLS())
    assert get_named_terms(found["wave"]) == pytest.approx({"d_xx(u)": 4}, rel=1e-3)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_static_field_enters_terms_but_has_no_equation(dtype):
    rate = np.broadcast_to(2 + np.sin(X), (50, 64))
    fields = {"u": np.cos(3 * X) * np.exp(-rate * TIMES[:, None]), "k": rate}
    found = wsindy({n: v.astype(dtype) for n, v in fields.items()}, TIMES, X[1], degree=2, order=1)
    assert list(found) == ["u"]
    assert get_named_terms(found["u"]) == pytest.approx({"u k": -1}, rel=1e-3)


def test_shuffled_or_brief_records_are_not_trusted():
    u = solve_advection_diffusion((64,), [1.0], 0.1)
    assert not wsindy({"u": np.random.default_rng(0).permutation(u)}, TIMES, X[1])["u"].trusted
    brief = wsindy({"u": u[:13]}, TIMES[:13], X[1], periodic=True)["u"]
    assert brief.lab_residual < 0.01
    assert not brief.trusted


@pytest.mark.parametrize(
    ("name", "expected"),
    [("burgers", {"d_x(u^2)": -0.5, "d_xx(u)": 0.1}), ("kdv", {"d_x(u^2)": -3, "d_xxx(u)": -1})],
)
@pytest.mark.parametrize("seed", range(5))
def test_burgers_and_kdv_at_20_percent_noise(reference, name, expected, seed):
    data = loadmat(reference / "pysindy-pde" / f"{name}.mat")
    u, x = data["usol"].T, data["x"].ravel()
    u = u + 0.2 * np.sqrt(np.mean(u.real**2)) * np.random.default_rng(seed).normal(size=u.shape)
    assert get_named_terms(wsindy({"u": u}, data["t"], x[1] - x[0])["u"]) == pytest.approx(
        expected, rel=0.06
    )


U = solve_advection_diffusion((64,), [1.0], 0.1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"windowing": Windowing([40, 5])}, "81 points is longer than arrays, with 64 along x"),
        ({"fields": {"u": U[:9]}, "times": 0.1}, "with 9 snapshots"),
        ({"windowing": Windowing(20, 10)}, "too few rows for 16 columns: 3 x 1 windows"),
        ({"windowing": Windowing([5, 5, 5])}, "one each for x, t"),
        ({"fields": {"u": U.T}}, "Put the time axis first"),
        ({"fields": {"u": U, "w": U[1:]}}, "shapes"),
        ({"fields": {}}, "shapes"),
        ({"fields": {"u": U[:, 0]}}, "0 space axes"),
        ({"fields": {"u": np.where(U > 0, np.nan, U)}}, "u holds NaN"),
        ({"left_side": "dt"}, "left_side=dt is not valid"),
        ({"times": TIMES[::-1]}, "do not increase"),
        ({"times": np.append(TIMES[:-1], 1e3)}, "long gap"),
        ({"spacing": 0}, "positive steps"),
        ({"spacing": X}, "one spacing"),
        ({"targets": ["w"]}, r"d_t\(w\) cannot be built"),
        ({"degree": 10**6}, "degree=1000000 is not valid"),
        ({"fields": dict.fromkeys("abcdef", U), "degree": 9}, "the limit is 2,000"),
        ({"order": -1}, "order=-1 is not valid"),
    ],
)
def test_wsindy_rejects_invalid_input(changes, message):
    with pytest.raises(InputError, match=message):
        wsindy(**{"fields": {"u": U}, "times": TIMES, "spacing": X[1]} | changes)


def test_the_example_in_the_docstring():
    assert doctest.testmod(discovery) == (0, 3)


def test_the_array_call_and_maps_need_no_torch():
    code = (
        "import sys, closures.cli.commands.map; closures.wsindy; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
