"""The rows of a weak form on their lattice of windows, and the noise of their Fourier modes.

Any linear combination of rows is the row of another test function. A sine or Fourier transform
over the lattice therefore gives test functions of every width, without another pass over the
data. The noise of these modes is nearly independent, and most of them hold nothing else.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache, reduce
from itertools import product
from math import factorial, prod

import numpy as np
from jaxtyping import Float, Int

from closures.sparse.noise import WHITE, Correlation, NoiseModel
from closures.sparse.terms import Term, compute_products
from closures.sparse.windows import compute_exact_weights

# Noise alone exceeds these powers, in units of its variance, in fewer than 2e-5 of the modes.
_MIN_OWN_POWER, _MIN_NEIGHBOUR_POWER = 50, 28
_LONGEST_MODE_COUNT, _MAX_MODE_COUNT = 30, 1500


@dataclass(frozen=True)
class LatticeAxis:
    """`count` windows, `stride` points of size `spacing` apart, with derivatives up to `order`.

    `period` is the length of the axis in points, or 0 if the windows do not wrap.
    """

    name: str
    count: int
    stride: int
    half_width: int
    period: int
    spacing: float
    order: int


@dataclass(frozen=True, eq=False)
class NoiseCovariance:
    """In each mode, columns j and k have the covariance `moments[j, k]` times `spectrum`.

    `membership` assigns each column the index of its derivative in `spectrum`.
    """

    moments: Float[np.ndarray, "columns columns"]
    membership: Float[np.ndarray, "columns derivatives"]
    spectrum: Float[np.ndarray, "derivatives derivatives modes"]

    def project(self, combination: np.ndarray) -> Float[np.ndarray, "columns modes"]:
        """Return the covariance of each column with a linear combination of all."""
        by_derivative = self.moments @ (self.membership * combination[:, None])
        pairs = (self.membership[:, :, None] * by_derivative[:, None]).reshape(len(combination), -1)
        return pairs @ self.spectrum.reshape(pairs.shape[1], -1)

    def sum_modes(self, weights: np.ndarray) -> Float[np.ndarray, "columns columns"]:
        return self.moments * (self.membership @ (self.spectrum @ weights) @ self.membership.T)


@dataclass(frozen=True, eq=False)
class RowLattice:
    """The `rows` of each term in one run, flattened over the `axes`, of which time is the last."""

    rows: dict[Term, Float[np.ndarray, " windows"]]
    axes: tuple[LatticeAxis, ...]
    noise: NoiseModel
    _products: dict[Term, np.ndarray] = field(default_factory=dict)
    _powers: dict[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def indices(self) -> Int[np.ndarray, "axes windows"]:
        """The index of each window, or of each mode, along each axis."""
        return np.indices([axis.count for axis in self.axes]).reshape(len(self.axes), -1)

    @cached_property
    def squared_wavenumbers(self) -> Float[np.ndarray, "axes modes"]:
        """(k h)^2 along each axis, where h is the spacing of the grid."""
        gains = [_compute_noise_gains(axis, WHITE) for axis in self.axes]
        by_axis = zip(gains, self.axes, self.indices, strict=True)
        return np.array([(g[1, 1] / g[0, 0] * a.spacing**2)[i] for g, a, i in by_axis]).clip(min=0)

    @cached_property
    def _modes_by_wavenumber(self) -> tuple[Int[np.ndarray, " modes"], int]:
        """The modes from long to short, and the number that the windows resolve, which come first.

        Where windows overlap closely, the other modes only repeat the edges of the lattice.
        """
        gains = [_compute_noise_gains(axis, WHITE)[0, 0] for axis in self.axes]
        by_axis = zip(gains, self.indices, strict=True)
        is_resolved = np.all([(gain > 0.01 * gain.max())[i] for gain, i in by_axis], axis=0)
        order = np.lexsort((self.squared_wavenumbers.sum(axis=0), ~is_resolved))
        return order, int(is_resolved.sum())

    @cached_property
    def _gains(self) -> dict[tuple[Correlation, ...], list[np.ndarray]]:
        distinct = dict.fromkeys(self.noise.correlations.values())
        return {key: list(map(_compute_noise_gains, self.axes, key)) for key in distinct}

    def transform(
        self, rows: Float[np.ndarray, "columns windows"]
    ) -> Float[np.ndarray, "modes columns"]:
        values = rows
        for axis in reversed(self.axes):
            values = _build_basis(axis.count, bool(axis.period)) @ values.reshape(-1, axis.count).T
        return values.reshape(self.indices.shape[1], -1)

    def find_signal_modes(self, names: Sequence[str], min_count: int) -> Int[np.ndarray, " modes"]:
        """Return the modes in which a named field exceeds its noise, and the longest others.

        A weak mode is judged by its neighbours in frequency, since selecting it by its own power
        would bias its noise.
        """
        powers = reduce(np.maximum, map(self._compute_relative_powers, names))
        padded = np.zeros((len(powers) // self.axes[-1].count, self.axes[-1].count + 4))
        padded[:, 2:-2] = powers.reshape(len(padded), -1)
        neighbours = (padded[:, :-4] + padded[:, 1:-3] + padded[:, 3:-1] + padded[:, 4:]).ravel()
        has_signal = (neighbours > _MIN_NEIGHBOUR_POWER) | (powers > _MIN_OWN_POWER)
        if has_signal.sum() > _MAX_MODE_COUNT:
            has_signal[(powers + neighbours).argpartition(-_MAX_MODE_COUNT)[:-_MAX_MODE_COUNT]] = 0
        order, resolved_count = self._modes_by_wavenumber
        has_signal[order[:_LONGEST_MODE_COUNT]], has_signal[order[resolved_count:]] = True, False
        count = min(min_count, max(resolved_count, min_count // 2 + 4))
        has_signal[order[~has_signal[order]][: max(count - has_signal.sum(), 0)]] = True
        return order[has_signal[order]]

    def _compute_relative_powers(self, name: str) -> Float[np.ndarray, " modes"]:
        if name not in self._powers:
            rows = self.rows[Term.of(name)]
            powers = np.square(self.transform(rows - rows.mean())).ravel()
            gains = [gain[0, 0] for gain in self._gains[self.noise.correlations[name]]]
            noise = self.noise.variances[name] * reduce(np.multiply.outer, gains).ravel()
            self._powers[name] = powers / np.maximum(noise, 1e-14 * powers.max() or 1.0)
        return self._powers[name]

    def compute_unbiased_rows(self, terms: Sequence[Term]) -> Float[np.ndarray, "columns windows"]:
        """Return the rows of `terms`, without the mean that noise adds to a power of a field."""
        rows, variances = self.rows, self.noise.variances
        unbiased = np.array([rows[term] for term in terms])
        for column, term in zip(unbiased, terms, strict=True):
            for lower, weight, powers in _expand_hermite(term):
                if lower in rows:
                    column += weight * prod(variances[n] ** k for n, k in powers) * rows[lower]
        return unbiased

    def propagate_noise(self, terms: Sequence[Term], modes: np.ndarray) -> list[NoiseCovariance]:
        """Return the covariance of `terms` in `modes`, to first order in the fields' noise.

        It has one part for each distinct correlation of that noise.
        """
        names = [axis.name for axis in self.axes]
        orders = [tuple(map(term.derivative.count, names)) for term in terms]
        distinct = sorted(set(orders))
        membership = np.eye(len(distinct))[list(map(distinct.index, orders))]
        slopes: dict[str, list] = {}
        for column, term in enumerate(terms):
            for name, power, lower in _differentiate_product(term):
                slopes.setdefault(name, []).append((column, power, self._sample_product(lower)))
        moments = {key: np.zeros((len(terms), len(terms))) for key in self._gains}
        for name, entries in slopes.items():
            columns, powers, values = map(np.array, zip(*entries, strict=True))
            scales = powers[:, None] * powers * (self.noise.variances[name] / values.shape[1])
            key = self.noise.correlations[name]
            moments[key][columns[:, None], columns] += scales * (values @ values.T)
        parts = []
        for key, gains in self._gains.items():
            by_axis = zip(gains, np.transpose(distinct), self.indices[:, modes], strict=True)
            spectrum = prod(gain[order[:, None], order][..., i] for gain, order, i in by_axis)
            parts.append(NoiseCovariance(moments[key], membership, np.asarray(spectrum)))
        return parts

    def _sample_product(self, term: Term) -> Float[np.ndarray, " points"]:
        if term not in self._products:
            one = np.ones_like(next(iter(self.noise.values.values())))
            self._products[term] = next(compute_products([term], self.noise.values, one))
        return self._products[term]


@lru_cache(64)
def _build_basis(count: int, is_periodic: bool) -> Float[np.ndarray, "modes windows"]:
    """Return the orthogonal matrix of the Hartley transform, or of the sine transform."""
    index = np.arange(count)
    if is_periodic:
        return np.sin(2 * np.pi * np.outer(index, index) / count + np.pi / 4) * (2 / count) ** 0.5
    return np.sin(np.pi * np.outer(index + 1, index + 1) / (count + 1)) * (2 / (count + 1)) ** 0.5


@lru_cache(256)
def _compute_noise_gains(
    axis: LatticeAxis, correlation: Correlation
) -> Float[np.ndarray, "orders orders modes"]:
    """Return the covariance of two derivatives of noise of unit variance, in each mode."""
    weights = compute_exact_weights(axis.half_width, axis.spacing, axis.order)
    kernel = (*correlation[:0:-1], *correlation)
    by_lag = np.array(
        [[np.convolve(np.convolve(a, b[::-1]), kernel) for b in weights] for a in weights]
    )
    radius, basis = by_lag.shape[2] // 2, _build_basis(axis.count, bool(axis.period))
    centres, gains = axis.stride * np.arange(axis.count), np.zeros(())
    for shift in (-axis.period, 0, axis.period) if axis.period else (0,):
        lags = centres[:, None] - centres + shift
        first, second = np.nonzero(np.abs(lags) <= radius)
        overlaps = basis[:, first] * basis[:, second]
        gains = gains + by_lag[..., lags[first, second] + radius] @ overlaps.T
    return gains


@cache
def _expand_hermite(term: Term) -> list[tuple[Term, float, tuple[tuple[str, int], ...]]]:
    """Return the corrections (term, weight, powers of variances) that remove the bias of noise.

    Under Gaussian noise of variance s, u^2 - s and u^3 - 3 s u have the means of the clean powers.
    """
    corrections = []
    for counts in list(product(*(range(p // 2 + 1) for _, p in term.powers)))[1:]:
        factors = [(name, p, k) for (name, p), k in zip(term.powers, counts, strict=True)]
        weight = prod(
            (-0.5) ** k * factorial(p) / factorial(k) / factorial(p - 2 * k) for _, p, k in factors
        )
        powers = tuple((name, p - 2 * k) for name, p, k in factors if p > 2 * k)
        corrections.append(
            (Term(powers, term.derivative), weight, tuple((n, k) for n, _, k in factors))
        )
    return corrections


@cache
def _differentiate_product(term: Term) -> list[tuple[str, int, Term]]:
    """Return (field, factor, product) of the derivative with respect to each field."""
    return [
        (name, power, Term(tuple((n, p - (n == name)) for n, p in term.powers if p > (n == name))))
        for name, power in term.powers
    ]
