"""Batches of measurement volumes, and the regression rows that they expand to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from closures.discovery.two_fluid.fit_grid import FitConfig
from closures.discovery.two_fluid.lorentz_rows import compute_boosted_rows, compute_lab_rows
from closures.discovery.two_fluid.problems import RegressionProblem
from closures.discovery.two_fluid.product_means import ProductMeans
from closures.sparse.terms import Term


@dataclass(frozen=True, eq=False)
class FitPlan:
    """Each of `fits` solves each of `problems`. Those in `boosted` can be boosted on `ndim` axes.

    Attributes:
        batch_count: the number of batches in the dataset.
        independent_count: the effective number of non-overlapping volumes in the data.
        check_independent_count: the same for the volumes of the trust test.
        check_width_ratio: the ratio of the two window widths of the trust test.
        has_pic_steps: whether all data are consecutive steps of a PIC run.
        bulk_fluxes: see `EquationAvailability.find_bulk_fluxes`.
    """

    problems: Mapping[str, RegressionProblem]
    boosted: Sequence[str]
    fits: Sequence[FitConfig]
    ndim: int
    batch_count: int
    independent_count: float
    check_independent_count: float
    check_width_ratio: float
    has_pic_steps: bool
    bulk_fluxes: Mapping[str, Mapping[int, Term]]


class Rows(NamedTuple):
    """The library's columns and then the target. Lab-frame rows have a `fit` without boosts."""

    fit: FitConfig
    equation: str
    values: Float[np.ndarray, "rows columns+1"]
    sample: Int[np.ndarray, " rows"]


# Batches are plain classes: Lightning would search a dataclass for tensors to move and cast.
class FitBatch:
    """The lab-frame `means` of each equation over the volumes that `seed` numbers `sample`."""

    def __init__(
        self, plan: FitPlan, seed: int, sample: np.ndarray, means: Mapping[str, ProductMeans]
    ) -> None:
        self.plan, self.seed, self.sample, self.means = plan, seed, sample, means

    def iterate_rows(self) -> Iterator[Rows]:
        """Yield the rows of each fit with this seed. Boosted rows are computed in chunks."""
        plan, sample = self.plan, self.sample
        fits = [fit for fit in plan.fits if fit.seed == self.seed]
        for name, problem in plan.problems.items():
            in_lab = [fit.drop_boosts() for fit in fits if fit.uses_lab or name not in plan.boosted]
            for fit in dict.fromkeys(in_lab):
                used = sample < fit.samples
                yield Rows(
                    fit, name, compute_lab_rows(problem, self.means[name])[used], sample[used]
                )
        for fit in fits if plan.boosted else ():
            for frames in fit.boosts.draw_frames(sample, fit.samples, plan.ndim, fit.seed):
                for name in plan.boosted:
                    values = compute_boosted_rows(plan.problems[name], self.means[name], frames)
                    yield Rows(fit, name, values, sample[frames.volume_index])


class CheckBatch:
    """Lab-frame rows for the trust test, on further volumes that are numbered `sample`.

    `positions` orders the volumes along each axis, with time first. For each equation, `rows` has
    the library's columns and the target, the same in narrower windows, and the bulk fluxes.
    """

    def __init__(
        self,
        plan: FitPlan,
        sample: Int[np.ndarray, " volumes"],
        positions: Float[np.ndarray, "volumes axes"],
        rows: Mapping[str, Sequence[np.ndarray]],
    ) -> None:
        self.plan, self.sample, self.positions, self.rows = plan, sample, positions, rows
