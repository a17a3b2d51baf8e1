"""Training batches of whole snapshots or windows of them, for field-to-field closures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from closures.data.datasets import TrainingDataset, stack_snapshots
from closures.data.loaders import Batch
from closures.data.sampling import CellSampler, Table
from closures.data.splits import Split
from closures.models.base import BaseClosure

# A crop removes this many cells, so that it keeps the sizes that a network can take unresampled.
_CROPPED_CELLS = 8

SnapshotKey = tuple[int, int]
"""The index of a split, and of a snapshot in its run."""


@dataclass
class PatchDataset(TrainingDataset):
    """Each batch has random training snapshots of one grid, and a random window on them.

    Attributes:
        closures: the closure for the reference state of each of `splits`.
        patch_size: the maximum number of cells along an axis, or None for no limit.
        crop_fraction: the probability that a periodic axis is cut open, to train its edges.
        cache_bytes: the memory for snapshots. Those beyond it are read every time.
    """

    splits: Sequence[Split]
    closures: Sequence[BaseClosure]
    sampler: CellSampler
    patch_size: int | None
    crop_fraction: float
    cache_bytes: float
    _cache: dict[SnapshotKey, Table] = field(default_factory=dict, repr=False)

    @cached_property
    def groups(self) -> list[list[SnapshotKey]]:
        """The training snapshots, grouped by their grid in training units."""
        groups = defaultdict[tuple, list[SnapshotKey]](list)
        for number, (split, closure) in enumerate(zip(self.splits, self.closures, strict=True)):
            spacing = tuple(f"{size:.2g}" for size in closure.convert_spacing(split.run.spacing))
            grid = (split.run.grid.shape, spacing, split.run.periodic)
            groups[grid] += [(number, index) for index in split.training]
        return list(groups.values())

    def list_calibration_batches(self) -> Iterator[Batch]:
        return ({"inputs": self._read_snapshot(key)} for group in self.groups for key in group)

    def make_batch(self, epoch: int, index: int) -> Batch:
        random = np.random.default_rng([self.seed, epoch, index])
        sizes = np.array([len(group) for group in self.groups])
        group = self.groups[random.choice(len(sizes), p=sizes / sizes.sum())]
        chosen = random.choice(len(group), self.batch_size, replace=len(group) < self.batch_size)
        keys = [group[position] for position in chosen[self.rank :: self.world_size]]
        snapshots = [self._read_snapshot(key) for key in keys]
        closures = [self.closures[number] for number, _ in keys]
        batch = stack_snapshots(snapshots, self.splits[keys[0][0]], closures)
        self._cut_window(batch, random)
        if self.boost.copies or self.transforms:
            rows = torch.arange(index * self.batch_size, (index + 1) * self.batch_size)
            self._transform_patches(batch["inputs"], rows[self.rank :: self.world_size], epoch)
        return batch

    def _read_snapshot(self, key: SnapshotKey) -> Table:
        if key in self._cache:
            return self._cache[key]
        snapshot, random = self.splits[key[0]].run[key[1]], np.random.default_rng([self.seed, *key])
        fields = self.sampler.read_snapshot(snapshot, self.closures[key[0]], random)
        if (size := sum(values.nbytes for values in fields.values())) <= self.cache_bytes:
            self._cache[key], self.cache_bytes = fields, self.cache_bytes - size
        return fields

    def _cut_window(self, batch: Batch, random: np.random.Generator) -> None:
        """Shift each periodic axis at random, and cut the axes that are limited or cropped."""
        inputs, periodic = batch["inputs"], list(batch["inputs"]["periodic"])
        names = self._list_fields(inputs)
        for axis in range(-len(periodic), 0):
            count = inputs["n"].shape[axis]
            is_cropped = random.random() < self.crop_fraction and count > 2 * _CROPPED_CELLS
            size = min(count - _CROPPED_CELLS * is_cropped, self.patch_size or count)
            start = int(random.integers(count if periodic[axis] else count - size + 1))
            periodic[axis] &= size == count
            for table, key in [
                *((inputs, x) for x in names),
                (batch, "targets"),
                (batch, "weights"),
            ]:
                table[key] = table[key].roll(-start, axis).narrow(axis, 0, size)
        inputs["periodic"] = tuple(periodic)

    def _transform_patches(self, inputs: Batch, rows: Tensor, epoch: int) -> None:
        """Transforms take the rows, here the patches, along the last axis."""
        axis = -1 - len(inputs["periodic"])
        table = {name: inputs[name].movedim(axis, -1) for name in self._list_fields(inputs)}
        if self.boost.copies:
            size = self.boost.get_size(self.outputs[0], self.calibration.upstream)
            table["boost_size"] = size * (rows % (1 + self.boost.copies) > 0)
        transformed = self.apply_transforms(table, rows, epoch)
        inputs.update({name: values.movedim(-1, axis) for name, values in transformed.items()})

    @staticmethod
    def _list_fields(inputs: Batch) -> list[str]:
        return [name for name in inputs if name not in ("spacing", "periodic", "conditions")]
