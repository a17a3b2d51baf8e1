"""The weak form: every term's mean under every test function, streamed into one factor."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from math import prod
from typing import Annotated, Any

import numpy as np
from jaxtyping import Float, Int
from pydantic import Field

from closures.errors import RegressionError
from closures.runtime.validation import Count, Integer, Positive, validated_dataclass
from closures.sparse.factor import Factor
from closures.sparse.lattice import LatticeAxis, RowLattice
from closures.sparse.noise import NoiseEstimator
from closures.sparse.samples import MAX_CELLS, Chunk, Samples
from closures.sparse.terms import Term, compute_products
from closures.sparse.widths import MIN_HALF_WIDTH, choose_half_widths
from closures.sparse.windows import (
    Windows,
    compute_exact_weights,
    compute_window_sums,
    list_centres,
    list_resolved_centres,
)

MAX_WINDOW_BYTES = 2**30
_BLOCK_VALUES = 2**21
_ROWS_PER_TERM = 3
# The limits of the rows that are kept for the modes: values in all runs, and rows along one axis.
_MAX_LATTICE_VALUES, _MAX_LATTICE_SIDE = 2**23, 256
HalfWidth = Annotated[Integer, Field(ge=MIN_HALF_WIDTH, le=MAX_CELLS)]
Stride = Annotated[Count, Field(le=MAX_CELLS)]


@validated_dataclass
class Windowing:
    """The widths and positions of the test functions.

    `half_widths` and `stride` count points: one number, or one per space axis and then time.
    Without `half_widths`, they follow from the spectra and `tau_hat`, up to the fraction `longest`
    of a non-periodic axis, which `Discovery` chooses if it is None. Without `stride`, it is a
    third of the half-width: less if there would be too few rows, and more if memory is short.
    With `wrap`, windows cross periodic edges.
    """

    half_widths: HalfWidth | tuple[HalfWidth, ...] | None = None
    stride: Stride | tuple[Stride, ...] | None = None
    tau_hat: Positive = 3.0
    longest: Positive | None = None
    wrap: bool = True

    def build_layout(self, samples: Samples, terms: int) -> WindowLayout:
        axes = (*samples.axes, "t")
        lengths = (*samples.shape, len(samples.times))
        widths = _expand_per_axis("half_widths", self.half_widths or MIN_HALF_WIDTH, axes)
        for axis, points, width in zip(axes, lengths, widths, strict=True):
            if 2 * width + 1 > points:
                remedy = "Lower half_widths." if width > MIN_HALF_WIDTH else "Supply more."
                raise RegressionError(
                    f"A window of {2 * width + 1} points is longer than {samples.source}, with "
                    f"{points} {'snapshots' if axis == 't' else f'along {axis}'}. {remedy}"
                )
        wraps = tuple(self.wrap and periodic for periodic in samples.periodic)
        if self.half_widths is None:
            fractions = [1 if wrap else min(self.longest or 0.5, 1) for wrap in (*wraps, False)]
            limits = (np.multiply(fractions, lengths) - 1).astype(int) // 2
            chosen = np.minimum(choose_half_widths(samples, self.tau_hat), limits)
            widths = tuple(chosen.clip(min=MIN_HALF_WIDTH).tolist())
        if self.stride is not None:
            return WindowLayout(
                samples, widths, _expand_per_axis("stride", self.stride, axes), wraps
            )

        def build_with_overlap(overlap: int) -> WindowLayout:
            return WindowLayout(samples, widths, tuple(max(1, m // overlap) for m in widths), wraps)

        overlap = 3
        while (
            overlap < max(widths)
            and prod(build_with_overlap(overlap).counts) < _ROWS_PER_TERM * terms
        ):
            overlap += 1
        while (
            overlap > 1
            and build_with_overlap(overlap).estimate_memory(terms) > MAX_WINDOW_BYTES / 2
        ):
            overlap -= 1
        return build_with_overlap(overlap)


def _expand_per_axis(key: str, value: Any, axes: Sequence[str]) -> tuple[int, ...]:
    counts = [value] * len(axes) if isinstance(value, int) else value
    if len(counts) != len(axes):
        raise RegressionError(
            f"{key}={value} does not fit. Give one number, or one each for {', '.join(axes)}."
        )
    return tuple(map(int, counts))


@dataclass(frozen=True, eq=False)
class WindowLayout:
    """The lattice of test functions in one run. Widths, strides and counts have time last."""

    samples: Samples
    half_widths: tuple[int, ...]
    strides: tuple[int, ...]
    wraps: tuple[bool, ...]

    @cached_property
    def counts(self) -> tuple[int, ...]:
        *space, time = zip(self.half_widths, self.strides, strict=True)
        axes = zip(self.samples.shape, space, self.wraps, strict=True)
        return (
            *(len(list_centres(points, *window, wrap)) for points, window, wrap in axes),
            len(list_resolved_centres(self.samples.times, *time)),
        )

    def estimate_memory(self, terms: int, order: int = 1) -> int:
        """Bytes for the sums of the windows that are open at one time, and for their updates."""
        *space, time = self.counts
        opened = min(time, 2 * self.half_widths[-1] // self.strides[-1] + 1)
        return 8 * prod(space) * ((opened + 3) * terms + int(order + 1) ** len(space))

    def summarise(self) -> dict[str, Any]:
        times = self.samples.times
        return {
            "source": self.samples.source,
            "half_widths": list(self.half_widths),
            "strides": list(self.strides),
            "counts": list(self.counts),
            "skipped": len(list_centres(len(times), self.half_widths[-1], self.strides[-1]))
            - self.counts[-1],
            "half_duration": float(np.diff(times).mean() * self.half_widths[-1]),
        }

    def thin_lattice(self, terms: Sequence[Term], run_count: int) -> tuple[LatticeAxis, ...]:
        """Return the axes of the densest sublattice whose rows are few enough to keep."""
        counts = np.array(self.counts)
        max_rows = max(_MAX_LATTICE_VALUES // (len(terms) * run_count), 3 ** len(counts))
        steps = -(-counts // _MAX_LATTICE_SIDE).clip(max=-1)
        while prod(kept := (-(-counts // steps)).tolist()) > max_rows:
            steps[np.argmax(kept)] += 1
        samples = self.samples
        names, periods = (*samples.axes, "t"), (*np.multiply(samples.shape, self.wraps).tolist(), 0)
        spacings = (*samples.spacing, float(np.diff(samples.times).mean()))
        orders = [max(1, *(term.derivative.count(name) for term in terms)) for name in names]
        strides = (steps * self.strides).tolist()
        return tuple(
            map(LatticeAxis, names, kept, strides, self.half_widths, periods, spacings, orders)
        )

    def iter_rows(
        self, terms: Sequence[Term], noise: NoiseEstimator | None = None
    ) -> Iterator[Float[np.ndarray, "rows terms"]]:
        """Yield the rows of each window in time once it is complete.

        Each snapshot is read once, and also passed to `noise`.
        """
        samples = self.samples
        if not self.counts[-1]:
            raise RegressionError(
                f"{samples.source}: every window in time has a long gap between snapshots in it. "
                "Use a time range with evenly spaced snapshots."
            )
        orders = np.array([[t.derivative.count(a) for a in (*samples.axes, "t")] for t in terms])
        if (needed := self.estimate_memory(len(terms), orders[:, :-1].max())) > MAX_WINDOW_BYTES:
            raise RegressionError(
                f"The open windows would take {needed / 2**30:.1f} GB, and the limit is "
                f"{MAX_WINDOW_BYTES / 2**30:g} GB. Raise the stride from {list(self.strides)}."
            )
        *space, time = (
            self._build_windows(axis, order) for axis, order in enumerate(orders.max(axis=0))
        )
        cells = prod(map(len, space))
        columns_by_product = defaultdict(list)
        for column, term in enumerate(terms):
            columns_by_product[term.powers].append((column, tuple(orders[column, :-1].tolist())))

        opened: dict[int, np.ndarray] = {}
        group = max(1, _BLOCK_VALUES // (len(terms) * cells))
        for start, chunk in samples.iter_chunks():
            if noise:
                noise.add(start, chunk)
            stop = start + chunk.shape[1]
            first = int(np.searchsorted(time.starts + time.width, start, side="right"))
            last = int(np.searchsorted(time.starts, stop))
            if first >= last:
                continue
            spatial, scales = _sum_over_space(samples.names, chunk, columns_by_product, space)
            for low in range(first, last, group):
                weights = time.build_matrix(
                    slice(low, min(low + group, last)), np.arange(start, stop)
                )
                for window, part in enumerate(_sum_over_time(spatial, weights, orders[:, -1]), low):
                    if window in opened:
                        opened[window] += part * scales
                    else:
                        opened[window] = part * scales
            for window in [w for w in opened if time.starts[w] + time.width <= stop]:
                yield opened.pop(window).T

    def _build_windows(self, axis: int, order: int) -> Windows:
        samples, width, stride = self.samples, self.half_widths[axis], self.strides[axis]
        if axis < len(samples.shape):
            weights = compute_exact_weights(width, samples.spacing[axis], order)
            return Windows.from_weights(weights, samples.shape[axis], stride, self.wraps[axis])
        times = samples.times
        even, gap = np.linspace(times[0], times[-1], len(times), retstep=True)
        if np.abs(times - even).max() < 1e-3 * gap:
            return Windows.from_weights(
                compute_exact_weights(width, gap, order), len(times), stride
            )
        return Windows.from_positions(times, width, stride, order)


def _sum_over_space(
    names: Sequence[str], chunk: Chunk, columns_by_product: dict[tuple, list], space: list[Windows]
) -> tuple[Float[np.ndarray, "terms cells time"], Float[np.ndarray, "terms 1"]]:
    """Return the sums, and the scales that keep float32 products in range.

    They have the data's precision, unless a field has an offset that float32 would not cancel.
    """
    flat = chunk.reshape(len(chunk), -1)
    low, high = flat.min(axis=1), flat.max(axis=1)
    magnitudes, exponents = np.maximum(high, -low), np.frexp(np.maximum(high, -low))[1]
    if (high - low < 0.1 * magnitudes).any():
        chunk = chunk.astype(float, copy=False)
    sizes = dict(zip(names, (2.0 ** exponents.clip(-120, 120)).tolist(), strict=True))
    fields = {name: values * (1 / sizes[name]) for name, values in zip(names, chunk, strict=True)}
    monomials = [Term(powers) for powers in columns_by_product]

    columns = sum(map(len, columns_by_product.values()))
    sums = np.empty((columns, *map(len, space), chunk.shape[1]), chunk.dtype)
    scales = np.empty((columns, 1))
    for product, scale, required in zip(
        compute_products(monomials, fields, np.ones_like(chunk[0])),
        compute_products(monomials, sizes, 1.0),
        columns_by_product.values(),
        strict=True,
    ):
        needed = [1 + max(along) for along in zip(*(order for _, order in required), strict=True)]
        every_order = compute_window_sums(product, list(map(Windows.with_orders, space, needed)))
        for column, order in required:
            sums[column], scales[column] = every_order[order], scale
    return sums.reshape(columns, -1, chunk.shape[1]), scales


def _sum_over_time(
    spatial: Float[np.ndarray, "terms cells time"],
    weights: Float[np.ndarray, "windows order_count time"],
    orders: Int[np.ndarray, " terms"],
) -> Float[np.ndarray, "windows terms cells"]:
    def sum_order(order: int, values: np.ndarray) -> np.ndarray:
        flat = weights[:, order].astype(values.dtype) @ values.reshape(-1, values.shape[2]).T
        return flat.reshape(len(weights), -1, values.shape[1])

    sums = sum_order(0, spatial)
    for order in range(1, weights.shape[1]):
        sums[:, orders == order] = sum_order(order, spatial[orders == order])
    return sums


@dataclass(frozen=True, eq=False)
class WeakForm:
    """The factor of all `terms`, left sides included, from which any regression can be posed.

    `windows` has the summary of each pooled run's layout, and `lattices` its rows and noise.
    """

    terms: tuple[Term, ...]
    factor: Factor
    windows: tuple[dict[str, Any], ...]
    lattices: tuple[RowLattice, ...] = ()

    @classmethod
    def from_layout(
        cls, layout: WindowLayout, terms: Sequence[Term], run_count: int = 1
    ) -> WeakForm:
        """Read one run of the `run_count` that are to be pooled."""
        axes, noise = layout.thin_lattice(terms, run_count), NoiseEstimator(layout.samples)
        *steps, time_step = (a.stride // s for a, s in zip(axes, layout.strides, strict=True))
        kept = np.empty((len(terms), *(axis.count for axis in axes)))

        def keep_rows(index: int, rows: np.ndarray) -> np.ndarray:
            if index % time_step == 0:
                lattice = rows.T.reshape(len(terms), *layout.counts[:-1])
                thinned = lattice[:, *(slice(None, None, step) for step in steps)]
                kept[..., index // time_step] = thinned
            return rows

        factor = Factor.empty(len(terms) - 1)
        for rows in _regroup_rows(map(keep_rows, count(), layout.iter_rows(terms, noise))):
            factor = factor.with_rows(rows[:, :-1], rows[:, -1])
        lattice = RowLattice(
            dict(zip(terms, kept.reshape(len(terms), -1), strict=True)), axes, noise.estimate()
        )
        return cls(tuple(terms), factor, (layout.summarise(),), (lattice,))

    def __add__(self, other: WeakForm) -> WeakForm:
        windows, lattices = self.windows + other.windows, self.lattices + other.lattices
        return WeakForm(self.terms, self.factor + other.factor, windows, lattices)

    @cached_property
    def position(self) -> dict[Term, int]:
        return {term: index for index, term in enumerate(self.terms)}

    def build_regression(self, target: Term, library: Sequence[Term]) -> Factor:
        columns = [self.position[term] for term in (*library, target)]
        r = self.factor.r[: max(columns) + 1, columns]
        return Factor(
            Factor.from_rows(r[:, :-1], r[:, -1]).r, self.factor.sums[columns], self.factor.rows
        )


def _regroup_rows(pieces: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Blocks of about a thousand rows, the size at which the QR update is fastest."""
    pending: list[np.ndarray] = []
    for piece in pieces:
        for start in range(0, len(piece), 1000):
            pending.append(piece[start : start + 1000])
            if sum(map(len, pending)) >= 1000:
                yield np.concatenate(pending)
                pending = []
    if pending:
        yield np.concatenate(pending)
