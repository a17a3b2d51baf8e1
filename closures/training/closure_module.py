"""The LightningModule that fits, validates, tests and applies a closure."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict
from functools import lru_cache
from io import BytesIO
from math import cos, inf, pi
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import torch
from lightning import Callback
from pydantic import Field
from torch import Tensor
from torchmetrics import MeanMetric

from closures.data.closure_datamodule import ClosureDataModule
from closures.data.loaders import Batch
from closures.data.normalization import calibrate_from_loader
from closures.errors import InputError, ParameterError
from closures.models.base import BaseClosure
from closures.models.calibration import Calibration
from closures.models.registry import build_closure
from closures.runtime.validation import Count, NonNegative, Positive, validate_arguments
from closures.training.base_module import BaseModule
from closures.training.checkpoint import read_checkpoint
from closures.training.loading import LoadedCheckpoint
from closures.training.metrics import ClosureMetrics, Scores, get_geometry, get_reference

LOSSES = {"squared": torch.square, "absolute": torch.abs}
_MODULE_NAMES = {"regression": "RegressionModule", "stls": "STLSModule"}
_WARMUP_FRACTION = 0.15


class ClosureModule(BaseModule):
    """Fits a closure with AdamW, one update per batch. An analytic closure is only calibrated.

    The loss is the error in units of each target's standard deviation, and the members of an
    ensemble train independently. It logs `train/loss`, `train/lr`, `val/loss` and
    `val/relative_error` in every epoch, and `heldout/*` and `baseline/*` in a test.

    Args:
        closure: a closure, or its registered `name` and `settings`.
        learning_rate: the peak of the `one_cycle` schedule, which rises linearly and then falls
            to zero along a cosine; or the `constant` rate.
        threads: the number of CPU threads during the fit, or None to leave it unchanged.
            Networks of the built-in sizes are fastest on one.
        init_from: a checkpoint whose closure, with its own settings, replaces `closure`. It is
            then fitted with `fine_tuning_rate` in place of `learning_rate`.

    Attributes:
        details: plain values that the fit leaves for the report, by output.
        validation_metrics: the results of the latest validation during the fit.
        scores: the results of the latest test.
    """

    fit_methods: ClassVar[tuple[str, ...]] = ("gradient", "none")
    scores: Scores

    @validate_arguments
    def __init__(
        self,
        closure: Any,
        learning_rate: Positive = 1e-2,
        weight_decay: NonNegative = 1e-2,
        schedule: Literal["one_cycle", "constant"] = "one_cycle",
        loss: Literal["squared", "absolute"] = "squared",
        threads: Annotated[Count, Field(le=1024)] | None = 1,
        init_from: str | Path | None = None,
        fine_tuning_rate: Positive = 5e-4,
    ) -> None:
        if init_from is not None:
            initial = LoadedCheckpoint.from_file(init_from).closure
            if isinstance(closure, BaseClosure) and type(closure) is not type(initial):
                reason = f"It holds the closure {initial.name}. Use that closure's experiment."
                raise ParameterError.from_value("init_from", init_from, reason)
            closure, learning_rate = initial.train(), fine_tuning_rate
        if isinstance(closure, Mapping) and "name" in closure:
            closure = build_closure(closure)  # type: ignore[arg-type]
        if not isinstance(closure, BaseClosure):
            raise ParameterError.from_value("closure", closure, "It must be a BaseClosure.")
        has_parameters = any(parameter.requires_grad for parameter in closure.parameters())
        super().__init__(closure.fit_method in ("regression", "none") or not has_parameters)
        self.closure, self.threads = closure, threads
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.schedule, self.loss = schedule, loss
        names = () if self.is_single_pass else ("learning_rate", "weight_decay", "schedule", "loss")
        settings = {name: getattr(self, name) for name in names}
        self.save_hyperparameters({"closure": closure.get_spec(), **settings})
        self.details: dict[str, Any] = {}
        self.validation_metrics: dict[str, float] = {}
        self.validation_loss, self.validation_error = (MeanMetric("disable") for _ in range(2))
        self.test_metrics = ClosureMetrics(closure)
        self._losses: list[Tensor] = []

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | PathLike[str], map_location: Any = None, **kwargs: Any
    ) -> Self:
        """Lightning's method, on a checkpoint that has been verified and migrated."""
        checkpoint, buffer = read_checkpoint(checkpoint_path), BytesIO()
        # Lightning would import the function that this entry names.
        checkpoint.get("hyper_parameters", {}).pop("_instantiator", None)
        torch.save(checkpoint, buffer)
        buffer.seek(0)
        return super().load_from_checkpoint(buffer, map_location, **kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        return self.closure(*args, **kwargs)

    def setup(self, stage: str) -> None:
        if stage == "fit" and self.closure.fit_method not in self.fit_methods:
            module = _MODULE_NAMES.get(self.closure.fit_method, "ClosureModule")
            raise InputError(
                f"{type(self).__name__} cannot fit {type(self.closure).__name__}. Use "
                f"closures.{module}."
            )
        datamodule = self.trainer.datamodule  # type: ignore[attr-defined]
        if isinstance(datamodule, ClosureDataModule):
            datamodule.configure(self.closure, is_fit=stage == "fit")

    def build_record(self) -> dict[str, Any]:
        return {
            "kind": "closure",
            **self.closure.get_spec(),
            "calibration": asdict(self.closure.calibration),
            "details": self.details,
            "validation": self.validation_metrics,
        }

    def load_record(self, record: dict[str, Any]) -> None:
        self.closure.calibration = Calibration.from_record(deepcopy(record["calibration"]))
        self.details, self.validation_metrics = record["details"], record.get("validation", {})
        # A Trainer restores a checkpoint after it has called `setup`.
        if self._trainer is not None and self.trainer.state.fn is not None:
            self.setup(self.trainer.state.fn)

    def configure_callbacks(self) -> list[Callback]:
        return [_ThreadLimit(self.threads)] if self.threads and not self.is_single_pass else []

    def configure_optimizers(self) -> Any:
        if self.is_single_pass:
            return super().configure_optimizers()
        parameters = self.closure.parameters()
        optimizer = torch.optim.AdamW(
            parameters, self.learning_rate, weight_decay=self.weight_decay, fused=True
        )
        step_count = self.trainer.estimated_stepping_batches
        if self.schedule == "constant" or not 0 < step_count < inf:
            return optimizer
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: compute_one_cycle_factor((step + 0.5) / step_count)
        )
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }

    def on_train_start(self) -> None:
        super().on_train_start()
        self.closure.train()
        self._losses.clear()
        if not self.closure.calibration.is_set:
            self._calibrate_without_datamodule(self.trainer.train_dataloader)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor | None:
        if self.is_single_pass:
            return super().training_step(batch, batch_idx)
        batch = self.select_outputs(batch)
        outputs = self.compute_training_outputs(batch)
        loss = self.compute_loss(outputs, batch)
        # `self.log` on every step would cost a quarter of a small network's update.
        self._losses.append(loss.detach())
        if self.closure.extra_outputs:
            return loss + self.closure.compute_extra_loss(
                outputs, batch["inputs"], batch["targets"]
            )
        return loss

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        # Lightning then validates the final weights, even in the middle of an epoch.
        if self.global_step == self.trainer.max_steps:
            self.trainer.should_stop = True

    def on_train_epoch_end(self) -> None:
        super().on_train_epoch_end()
        if not self._losses:
            return
        loss, self._losses = torch.stack(self._losses).mean() / self.closure.members, []
        loss = self.trainer.strategy.reduce(loss)
        if not loss.isfinite():
            problem = f" made the fit diverge in epoch {self.current_epoch}. Lower it."
            raise ParameterError("learning_rate", f"={self.learning_rate:g}{problem}")
        rate = self.trainer.optimizers[0].param_groups[0]["lr"]
        self.log_dict({"train/loss": loss, "train/lr": rate}, sync_dist=True)

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        is_ready = self.closure.calibration.is_set or not self.trainer.sanity_checking
        if not (is_ready and batch and batch["weights"].any()):
            self.validation_loss.update(torch.zeros(0, device=self.device))
            self.validation_error.update(torch.zeros(0, device=self.device))
            return
        batch = self.select_outputs(batch)
        predicted = self.get_validated_closure().compute_outputs(batch["inputs"]).mean(dim=0)
        predicted = predicted[: len(batch["targets"])]
        self.validation_loss.update(self.compute_loss(predicted[None], batch))
        error, size = (
            (x * batch["weights"]).abs().sum()
            for x in (predicted - batch["targets"], batch["targets"])
        )
        self.validation_error.update(error / size)

    def on_validation_epoch_end(self) -> None:
        metrics = {"val/loss": self.validation_loss, "val/relative_error": self.validation_error}
        values = {name: float(metric.compute()) for name, metric in metrics.items()}
        for metric in metrics.values():
            metric.reset()
        self.log_dict(values, sync_dist=True)
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            self.validation_metrics = values

    def on_test_start(self) -> None:
        self.test_metrics.reset()

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.test_metrics.update(self.closure, batch)

    def on_test_epoch_end(self) -> None:
        self.scores = self.test_metrics.compute_scores()
        self.log_dict(self.scores.metrics, sync_dist=True)

    def predict_step(self, batch: Batch, batch_idx: int = 0) -> dict[str, Tensor]:
        """Return the pressures for a batch of `SnapshotDataset`, in the units of its run."""
        closure = self.closure.with_reference(get_reference(batch))
        return closure(batch["inputs"], *get_geometry(batch))

    def compute_training_outputs(self, batch: Batch) -> Tensor:
        return self.closure.compute_outputs(batch["inputs"])

    def get_validated_closure(self) -> BaseClosure:
        """Return the closure that has not been fitted to the validation data."""
        return self.closure

    def compute_loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        """Return the weighted loss, averaged over points and summed over outputs and members."""
        targets, calibration = batch["targets"], self.closure.calibration
        scale = _make_constant(
            tuple(calibration.target_scale or [calibration.upstream.p]), targets.device
        )
        error = (outputs[:, : len(targets)] - targets) / scale.view(-1, *[1] * (targets.ndim - 1))
        return (LOSSES[self.loss](error) * batch["weights"]).sum() / targets[0].numel()

    def select_outputs(self, batch: Batch) -> Batch:
        """Return `batch` with the closure's targets, so that none is matched by broadcasting."""
        own = self.closure.outputs
        names = tuple(batch.get("outputs", own))
        if names == own and len(batch["targets"]) == len(own):
            return batch
        if len(batch["targets"]) != len(names) or not set(own) <= set(names):
            raise InputError(
                f"The closure predicts {', '.join(own)}, which are not the batch's "
                f"{len(batch['targets'])} targets. Call datamodule.configure(closure) first."
            )
        rows = [names.index(name) for name in own]
        return batch | {"outputs": own, **{key: batch[key][rows] for key in ("targets", "weights")}}

    def _calibrate_without_datamodule(self, loader: Any) -> None:
        batches = map(self.select_outputs, filter(None, loader))
        moved = (self.transfer_batch_to_device(batch, self.device, 0) for batch in batches)
        calibration = getattr(getattr(loader, "dataset", None), "calibration", None)
        calibrate_from_loader(self.closure, moved, calibration)


@lru_cache(maxsize=8)
def _make_constant(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Cached, because a copy to a GPU would wait for the preceding kernels in every step."""
    with torch.inference_mode(False):
        return torch.tensor(values, device=device)


def compute_one_cycle_factor(progress: float) -> float:
    """Return the fraction of the peak learning rate at `progress`, from 0 to 1, through a fit."""
    if progress < _WARMUP_FRACTION:
        return progress / _WARMUP_FRACTION
    return (1 + cos(pi * (min(progress, 1) - _WARMUP_FRACTION) / (1 - _WARMUP_FRACTION))) / 2


class _ThreadLimit(Callback):
    """A callback, because a module is not notified when its fit fails or is interrupted."""

    def __init__(self, thread_count: int) -> None:
        self._thread_count, self._original_count = thread_count, torch.get_num_threads()

    def on_train_start(self, *_: Any, **__: Any) -> None:
        torch.set_num_threads(self._thread_count)

    def _restore(self, *_: Any, **__: Any) -> None:
        torch.set_num_threads(self._original_count)

    on_train_end = on_exception = _restore
