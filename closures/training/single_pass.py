"""Regressions that are fitted in one pass over the data."""

from collections.abc import Hashable
from copy import copy
from typing import Any, Generic, TypeVar

import numpy as np
from jaxtyping import Float, Int
from torch import distributed

from closures.data.loaders import get_rank_and_world_size
from closures.sparse.factor import Folds
from closures.training.base_module import BaseModule

Key = TypeVar("Key", bound=Hashable)


class SinglePassModule(BaseModule):
    """A subclass defines `accumulate`, `solve`, `build_record` and `load_record`."""

    def __init__(self) -> None:
        super().__init__(is_single_pass=True)


class FoldAccumulator(Generic[Key]):
    """Reduces the rows of several regressions to `fold_count` triangular factors each."""

    def __init__(self, fold_count: int) -> None:
        self.fold_count = fold_count
        self._folds: dict[Key, Folds] = {}

    def add(
        self,
        name: Key,
        columns: Float[np.ndarray, "rows columns"],
        target: Float[np.ndarray, " rows"],
        sample: Int[np.ndarray, " rows"],
    ) -> None:
        """Add rows to the regression `name`. Rows with the same `sample` share a fold."""
        if name not in self._folds:
            self._folds[name] = Folds(columns.shape[1], self.fold_count)
        self._folds[name].add(columns, target, sample)

    def merge_ranks(self) -> dict[Key, Folds]:
        """Return the folds of all ranks together. Every rank must call this."""
        merged: dict[Key, Folds] = {}
        for part in gather_from_ranks(self._folds):
            for name, folds in part.items():
                if name in merged:
                    merged[name].merge(folds)
                else:
                    merged[name] = copy(folds)
        return merged


def gather_from_ranks(value: Any) -> list[Any]:
    """Return the `value` of every rank, in the order of the ranks."""
    values = [value] * get_rank_and_world_size()[1]
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return values
