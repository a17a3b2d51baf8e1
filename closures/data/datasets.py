"""Picklable Datasets of self-contained batches.

A training or validation batch has `inputs`, `targets` [outputs, *points] and `weights`, in the
closure's training units. The key of a training batch is its index, or (epoch, index).
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from closures.data.diagnostics import NOISE_PREFIX
from closures.data.loaders import Batch
from closures.data.sampling import CellSampler, Table
from closures.data.splits import Split
from closures.data.targets import compute_targets, list_required_quantities, to_tensor
from closures.data.transforms import RandomGalileanBoost, Transform
from closures.models.base import BaseClosure, Fields
from closures.models.calibration import Calibration

# Rows that are gathered and transformed in one call, which costs far less than one per batch.
CHUNK_ROWS = 32_768
# Held-out snapshots on which a closure is run again to test its invariance and stability.
_PROBED_SNAPSHOT_COUNT = 8

Key = int | tuple[int, int]


@dataclass
class TrainingDataset(Dataset[Batch]):
    """Base of the Datasets of `batch_count` batches per epoch.

    Rank `rank` of `world_size` takes an equal part of every batch, so that the ranks together
    make the same updates as one process. `calibration` defines the units of the batches.
    """

    outputs: tuple[str, ...]
    batch_size: int
    batch_count: int
    boost: RandomGalileanBoost
    transforms: Sequence[Transform]
    seed: int
    calibration: Calibration
    rank: int = field(default=0, kw_only=True)
    world_size: int = field(default=1, kw_only=True)

    def __len__(self) -> int:
        return self.batch_count

    def __getitem__(self, key: Key) -> Batch:
        epoch, index = key if isinstance(key, tuple) else (0, key)
        return self.make_batch(epoch, range(len(self))[index])

    def make_batch(self, epoch: int, index: int) -> Batch:
        raise NotImplementedError

    def list_calibration_batches(self) -> Any:
        """Return an iterable of batches that cover the training data, the same on every rank."""
        raise NotImplementedError

    def apply_transforms(self, inputs: Fields, index: Tensor, epoch: int) -> Fields:
        if "boost_size" in inputs:
            inputs = dict(self.boost(inputs, index, self.seed, epoch))
            del inputs["boost_size"]
        for transform in self.transforms:
            inputs = transform(inputs, index, self.seed, epoch)
        return inputs


@dataclass
class CellDataset(TrainingDataset):
    """Shuffled batches of the rows in `samples` and of their boosted copies.

    Row i is copy i // S of sample i % S, for S samples. Copy 0 is not boosted. An epoch takes
    every row once before it takes any again.
    """

    samples: Table
    _order: tuple[int, Tensor] | None = field(default=None, init=False, repr=False)
    _chunk: tuple[tuple[int, int], Batch] | None = field(default=None, init=False, repr=False)

    @property
    def row_count(self) -> int:
        return self.samples["targets"].shape[-1] * (1 + self.boost.copies)

    def gather_rows(self, index: Tensor, epoch: int = 0) -> Batch:
        """Return the transformed rows `index`, with the `sample` number of each."""
        sample_count = self.samples["targets"].shape[-1]
        sample = index % sample_count
        inputs = {name: x.index_select(-1, sample) for name, x in self.samples.items()}
        rest: Batch = {
            k: inputs.pop(k) for k in ("targets", "weights", "is_validation") if k in inputs
        }
        if "region" in inputs:
            names = [name for name in inputs if name.startswith(NOISE_PREFIX)]
            rest["noise"] = {name.removeprefix(NOISE_PREFIX): inputs.pop(name) for name in names}
            rest |= {"region": inputs.pop("region"), "is_lab": index < sample_count}
        if "boost_size" in inputs:
            inputs["boost_size"] *= index >= sample_count
        inputs = dict(self.apply_transforms(inputs, index, epoch))
        return {"inputs": inputs, **rest, "sample": sample, "outputs": self.outputs}

    def list_calibration_batches(self) -> "SinglePassDataset":
        return SinglePassDataset(self)

    def make_batch(self, epoch: int, index: int) -> Batch:
        batches_per_chunk = max(CHUNK_ROWS // self.batch_size, 1)
        number, position = divmod(index, batches_per_chunk)
        if self._chunk is None or self._chunk[0] != (epoch, number):
            size = batches_per_chunk * self.batch_size
            rows = self._get_order(epoch)[number * size : (number + 1) * size]
            self._chunk = (
                (epoch, number),
                self.gather_rows(rows[self.rank :: self.world_size], epoch),
            )
        chunk, size = self._chunk[1], self.batch_size // self.world_size
        start = position * size
        return {
            "inputs": {name: x.narrow(-1, start, size) for name, x in chunk["inputs"].items()},
            "targets": chunk["targets"].narrow(-1, start, size),
            "weights": chunk["weights"].narrow(-1, start, size),
            "outputs": self.outputs,
        }

    def _get_order(self, epoch: int) -> Tensor:
        if self._order is None or self._order[0] != epoch:
            random, count = np.random.default_rng([self.seed, epoch]), len(self) * self.batch_size
            passes = [random.permutation(self.row_count) for _ in range(0, count, self.row_count)]
            self._order = epoch, torch.from_numpy(np.concatenate(passes)[:count])
        return self._order[1]


@dataclass
class SinglePassDataset(Dataset[Batch]):
    """Every row of `cells` exactly once, in order, with the transforms of epoch 0."""

    cells: CellDataset

    def __len__(self) -> int:
        return -(-self.cells.row_count // CHUNK_ROWS)

    def __getitem__(self, index: int) -> Batch:
        start = range(0, self.cells.row_count, CHUNK_ROWS)[index]
        stop = min(start + CHUNK_ROWS, self.cells.row_count)
        return self.cells.gather_rows(torch.arange(start, stop))


def stack_snapshots(
    snapshots: Sequence[Table], split: Split, closures: Sequence[BaseClosure]
) -> Batch:
    """Return a batch of patches from results of `read_snapshot` on the grid of `split`.

    Each patch weighs the inverse of its mean target, so that hot and cold plasmas count alike.
    """
    axis = -1 - split.run.grid.ndim
    inputs: Batch = {name: torch.stack([x[name] for x in snapshots], axis) for name in snapshots[0]}
    targets, closure = inputs.pop("targets"), closures[0]
    sizes = targets.abs().mean(dim=(0, *range(axis + 1, 0)), keepdim=True)
    weights = (inputs["n"] > 0) / (sizes / closure.calibration.upstream.p).clamp_min(1e-3)
    inputs["conditions"] = torch.tensor([x.compute_conditions() for x in closures]).T
    inputs["spacing"] = tuple(closure.convert_spacing(split.run.spacing))
    inputs["periodic"] = split.run.periodic
    weights = weights.expand_as(targets)
    return {"inputs": inputs, "targets": targets, "weights": weights, "outputs": closure.outputs}


@dataclass
class ValidationDataset(Dataset[Batch]):
    """One batch for each validation snapshot: up to `max_points` random cells, or the whole grid.

    The cells do not depend on the training settings, so validation figures compare across fits.
    """

    snapshots: Sequence[tuple[Split, int, BaseClosure]]
    max_points: int
    _batches: dict[int, Batch] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.snapshots)

    def __getitem__(self, index: int) -> Batch:
        if index in self._batches:
            return self._batches[index]
        split, snapshot_index, closure = self.snapshots[index]
        snapshot, random = split.run[snapshot_index], np.random.default_rng(index)
        sampler = CellSampler("uniform", self.max_points)
        if closure.sample_type == "patches":
            return stack_snapshots(
                [sampler.read_snapshot(snapshot, closure, random)], split, [closure]
            )
        (rows,) = sampler.sample_snapshot(snapshot, closure, random)
        batch: Batch = {
            "targets": rows.pop("targets"),
            "weights": rows.pop("weights"),
            "inputs": rows,
        }
        batch["outputs"] = closure.outputs
        return self._batches.setdefault(index, batch)


class SnapshotInfo(NamedTuple):
    split: Split
    snapshot_index: int
    is_held_out: bool

    @property
    def time(self) -> float:
        return float(self.split.run.times[self.snapshot_index])


class SnapshotDataset(Dataset[Batch]):
    """Whole snapshots in the units of their runs, for testing and prediction.

    A batch has `inputs`, `targets` by name, and plain values: `grid`, `reference`, `time`,
    `is_held_out`, `is_probed`, `index` and `p0`.
    """

    def __init__(self, snapshots: Sequence[SnapshotInfo], closure: BaseClosure, p0: float) -> None:
        self.snapshots, self.p0 = snapshots, p0
        self.quantities = list_required_quantities(closure.inputs)
        self.targets = list(dict.fromkeys((*closure.target.pressures, *closure.outputs)))
        held_out = np.flatnonzero([info.is_held_out for info in snapshots])
        positions = np.linspace(0, len(held_out) - 1, _PROBED_SNAPSHOT_COUNT).round().astype(int)
        self.probed = set(held_out[positions].tolist())

    def __len__(self) -> int:
        return len(self.snapshots)

    def __getitem__(self, index: int) -> Batch:
        info = self.snapshots[index]
        snapshot = info.split.run[info.snapshot_index]
        targets = to_tensor(compute_targets(snapshot, self.targets))
        return {
            "inputs": {name: to_tensor(snapshot.get_finite(name)) for name in self.quantities},
            "targets": dict(zip(self.targets, targets, strict=True)),
            "grid": vars(snapshot.run.grid).copy(),
            "reference": asdict(info.split.reference),
            "time": info.time,
            "is_held_out": info.is_held_out,
            "is_probed": index in self.probed,
            "index": index,
            "p0": self.p0,
        }
