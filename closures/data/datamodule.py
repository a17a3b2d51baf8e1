"""The base of all DataModules: where the runs come from."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from lightning import LightningDataModule

from closures.data.sources import RunSource, list_sources, open_source
from closures.errors import ParameterError
from closures.io.options import ReadOptions
from closures.io.run import Run
from closures.runtime.validation import Seed, validate_arguments


class RunDataModule(LightningDataModule):
    """Opens one or several runs when they are first needed.

    Args:
        path: a path, a `Run` or a built-in problem, or a list of them.
        seed: the seed of all sampling.
        cache: keep up to 128 MB of each run in memory for other DataModules of this process.
        options: the reader options of `open_run`.
    """

    @validate_arguments
    def __init__(self, path: Any, *, seed: Seed = 0, cache: bool = False, **options: Any) -> None:
        super().__init__()
        self.sources = list_sources(path)
        if not self.sources:
            raise ParameterError("path", " is not set. Give a run or a list of runs.")
        self.seed, self.cache = seed, cache
        self.options = ReadOptions.from_mapping(options).to_mapping()

    def prepare_data(self) -> None:
        self.list_input_runs()

    @cached_property
    def runs(self) -> list[Run]:
        return self.open_runs(self.sources)

    def open_runs(self, sources: Sequence[RunSource]) -> list[Run]:
        return [run for x in sources for run in open_source(x, self.options, self.cache)]

    def list_input_runs(self) -> list[Run]:
        """Return every run that this DataModule reads."""
        return self.runs

    def describe_runs(self) -> dict[str, Any]:
        """Return plain values that describe the data in use, for logging as hyperparameters."""
        first = self.runs[0]
        description = {
            "source": [run.source for run in self.runs],
            "format": first.format,
            "shape": list(first.grid.shape),
            "spacing": list(first.spacing),
            "snapshot_count": sum(map(len, self.runs)),
        }
        return description | ({"species": first.species.name} if first.species else {})
