"""DataLoaders for Datasets whose items are whole batches."""

from collections.abc import Iterator
from typing import Any

from torch import distributed
from torch.utils.data import DataLoader, Dataset, DistributedSampler

Batch = dict[str, Any]


def get_rank_and_world_size() -> tuple[int, int]:
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def shard_batches(dataset: Dataset[Batch]) -> DataLoader[Batch]:
    """Distribute the batches over the ranks, each batch exactly once.

    A rank with fewer batches gets an empty one at the end. A repeated batch would change the
    result, and a missing one would block the other ranks.
    """
    rank, world_size = get_rank_and_world_size()
    padded = _PaddedDataset(dataset, world_size)
    return _make_loader(padded, DistributedSampler(padded, world_size, rank, shuffle=False))


def replicate_batches(dataset: Dataset[Batch]) -> DataLoader[Batch]:
    """Give every rank every batch. The keys of `dataset` are (epoch, batch index)."""
    return _make_loader(dataset, _EpochSampler(dataset, 1, 0, shuffle=False))


class _EpochSampler(DistributedSampler):
    """A DistributedSampler, so that Lightning calls `set_epoch` and does not replace it."""

    def __iter__(self) -> Iterator[tuple[int, int]]:
        # A resumed Trainer creates the iterator before it sets the epoch, so read that late.
        for index in range(len(self)):
            yield self.epoch, index


class _PaddedDataset(Dataset[Batch]):
    def __init__(self, dataset: Any, multiple: int) -> None:
        self.dataset, self.multiple = dataset, multiple

    def __len__(self) -> int:
        return len(self.dataset) + -len(self.dataset) % self.multiple

    def __getitem__(self, index: int) -> Batch:
        return self.dataset[index] if index < len(self.dataset) else {}


def _make_loader(dataset: Dataset[Batch], sampler: DistributedSampler) -> DataLoader[Batch]:
    return DataLoader(dataset, batch_size=None, sampler=sampler, collate_fn=_keep_batch)


def _keep_batch(batch: Any) -> Any:
    return batch
