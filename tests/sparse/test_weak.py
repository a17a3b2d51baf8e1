import numpy as np
import pytest

from closures.errors import RegressionError
from closures.sparse import samples as samples_module
from closures.sparse.samples import Samples
from closures.sparse.terms import Term
from closures.sparse.weak import WeakForm, Windowing
from closures.sparse.windows import compute_bump_weights

TERMS = [
    Term(),
    Term.of("u", "w"),
    Term.of("u", derivative="t"),
    Term.of("u", "u", "w", derivative="x"),
    Term.of("w", derivative="yy"),
]


def make_random_samples(dtype=float, scale=1.0, periodic=False):
    values = (scale * np.random.default_rng(0).normal(size=(2, 29, 17, 23))).astype(dtype)
    return values, Samples.from_arrays(
        dict(zip("uw", values, strict=True)), 0.1, (0.2, 0.3), periodic
    )


def compute_rows(samples, **settings):
    layout = Windowing(**{"half_widths": [5, 6, 7], "stride": 3} | settings).build_layout(
        samples, 1
    )
    return np.concatenate(list(layout.iter_rows(TERMS)))


def test_a_row_is_the_integral_against_the_test_function(monkeypatch):
    monkeypatch.setattr("closures.sparse.weak.compute_exact_weights", compute_bump_weights)
    (u, w), samples = make_random_samples()
    (zt, zx, zy) = np.ix_(*(np.linspace(-1, 1, 2 * m + 1) for m in (7, 5, 6)))
    t, x, y = (1 - zt**2) ** 18, (1 - zx**2) ** 23, (1 - zy**2) ** 20
    dt = -36 * zt * (1 - zt**2) ** 17 / 0.7
    dx = -46 * zx * (1 - zx**2) ** 22 / 1.0
    dyy = 40 * (39 * zy**2 - 1) * (1 - zy**2) ** 18 / 1.8**2
    u, w = u[3:18, :11, 6:19], w[3:18, :11, 6:19]
    integrands = [
        t * x * y,
        t * x * y * u * w,
        -dt * x * y * u,
        -t * dx * y * u * u * w,
        t * x * dyy * w,
    ]
    expected = np.sum(integrands, axis=(1, 2, 3)) / (t * x * y).sum()
    np.testing.assert_allclose(
        compute_rows(samples).reshape(5, 3, 4, -1)[1, 0, 2], expected, rtol=1e-9
    )


@pytest.mark.parametrize("stride", [3, 20])
def test_streaming_one_snapshot_at_a_time_changes_nothing(monkeypatch, stride):
    _, samples = make_random_samples()
    expected = compute_rows(samples, stride=stride)
    monkeypatch.setattr(samples_module, "_CHUNK_VALUES", 1)
    np.testing.assert_allclose(compute_rows(samples, stride=stride), expected, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-24, 1e18])
def test_float32_products_neither_overflow_nor_vanish(scale):
    single, double = (compute_rows(make_random_samples(dtype, scale)[1]) for dtype in ("f4", "f8"))
    size = np.abs(double).max(axis=0)
    np.testing.assert_allclose(single / size, double / size, atol=1e-5)


def test_windows_wrap_only_periodic_axes():
    _, samples = make_random_samples(periodic=[False, True])
    assert len(compute_rows(samples)) == 5 * 3 * 8
    assert len(compute_rows(samples, wrap=False)) == 5 * 3 * 4


def test_a_regression_from_the_factor_is_that_on_the_rows():
    _, samples = make_random_samples()
    rows = compute_rows(samples)
    form = WeakForm.from_layout(Windowing([5, 6, 7], 3).build_layout(samples, 1), TERMS)
    factor = (form + form).build_regression(TERMS[2], [TERMS[4], TERMS[1]])
    expected = np.linalg.lstsq(rows[:, [4, 1]], rows[:, 2])[0]
    np.testing.assert_allclose(factor.solve(np.ones(2, bool)), expected)
    assert factor.rows == 2 * len(rows)


def test_noise_has_the_requested_size_and_is_the_same_on_every_pass():
    values, samples = make_random_samples()
    noisy = samples.with_noise([0.5, 0.0], [1])
    first, second = (np.concatenate([c for _, c in noisy.iter_chunks()], axis=1) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose((first - values).std(axis=(1, 2, 3)), [0.5, 0], rtol=0.03)


def test_windows_past_the_memory_limit_are_refused_before_any_read():
    def read(start, stop):
        pytest.fail("the data were read")

    samples = Samples(("u", "w"), read, np.arange(200.0), (2000, 2000), (1, 1), (True, True))
    with pytest.raises(RegressionError, match="Raise the stride"):
        compute_rows(samples, half_widths=40, stride=1)
    with pytest.raises(RegressionError, match="cells, and the limit"):
        Samples(("u",), read, np.arange(200.0), (5000, 4000), (1, 1), (True, True))


def test_the_automatic_stride_adapts_to_memory_and_row_count():
    def get_strides(shape):
        samples = Samples(
            ("u",), None, np.arange(100.0), shape, [1] * len(shape), [False] * len(shape)
        )
        return Windowing(15).build_layout(samples, terms=1200).strides

    assert get_strides((200, 200)) == (5, 5, 5)
    assert get_strides((256, 256, 256)) == (15, 15, 15, 15)
    assert get_strides((60, 60)) == (2, 2, 2)
