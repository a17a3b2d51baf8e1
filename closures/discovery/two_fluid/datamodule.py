"""Data for the discovery of the two-fluid equations, or of a custom one, in integral form."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field
from torch.utils.data import DataLoader

from closures.data.datamodule import RunDataModule
from closures.data.loaders import shard_batches
from closures.discovery.two_fluid.availability import EquationAvailability, select_best_series
from closures.discovery.two_fluid.boosts import LorentzBoosts
from closures.discovery.two_fluid.dataset import VolumeDataset
from closures.discovery.two_fluid.fit_grid import MAX_FITS, FitConfig, FitGrid, SampleCount
from closures.discovery.two_fluid.problems import RegressionProblem
from closures.discovery.two_fluid.windows import Window
from closures.errors import InputError, ParameterError
from closures.io.run import Run
from closures.physics.moment_equations import EquationName
from closures.runtime.validation import Count, NonNegative, Number, validate_arguments

_EquationNames = Annotated[
    list[EquationName],
    BeforeValidator(lambda names: [names] if isinstance(names, str) else names),
]
_Blocks = Annotated[list[str | int], Field(min_length=1, max_length=200)]


class TwoFluidDataModule(RunDataModule):
    """Serves means over measurement volumes. The defaults are those of `experiment=two_fluid`.

    Args:
        path: runs, as `RunDataModule` takes them, with its further arguments in `source`.
        equations: names of two-fluid equations. None selects all that the runs allow.
        target: the left side of a custom equation, which replaces `equations`.
        blocks: the building blocks of its library.
        degree: the largest number of blocks in a library term.
        t_max: later snapshots are not read.
        samples: the number of volumes for each equation.
        percentile: volumes are centred where |target| is above this percentile.
        window: the weights and size of a volume.
        boost: the Lorentz boosts of each volume.
        repeats: the number of successive seeds to fit.
        vary: further values of some settings. Every combination is fitted.
    """

    @validate_arguments
    def __init__(
        self,
        path: Any,
        *,
        equations: _EquationNames | None = None,
        target: str | None = None,
        blocks: _Blocks | None = None,
        degree: Annotated[Count, Field(le=2)] = 2,
        t_max: Number | None = None,
        samples: SampleCount = 1000,
        percentile: Annotated[NonNegative, Field(lt=100)] = 0,
        window: Window | None = None,
        boost: LorentzBoosts | None = None,
        repeats: Annotated[Count, Field(le=MAX_FITS)] = 1,
        vary: FitGrid | None = None,
        **source: Any,
    ) -> None:
        super().__init__(path, **source)
        if (target is None) != (blocks is None):
            raise ParameterError("target", " and blocks require each other. Give both or neither.")
        self.custom_problem = None
        if target is not None and blocks is not None:
            self.custom_problem = RegressionProblem.from_text(target, [*map(str, blocks)], degree)
        self.equations, self.degree = equations, degree
        self.t_max, self.percentile, self.window = t_max, percentile, window or Window()
        base = FitConfig(samples, boost or LorentzBoosts(), self.seed)
        self.fits = (vary or FitGrid()).expand(base, repeats)

    def open_runs(self, sources: Sequence[Any]) -> list[Run]:
        return [self._select_snapshots(run) for run in super().open_runs(sources)]

    def _select_snapshots(self, run: Run) -> Run:
        if run.options.series is None and run.path is not None:
            run = select_best_series(run, self.custom_problem)
        if self.t_max is None:
            return run
        if run.times[0] > self.t_max:
            raise InputError(
                f"data.t_max={self.t_max:g} is before the first usable snapshot of {run.source}, "
                f"at t = {run.times[0]:g}. Raise it."
            )
        return run.select(np.flatnonzero(run.times <= self.t_max))

    @cached_property
    def dataset(self) -> VolumeDataset:
        availability = EquationAvailability.from_runs(
            self.runs, self.equations, self.custom_problem, self.degree
        )
        if not availability.problems:
            raise InputError(availability.describe_missing())
        if not any(fit.boosts.copies for fit in self.fits):
            availability = replace(availability, mixed={})
        return VolumeDataset(availability, self.fits, self.window, self.percentile, self.seed)

    def train_dataloader(self) -> DataLoader:
        return shard_batches(self.dataset)

    def teardown(self, stage: str) -> None:
        if "dataset" in vars(self):
            self.dataset.release_memory()
