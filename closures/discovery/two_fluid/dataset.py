"""A Dataset whose items are batches of measurement volumes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int
from torch.utils.data import Dataset

from closures.discovery.two_fluid.availability import EquationAvailability
from closures.discovery.two_fluid.batches import CheckBatch, FitBatch, FitPlan, Rows
from closures.discovery.two_fluid.fit_grid import FitConfig
from closures.discovery.two_fluid.lorentz_rows import compute_lab_rows
from closures.discovery.two_fluid.product_means import ProductMeans, SegmentArray
from closures.discovery.two_fluid.volume_sampler import VolumeSampler
from closures.discovery.two_fluid.windows import Window
from closures.sparse.terms import Term

# Smooth volumes are larger, so their batches are smaller, which balances the ranks.
_VOLUMES_PER_BATCH = {"box": 1024, "smooth": 128}
# The trust test uses further lab-frame volumes. These are always smooth, because the errors of
# a box are as large as those that the test has to detect.
_CHECK_VOLUME_COUNT = 300
_CHECK_WINDOW_FOR_BOXES = Window("smooth", cells=11, steps=7)
_NARROW_SCALE = 0.6


class _BatchSpec(NamedTuple):
    """`candidates` of one segment, drawn by `seed` for the fits, or for the trust test if None."""

    segment: int
    seed: int | None
    sample: Int[np.ndarray, " volumes"]
    candidates: Int[np.ndarray, " volumes"]


class VolumeDataset(Dataset[Any]):
    """The batches for `fits` and for the trust test, whose volumes `seed` draws.

    Batches are ordered by time segment, and only the latest segment is held in memory.
    """

    def __init__(
        self,
        availability: EquationAvailability,
        fits: Sequence[FitConfig],
        window: Window,
        percentile: float,
        seed: int,
    ) -> None:
        self.availability, self.window = availability, window
        self.segments = availability.find_segments()
        self.sampler = sampler = VolumeSampler(self.segments, window, percentile)
        check_window = window if window.kind == "smooth" else _CHECK_WINDOW_FOR_BOXES
        self._check_sampler = VolumeSampler(self.segments, check_window)
        self._check_weights = [
            (weights, check_window.compute_weights(segment, _NARROW_SCALE))
            for weights, segment in zip(self._check_sampler.weights, self.segments, strict=True)
        ]
        # A bump of w points reaches zero w + 1 cells apart.
        ratios = [
            np.add(w.values.shape, 1) / np.add(n.values.shape, 1) for w, n in self._check_weights
        ]
        limited = [replace(fit, samples=min(fit.samples, sampler.volume_count)) for fit in fits]
        self._specs = sorted(self._draw_batches(limited, seed), key=lambda spec: spec.segment)
        self.plan = FitPlan(
            availability.problems,
            list(availability.mixed),
            list(dict.fromkeys(limited)),
            len(availability.axes),
            len(self._specs),
            sampler.independent_count,
            self._check_sampler.independent_count,
            float(np.exp(np.log(ratios)[:, 1:].mean())),
            all(segment.has_pic_steps for segment in self.segments),
            {name: availability.find_bulk_fluxes(name) for name in availability.problems},
        )
        self._arrays: dict[int, SegmentArray] = {}

    def __len__(self) -> int:
        return len(self._specs)

    def __getitem__(self, index: int) -> FitBatch | CheckBatch:
        spec = self._specs[index]
        if spec.seed is None:
            return self._build_check_batch(spec)
        array, problems = self._load_segment(spec.segment), self.plan.problems
        # With a percentile, each equation's target selects other volumes.
        groups = [[name] for name in problems] if self.sampler.percentile else [list(problems)]
        means: dict[str, ProductMeans] = {}
        for names in groups:
            factors = self.availability.list_factors(names)
            factors = _add_variables(factors) if self.window.kind == "smooth" else factors
            target = problems[names[0]].target
            corners = self.sampler.find_corners(spec.segment, spec.candidates, array, target)
            weights = self.sampler.weights[spec.segment]
            means |= dict.fromkeys(names, array.compute_means(factors, weights, corners))
        return FitBatch(self.plan, spec.seed, spec.sample, means)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_arrays": {}}

    def release_memory(self) -> None:
        self._arrays.clear()

    def iterate_rows(self, seed: int) -> Iterator[Rows]:
        """Yield the rows of all fits with `seed`."""
        for index, spec in enumerate(self._specs):
            if spec.seed == seed and isinstance(batch := self[index], FitBatch):
                yield from batch.iterate_rows()

    def _build_check_batch(self, spec: _BatchSpec) -> CheckBatch:
        array, shape = self._load_segment(spec.segment), self.segments[spec.segment].shape
        factors = _add_variables(self.availability.list_check_factors())
        weights, narrow = self._check_weights[spec.segment]
        corners = self._check_sampler.find_corners(spec.segment, spec.candidates, array, Term())
        centres = corners + np.array(weights.extent) // 2
        means = array.compute_means(factors, weights, corners)
        narrow_means = array.compute_means(factors, narrow, centres - np.array(narrow.extent) // 2)
        rows = {
            name: (
                compute_lab_rows(problem, means),
                compute_lab_rows(problem, narrow_means),
                means.get_linear_means(self.plan.bulk_fluxes[name].values()),
            )
            for name, problem in self.plan.problems.items()
        }
        positions = centres / shape % 1
        positions[:, 0] += spec.segment
        return CheckBatch(self.plan, spec.sample, positions, rows)

    def _draw_batches(self, fits: Sequence[FitConfig], seed: int) -> Iterator[_BatchSpec]:
        count = max(fit.samples for fit in fits)
        draws: dict[int | None, Iterator] = {
            fit.seed: self.sampler.draw_candidates(count, np.random.default_rng(fit.seed))
            for fit in fits
        }
        check_rng = np.random.default_rng([seed, 1])
        draws[None] = self._check_sampler.draw_candidates(_CHECK_VOLUME_COUNT, check_rng)
        size = _VOLUMES_PER_BATCH[self.window.kind]
        for fit_seed, segments in draws.items():
            for segment, sample, candidates in segments:
                for start in range(0, len(sample), size):
                    part = slice(start, start + size)
                    yield _BatchSpec(segment, fit_seed, sample[part], candidates[part])

    def _load_segment(self, index: int) -> SegmentArray:
        if index not in self._arrays:
            self.release_memory()
            factors = self.availability.list_factors(self.plan.problems)
            factors += self.availability.list_check_factors()
            products = list(dict.fromkeys(Term(term.powers) for term in factors))
            paddings = [s.get_padding(index) for s in (self.sampler, self._check_sampler)]
            values = self.segments[index].read_products(products, np.max(paddings, 0).tolist())
            self._arrays[index] = SegmentArray(values, products)
        return self._arrays[index]


def _add_variables(factors: Sequence[Term]) -> list[Term]:
    """Prepend the variable of each derivative, which integration by parts requires."""
    return list(dict.fromkeys([*(Term(term.powers) for term in factors), *factors]))
