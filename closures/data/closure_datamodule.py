"""The DataModule for closures."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from math import inf, prod
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch.utils.data import DataLoader

from closures.data.compatibility import (
    find_last_seen_time,
    find_reference_state,
    require_compatible,
)
from closures.data.datamodule import RunDataModule
from closures.data.datasets import (
    CellDataset,
    SinglePassDataset,
    SnapshotDataset,
    SnapshotInfo,
    TrainingDataset,
    ValidationDataset,
)
from closures.data.loaders import Batch, get_rank_and_world_size, replicate_batches, shard_batches
from closures.data.normalization import extend_feature_range, normalize_closure
from closures.data.patches import PatchDataset
from closures.data.provenance import RunRecord, read_records
from closures.data.reference import NO_OVERRIDES, ReferenceOverrides, compute_reference_state
from closures.data.sampling import CellSampler, shuffle_rows
from closures.data.sources import RunSource, list_sources
from closures.data.splits import Split, ValidationMethod, add_time_tolerance, choose_t_max
from closures.data.targets import list_required_quantities
from closures.data.transforms import RandomGalileanBoost
from closures.errors import InputError, ParameterError
from closures.io.run import Run
from closures.models.base import BaseClosure
from closures.models.calibration import Calibration
from closures.models.closure import Closure
from closures.physics.quantities import TargetName
from closures.runtime.resources import require_memory
from closures.runtime.validation import (
    Count,
    Fraction,
    NonNegative,
    Number,
    Positive,
    validate_arguments,
)
from closures.simulate.problem import Problem

# Memory to read a snapshot and to score a local closure and the baselines on it.
_BYTES_PER_CELL = 300
_BYTES_PER_SAMPLE, _BYTES_PER_EPOCH_ROW = 400, 24
# Enough rows to fix means and standard deviations, and a validation error to about 1%.
_MAX_NORMALIZATION_ROWS, _MAX_VALIDATION_ROWS, _MIN_VALIDATION_POINTS = 131_072, 32_768, 1024
_MAX_VALIDATION_SNAPSHOTS = 256


class ClosureDataModule(RunDataModule):
    """Training and validation data from t <= `t_max`, and the later snapshots for testing.

    Only sampled cells and one snapshot at a time are in memory.

    Args:
        path: a path, a `Run` or a built-in problem, or a list of them.
        t_max: the last training time, or `all`; by default `choose_t_max` of each run. When only
            testing, the default is the last time of the run that the closure has seen, if any.
        t_end: the last time to score.
        validation_fraction: the fraction of the snapshots up to `t_max`, or of the runs, that
            is reserved for validation.
        validation: `interleaved` or `latest` snapshots of each run, or whole `runs`.
        validation_path: runs to validate on instead, up to their own `t_max`.
        test_path: runs to score instead of the held-out times of `path`.
        target: must equal the closure's, which is the default.
        p0: the unit of the `mae` metrics; by default the closure's, or 0.1.
        reference: upstream `n`, `B` or `p` to use for the runs in `path`.
        sampling, points, percentile, recency, noise: see `CellSampler`.
        boost, transforms: augmentations of the training rows.
        batch_size: cells or patches per update, over all ranks.
        batches_per_epoch: by default enough for one pass over the samples and their copies.
        patch_size, crop_fraction, cache_gigabytes: see `PatchDataset`.
        all_species: pool every species of each run.
        options: `seed`, `cache` and the reader options.
    """

    @validate_arguments
    def __init__(
        self,
        path: Any,
        *,
        t_max: Number | Literal["all"] | None = None,
        t_end: Number | None = None,
        validation_fraction: Annotated[NonNegative, Field(lt=1)] = 0.1,
        validation: ValidationMethod = "interleaved",
        validation_path: Any = None,
        test_path: Any = None,
        target: TargetName | None = None,
        p0: Positive | None = None,
        reference: ReferenceOverrides | None = None,
        sampling: Any = "uniform",
        points: Any = 5000,
        percentile: Any = 70.0,
        recency: Any = 4.0,
        noise: Any = 0.0,
        boost: RandomGalileanBoost | None = None,
        transforms: Sequence[Callable] = (),
        batch_size: Annotated[Count, Field(le=2**20)] = 512,
        batches_per_epoch: Annotated[Count, Field(le=10**6)] | None = None,
        patch_size: Count | None = None,
        crop_fraction: Fraction = 0.0,
        cache_gigabytes: NonNegative = 0.5,
        all_species: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(path, **options)
        t_max = inf if t_max == "all" else t_max
        if t_max is not None and t_end is not None and t_end <= t_max:
            raise ParameterError.from_value("t_end", t_end, f"It must be after t_max={t_max:g}.")
        self.t_max, self.t_end, self.target, self.p0 = t_max, t_end, target, p0
        self.validation_fraction, self.validation = validation_fraction, validation
        self.validation_sources, self.test_sources = map(list_sources, (validation_path, test_path))
        self.overrides = reference or NO_OVERRIDES
        self.sampler = CellSampler(sampling, points, percentile, recency, noise)
        self.boost, self.transforms = boost or RandomGalileanBoost(), list(transforms)
        self.batch_size, self.batches_per_epoch = batch_size, batches_per_epoch
        self.patch_settings = patch_size, crop_fraction, 1e9 * cache_gigabytes
        self.all_species = all_species
        self._closure: BaseClosure | None = None
        self._configured_state: Any = None

    def configure(self, closure: BaseClosure, is_fit: bool = True) -> Calibration:
        """Serve the inputs and outputs of `closure`, and return its calibration.

        For a fit, or if `closure` has never been calibrated, this samples the training data and
        calibrates it. A closure that is fitted again keeps its units and its normalisation.
        """
        if self.target not in (None, closure.settings["target"]):
            reason = f"The closure has target={closure.settings['target']}. Make them equal."
            raise ParameterError.from_value("target", self.target, reason)
        if closure is not self._closure or closure.calibration != self._configured_state:
            self._closure, self._is_calibrated = closure, False
            for name in ("splits", "train_dataset", "val_dataset", "test_dataset"):
                vars(self).pop(name, None)
        if not self._is_calibrated and (is_fit or not closure.calibration.is_set):
            self._calibrate(closure)
            self._is_calibrated = True
        self._configured_state = replace(closure.calibration)
        return closure.calibration

    @property
    def closure(self) -> BaseClosure:
        """The configured closure, or else a placeholder that reads all of n, v, E and B."""
        if self._closure is None:
            self._closure = Closure(self.target or "both")
            self._closure.inputs = tuple(x for x in "nvEB" if x in self.runs[0].availability)
            self._record_runs(self._closure.calibration)
        return self._closure

    def open_runs(self, sources: Sequence[RunSource]) -> list[Run]:
        runs = super().open_runs(sources)
        if not self.all_species:
            return runs
        return [x for run in runs for x in (run, *map(run.open_species, run.other_species))]

    @cached_property
    def validation_runs(self) -> list[Run]:
        return self.open_runs(self.validation_sources)

    @cached_property
    def test_runs(self) -> list[Run]:
        return self.open_runs(self.test_sources)

    def list_input_runs(self) -> list[Run]:
        return [*self.runs, *self.validation_runs, *self.test_runs]

    @cached_property
    def splits(self) -> list[Split]:
        """The split of each run of `path`, followed by those of `validation_path`."""
        splits = [self._split_for_training(run, self.overrides) for run in self.runs]
        reserved = [self._split_for_training(run, NO_OVERRIDES) for run in self.validation_runs]
        if any(x.run.identity == y.run.identity for x in splits for y in reserved):
            reason = " contains a run that is also in path. Validate on other runs."
            raise ParameterError("validation_path", reason)
        if not reserved and self.validation != "runs":
            return [x.with_validation(self.validation_fraction, self.validation) for x in splits]
        if not reserved and self.validation_fraction:
            # The species of one simulation stay together.
            identities = list(dict.fromkeys(split.run.identity for split in splits))
            count = max(round(self.validation_fraction * len(identities)), 1)
            if count >= len(identities):
                reason = (
                    f"It leaves none of the {len(identities)} runs for training. Give more runs."
                )
                raise ParameterError.from_value("validation", "runs", reason)
            held = identities[-count:]
            return [replace(x, validation=x.early * (x.run.identity in held)) for x in splits]
        return splits + [replace(split, validation=split.early) for split in reserved]

    @cached_property
    def train_dataset(self) -> TrainingDataset:
        closure = self.closure
        settings = (self.boost, self.transforms, self.seed, closure.calibration)
        if closure.sample_type == "patches":
            splits = [split for split in self.splits if split.training]
            count = self._count_batches(sum(len(split.training) for split in splits))
            bound = [closure.with_reference(split.reference) for split in splits]
            patches: Any = (*settings, splits, bound, self.sampler, *self.patch_settings)
            return PatchDataset(closure.outputs, self.batch_size, count, *patches)
        samples = shuffle_rows(self._sample_cells(), self.seed)
        count = self._count_batches(samples["targets"].shape[-1] * (1 + self.boost.copies))
        return CellDataset(closure.outputs, self.batch_size, count, *settings, samples)

    @cached_property
    def val_dataset(self) -> ValidationDataset:
        snapshots = [
            (split, index, self.closure.with_reference(split.reference))
            for split in self.splits
            for index in split.validation
        ]
        snapshots = snapshots[:: -(-len(snapshots) // _MAX_VALIDATION_SNAPSHOTS) or 1]
        points = max(_MAX_VALIDATION_ROWS // max(len(snapshots), 1), _MIN_VALIDATION_POINTS)
        return ValidationDataset(snapshots, points)

    @cached_property
    def test_dataset(self) -> SnapshotDataset:
        """The early and held-out snapshots of `test_path`, or else of `path`."""
        records = read_records(self.closure.calibration.runs)
        snapshots = [
            SnapshotInfo(split, index, is_held_out)
            for split in (self._split_for_testing(x, records) for x in self.test_runs or self.runs)
            for is_held_out, indices in ((False, split.early), (True, split.held_out))
            for index in indices
        ]
        return SnapshotDataset(snapshots, self.closure, self.p0 or self.closure.calibration.p0)

    def train_dataloader(self) -> DataLoader[Batch]:
        dataset, fit_method = self.train_dataset, self.closure.fit_method
        if isinstance(dataset, CellDataset) and fit_method in ("regression", "none"):
            return shard_batches(SinglePassDataset(dataset))
        # A least-squares solve is not a sum over rows, so each rank needs the whole batch.
        rank, world_size = (0, 1) if fit_method == "stls" else get_rank_and_world_size()
        if self.batch_size % world_size:
            reason = f"It must be a multiple of the number of processes, {world_size}."
            raise ParameterError.from_value("batch_size", self.batch_size, reason)
        return replicate_batches(replace(dataset, rank=rank, world_size=world_size))

    def val_dataloader(self) -> DataLoader[Batch] | list[Any]:
        return shard_batches(self.val_dataset) if len(self.val_dataset) else []

    def test_dataloader(self) -> DataLoader[Batch]:
        return shard_batches(self.test_dataset)

    def predict_dataloader(self) -> DataLoader[Batch]:
        held_out = [info for info in self.test_dataset.snapshots if info.is_held_out]
        dataset = SnapshotDataset(held_out, self.closure, self.test_dataset.p0)
        return DataLoader(dataset, batch_size=None)

    def _calibrate(self, closure: BaseClosure) -> None:
        calibration = closure.calibration
        is_new = not calibration.is_set
        self._record_runs(calibration)
        dataset = self.train_dataset
        if is_new and isinstance(dataset, CellDataset):
            count = min(dataset.row_count, _MAX_NORMALIZATION_ROWS)
            rows = torch.arange(count) * dataset.row_count // count
            normalize_closure(closure, dataset.gather_rows(rows))
        elif is_new:
            normalize_closure(closure, dataset[0])
        extend_feature_range(closure, dataset.list_calibration_batches())
        first = self.splits[0]
        description = {
            "t_max": first.t_max,
            **asdict(first.reference),
            "beta": first.reference.beta,
        }
        self.save_hyperparameters({"run": self.describe_runs() | description})

    def _record_runs(self, calibration: Calibration) -> None:
        """Add the runs and their plasma parameters to `calibration`, and check the test runs."""
        records, first = read_records(calibration.runs), self.splits[0]
        parameters = [split.reference.get_parameters() for split in self.splits if split.training]
        if calibration.is_set:
            parameters += map(list, calibration.get_parameter_range())
        else:
            calibration.upstream, calibration.length = first.reference, first.reference.skin_depth
            calibration.periodic = list(first.run.periodic)
        calibration.parameter_low = np.min(parameters, axis=0).tolist()
        calibration.parameter_high = np.max(parameters, axis=0).tolist()
        calibration.p0 = self.p0 or calibration.p0

        # A built-in problem is one run, so sources and runs correspond if their counts do.
        problems = [x.to_record() if isinstance(x, Problem) else None for x in self.sources]
        problems = problems * (len(problems) == len(self.runs)) + [None] * len(self.splits)
        records = [replace(x, role="earlier") for x in records if x.role != "test"]
        for index, split in enumerate(self.splits):
            role: Any = "training" if index < len(self.runs) else "validation"
            records.append(RunRecord.from_split(split, role, problems[index]))
            require_compatible(split.run, records[:-1])
        tested = [self._split_for_testing(run, records) for run in self.test_runs]
        records += [RunRecord.from_split(split, "test") for split in tested]
        calibration.runs = [asdict(record) for record in records]

    def _sample_cells(self) -> list[dict[str, torch.Tensor]]:
        closure, parts = self.closure, []
        # A one-pass fit is validated without the validation rows, and then solved with them.
        is_refitted = closure.fit_method in ("regression", "none")
        splits = self.splits[: len(self.runs)]
        count = sum(len(x.early) * min(self.sampler.points, prod(x.run.grid.shape)) for x in splits)
        require_memory("The training sample", _BYTES_PER_SAMPLE * count, "Lower data.points.")
        sizes = [self.boost.get_size(x, closure.calibration.upstream) for x in closure.outputs]
        for number, split in enumerate(splits):
            bound = closure.with_reference(split.reference)
            for index in split.early if is_refitted else split.training:
                random = np.random.default_rng([self.seed, number, index])
                arguments = (random, split.get_progress(index), sizes * bool(self.boost.copies))
                for rows in self.sampler.sample_snapshot(split.run[index], bound, *arguments):
                    if is_refitted:
                        is_validation = index in split.validation
                        rows["is_validation"] = torch.full(rows["n"].shape, is_validation)
                    parts.append(rows)
        return parts

    def _count_batches(self, row_count: int) -> int:
        count = self.batches_per_epoch or -(-row_count // self.batch_size)
        size = _BYTES_PER_EPOCH_ROW * max(count * self.batch_size, row_count)
        require_memory("An epoch", size, "Lower data.batches_per_epoch or data.boost.copies.")
        return count

    def _find_usable_snapshots(self, run: Run) -> np.ndarray:
        size = _BYTES_PER_CELL * prod(run.grid.shape)
        remedy = "Crop or average the run with closures convert."
        require_memory(f"A snapshot of {run.source}", size, remedy)
        return run.having([*list_required_quantities(self.closure.inputs), "P"])

    def _split_for_training(self, run: Run, overrides: ReferenceOverrides) -> Split:
        usable = self._find_usable_snapshots(run)
        limit = inf if self.t_max is None else add_time_tolerance(self.t_max, run.times[usable])
        if run.times[usable[0]] > limit:
            raise self._make_empty_split_error(run, self.t_max, "train", "Raise")
        reference = compute_reference_state(run, overrides, limit)
        t_max = choose_t_max(run.times[usable], reference) if self.t_max is None else self.t_max
        t_max = min(t_max, float(run.times[-1]))
        return Split.from_run(run, reference, usable, t_max, self.t_end)

    def _split_for_testing(self, run: Run, records: Sequence[RunRecord]) -> Split:
        usable = self._find_usable_snapshots(run)
        is_in_path = not self.test_runs
        reference = find_reference_state(
            run, records, self.overrides if is_in_path else NO_OVERRIDES
        )
        # A closure that was fitted on bare batches works in the units of its data.
        reference = reference if records else self.closure.calibration.upstream
        t_max = find_last_seen_time(run, records)
        if is_in_path and self.t_max is not None:
            times = run.times[usable]
            if np.any((times > add_time_tolerance(self.t_max, times)) & (times <= t_max)):
                raise ParameterError(
                    "t_max",
                    f"={self.t_max:g} would count training times of {run.source} as held out. "
                    f"Give {t_max:g} or more.",
                )
            t_max = self.t_max
        split = Split.from_run(run, reference, usable, t_max, self.t_end)
        if not split.held_out:
            raise self._make_empty_split_error(run, t_max, "test", "Lower")
        return split

    def _make_empty_split_error(self, run: Run, t_max: Any, stage: str, verb: str) -> InputError:
        span = f"{run.source} runs from t = {run.times[0]:g} to {run.times[-1]:g}"
        if self.t_end is not None and stage == "test" and run.times[-1] > t_max:
            return ParameterError("t_end", f"={self.t_end:g} leaves nothing to test on: {span}.")
        if self.t_max is None or (self.test_runs and stage == "test"):
            return InputError(
                f"{span}, and the closure has seen it up to t = {t_max:g}, which leaves nothing "
                "to test on. Give later times or another run."
            )
        return ParameterError(
            "t_max", f"={t_max:g} leaves nothing to {stage} on: {span}. {verb} it."
        )
