"""The DataModule of weak-form discovery."""

from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from torch.utils.data import DataLoader, Dataset

from closures.data.datamodule import RunDataModule
from closures.data.loaders import shard_batches
from closures.discovery.weak_form.fields import DrawCount, FieldSet, NoiseRatio, Variables
from closures.errors import ParameterError
from closures.runtime.validation import Number, validate_arguments
from closures.sparse.samples import Samples


class RunBatch(SimpleNamespace):
    """One of `run_count` runs under one draw of the noise. Its `samples` are read on demand.

    It is no mapping or dataclass, which Lightning would search for tensors and copy.
    """

    draw: int
    run_count: int
    samples: Samples
    variables: Variables


@dataclass(frozen=True)
class NoisyRunDataset(Dataset[Any]):
    """One item for each run under each draw of the noise."""

    fields: FieldSet
    noise: float
    draws: int
    seed: int

    def __len__(self) -> int:
        return self.draws * len(self.fields.samples)

    def __getitem__(self, index: int) -> RunBatch:
        run_count = len(self.fields.samples)
        draw, run = divmod(range(len(self))[index], run_count)
        samples = self.fields.with_noise(self.noise, [self.seed, draw]).samples[run]
        return RunBatch(
            draw=draw, run_count=run_count, samples=samples, variables=self.fields.variables
        )


class WSINDyDataModule(RunDataModule):
    """Supplies the runs at `path` up to the time `t_max`, under `draws` draws of noise.

    `noise` is the standard deviation of the Gaussian noise that is added to each field, relative
    to its root mean square. `quantities` replace the MHD variables. `coordinates` names the axes
    whose coordinates are factors of the library. Other keyword arguments are those of
    `RunDataModule`.
    """

    @validate_arguments
    def __init__(
        self,
        path: Any,
        *,
        noise: NoiseRatio = 0.0,
        draws: DrawCount = 1,
        t_max: Number | None = None,
        quantities: list[str] | str | None = None,
        coordinates: list[str] | str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(path, **options)
        if draws > 1 and not noise:
            raise ParameterError("draws", f"={draws} would repeat one fit. Set the noise above 0.")
        self.noise, self.draws, self.t_max = noise, draws, t_max
        self.quantities = [quantities] if isinstance(quantities, str) else quantities
        self.coordinates = [coordinates] if isinstance(coordinates, str) else coordinates or ()

    @cached_property
    def fields(self) -> FieldSet:
        """The fields before any noise is added."""
        return FieldSet.from_runs(self.runs, self.quantities, self.t_max, self.coordinates)

    def train_dataloader(self) -> DataLoader[Any]:
        return shard_batches(NoisyRunDataset(self.fields, self.noise, self.draws, self.seed))
