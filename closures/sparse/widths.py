"""Choose test functions that pass a field's signal and damp its noise (arXiv:2007.02848)."""

from math import ceil, log, pi, prod

import numpy as np
from jaxtyping import Float, Int

from closures.sparse.samples import Samples
from closures.sparse.windows import DECAY

# Narrower test functions are too coarsely sampled to differentiate: 4 is wrong by some percent.
MIN_HALF_WIDTH = 5
# A mean spectrum has settled after this many lines of the data, spread over this many snapshots.
_LINES, _SNAPSHOTS = 1024, 16


def choose_half_widths(samples: Samples, tau_hat: float) -> tuple[int, ...]:
    """Half-widths in points, for each space axis and then time.

    Every field and axis proposes one from the corner of its spectrum. They are averaged over
    the fields and the space axes.
    """
    lengths = (*samples.shape, len(samples.times))
    proposals = [
        np.minimum(solve_half_width(find_corner(spectrum), points, tau_hat), points / 2 - 1).mean()
        for spectrum, points in zip(_compute_spectra(samples), lengths, strict=True)
    ]
    return (*[ceil(np.mean(proposals[:-1]))] * len(samples.shape), ceil(proposals[-1]))


def find_corner(spectrum: Float[np.ndarray, "fields modes"]) -> Int[np.ndarray, " fields"]:
    """The wavenumber at which signal gives way to noise, from amplitudes at k = 0, 1, 2...

    Summed from the highest wavenumber down, white noise is a straight line. The corner is the
    break at which two chords follow that sum with the least relative error.
    """
    floor = 1e-16 * spectrum.max(axis=1, keepdims=True) + 1e-100
    total = np.cumsum(spectrum[:, :0:-1] + floor, axis=1)
    misfit = _compute_chord_misfit(total) + _compute_chord_misfit(total[:, ::-1])[:, ::-1]
    return total.shape[1] - 1 - misfit[:, 1:-1].argmin(axis=1)


def _compute_chord_misfit(curve: np.ndarray) -> np.ndarray:
    """For each point, the sum of (chord / curve - 1)^2 under the chord from the first to it."""
    steps = np.arange(curve.shape[1])
    slope = (curve - curve[:, :1]) / np.maximum(steps, 1)
    offset, lever = curve[:, :1] / curve - 1, steps / curve
    a, b, c = np.cumsum([offset**2, offset * lever, lever**2], axis=2)
    return a + 2 * slope * b + slope**2 * c


def solve_half_width(
    wavenumber: Int[np.ndarray, " fields"], points: int, tau_hat: float
) -> Float[np.ndarray, " fields"]:
    """The m that puts `wavenumber` at `tau_hat` standard deviations of the bump's transform.

    It solves 2 pi k m = tau_hat N sqrt(2 p + 3), in which the degree p falls slowly with m.
    """
    unit = tau_hat * points / (2 * pi * wavenumber)
    width = 2 + 5 * unit
    for _ in range(12):
        degree = log(DECAY) / np.log((2 * width - 1) / width**2)
        width = np.maximum(2, 0.3 * width + 0.7 * unit * np.sqrt(2 * degree + 3))
    return width


def _compute_spectra(samples: Samples) -> list[np.ndarray]:
    """For each space axis and time, every field's amplitudes summed over the other axes."""
    fields, cells = len(samples.names), prod(samples.shape)
    followed: slice | np.ndarray = slice(None)
    if cells > _LINES:
        followed = np.sort(np.random.default_rng(0).choice(cells, _LINES, replace=False))
    spectra = [np.zeros((fields, points // 2 + 1)) for points in samples.shape]
    step = max(1, len(samples.times) // max(_SNAPSHOTS, _LINES * max(samples.shape) // cells))
    histories = []
    for start, chunk in samples.iter_chunks():
        for axis, spectrum in enumerate(spectra, start=2):
            spectrum += _sum_amplitudes(chunk[:, (step // 2 - start) % step :: step], axis)
        histories.append(chunk.reshape(fields, -1, cells)[:, :, followed])
    return [*spectra, _sum_amplitudes(np.concatenate(histories, axis=1), 1)]


def _sum_amplitudes(fields: np.ndarray, axis: int) -> np.ndarray:
    # Imported here because listing what a run supports should not wait for it.
    from scipy.fft import rfft

    others = tuple(other for other in range(fields.ndim - 1) if other != axis - 1)
    return np.array([np.abs(rfft(f, axis=axis - 1)).sum(axis=others) for f in fields], float)
