"""What the LightningModules of all experiments share."""

from typing import Any

import torch
from lightning import LightningModule
from torch import nn

from closures.data.loaders import Batch
from closures.training.checkpoint import add_record, verify_and_migrate


class BaseModule(LightningModule):
    """Adds a versioned record of tensors and plain values to each checkpoint.

    With `is_single_pass`, the fit is one epoch of `accumulate` followed by `solve`. That counts
    as one step, and the fit ends there whatever the Trainer's limits are.
    """

    def __init__(self, is_single_pass: bool) -> None:
        super().__init__()
        self.is_single_pass, self.is_finished = is_single_pass, False
        if is_single_pass:
            self.automatic_optimization = False
            # DistributedDataParallel refuses a module with nothing to train.
            self.placeholder = nn.Parameter(torch.zeros(()))

    def build_record(self) -> dict[str, Any]:
        """Return what was fitted. Its `kind` says how to read the rest."""
        raise NotImplementedError

    def load_record(self, record: dict[str, Any]) -> None:
        """Restore the results that `build_record` holds."""

    def accumulate(self, batch: Batch) -> None:
        """Add one batch of this rank to a single-pass fit."""

    def solve(self) -> None:
        """Merge the ranks and finish a single-pass fit."""

    def configure_optimizers(self) -> Any:
        # Lightning counts optimiser steps, and ModelCheckpoint saves nothing before the first.
        return torch.optim.SGD([self.placeholder], lr=0.0)

    def on_train_start(self) -> None:
        self.is_finished = False

    def training_step(self, batch: Batch, batch_idx: int) -> Any:
        if batch:
            self.accumulate(batch)
        if self.trainer.is_last_batch:
            self.optimizers().step()  # type: ignore[union-attr]

    def on_train_epoch_end(self) -> None:
        if self.is_single_pass:
            self.solve()
            self.trainer.should_stop = True

    def on_train_end(self) -> None:
        self.is_finished = True

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        trainer = self.trainer
        is_last_epoch = self.current_epoch + 1 == trainer.max_epochs and trainer.is_last_batch
        is_last_step = 0 <= trainer.max_steps <= self.global_step
        is_finished = self.is_finished or trainer.should_stop or is_last_epoch or is_last_step
        add_record(checkpoint, self.build_record(), bool(is_finished))

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        record = verify_and_migrate(checkpoint, "The checkpoint")
        self.is_finished = record["finished"]
        self.load_record(record)
