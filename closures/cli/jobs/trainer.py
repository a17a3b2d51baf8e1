"""Build the Trainer of a job from the `trainer` and `callbacks` config groups."""

import inspect
import logging
import sys
import warnings
from dataclasses import fields
from io import BytesIO
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from hydra.utils import instantiate
from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from pydantic import Field

from closures.cli.jobs.cluster import choose_environment
from closures.cli.jobs.output_directory import Job
from closures.cli.jobs.signal_callback import KeepSigtermHandler
from closures.errors import InputError, ParameterError, prefix_keys
from closures.runtime.files import replace_atomically
from closures.runtime.validation import Count, NonNegative, validated_dataclass
from closures.training.checkpoint import RECORD_KEY, read_checkpoint

_EXPECTED_WARNINGS = (
    r".*LeafSpec",
    r".*treespec",
    r"GPU available but not used",
    r"Found \d+ module\(s\) in eval mode",
    r"Checkpoint directory .* exists and is not empty",
    # A fit without validation data has no validation loader and no best checkpoint.
    r"Total length of `list` across ranks is zero",
    r"`ModelCheckpoint\(monitor='val/loss'\)` could not find the monitored key",
)
# The job supplies these.
_RESERVED_ARGUMENTS = ("callbacks", "default_root_dir", "enable_progress_bar", "logger", "plugins")


@validated_dataclass
class TrainerSettings:
    """The arguments of `lightning.Trainer` whose values Lightning checks late or not at all."""

    accelerator: Literal["cpu", "cuda", "gpu", "auto"] = "cpu"
    devices: Annotated[Count, Field(le=256)] | Literal[-1, "auto"] | list[int] = 1
    num_nodes: Annotated[Count, Field(le=4096)] = 1
    max_epochs: Annotated[Count, Field(le=10**6)] | None = None
    max_steps: Annotated[Count, Field(le=10**9)] | Literal[-1] = -1
    gradient_clip_val: NonNegative | None = None
    accumulate_grad_batches: Annotated[Count, Field(le=10**6)] = 1

    def __post_init__(self) -> None:
        if self.accelerator in ("gpu", "cuda") and not torch.cuda.is_available():
            reason = "torch finds no CUDA device. Use trainer=cpu."
            raise ParameterError.from_value("accelerator", self.accelerator, reason)
        if self.max_epochs is None and self.max_steps == -1:
            raise ParameterError("max_epochs", " and max_steps are both unset. Set one of them.")


def make_trainer(job: Job) -> Trainer:
    """Return the Trainer without its logger. `attach_checkpoint_directory` completes it."""
    _silence_lightning()
    arguments = _instantiate_group(job, "trainer")
    callbacks = [x for x in _instantiate_group(job, "callbacks").values() if x is not None]
    if not all(isinstance(callback, Callback) for callback in callbacks):
        raise ParameterError("callbacks", " has an entry that is no Callback. Give it a _target_.")
    has_bar = job.config["progress"] and sys.stdout.isatty()
    callbacks = [x for x in callbacks if has_bar or not isinstance(x, ProgressBar)]
    with prefix_keys("trainer"):
        known = inspect.signature(Trainer).parameters.keys() - set(_RESERVED_ARGUMENTS)
        for key in arguments.keys() - known:
            raise ParameterError(key, " is not a known key. Use an argument of lightning.Trainer.")
        names = arguments.keys() & {entry.name for entry in fields(TrainerSettings)}
        settings = TrainerSettings(**{name: arguments[name] for name in names})
        is_distributed = settings.devices != 1 or settings.num_nodes > 1
        environment = choose_environment(is_distributed, settings.num_nodes)
    try:
        trainer = Trainer(
            **arguments | vars(settings),
            default_root_dir=job.output_directory,
            logger=False,
            callbacks=[KeepSigtermHandler(), *callbacks],
            plugins=[_AtomicCheckpointIO(), environment],
            enable_checkpointing=any(isinstance(x, ModelCheckpoint) for x in callbacks),
            enable_progress_bar=any(isinstance(x, ProgressBar) for x in callbacks),
        )
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise ParameterError("trainer", f" is not valid: {' '.join(str(error).split())}") from error
    # At import, Lightning takes this from SLURM_PROCID even in a task farm.
    rank_zero_only.rank = trainer.global_rank  # type: ignore[attr-defined]
    if job.sweep and trainer.world_size > 1:
        raise InputError(
            "A sweep cannot use several devices per job. Set trainer.devices=1, and run jobs in "
            "parallel with hydra/launcher=joblib."
        )
    return trainer


def attach_checkpoint_directory(trainer: Trainer, job: Job) -> None:
    """Direct the checkpoint callbacks to the work directory, which `job` must have acquired."""
    for callback in trainer.checkpoint_callbacks:
        if isinstance(callback, ModelCheckpoint) and callback.dirpath is None:
            callback.dirpath = str(job.checkpoint.parent.resolve())


def mark_checkpoints_finished(trainer: Trainer, job: Job) -> None:
    """Record in last.ckpt the final state, and in earlier checkpoints that the fit has ended."""
    trainer.save_checkpoint(job.checkpoint, weights_only=False)
    for file in job.checkpoint.parent.glob("[!.]*.ckpt") if trainer.is_global_zero else ():
        checkpoint = read_checkpoint(file)
        if not checkpoint[RECORD_KEY]["finished"]:
            checkpoint[RECORD_KEY]["finished"] = True
            trainer.strategy.checkpoint_io.save_checkpoint(checkpoint, file)


def _instantiate_group(job: Job, name: str) -> dict[str, Any]:
    # Below its name, so that Hydra's errors give the full key.
    return instantiate({name: job.config.get(name) or {}}, _convert_="all")[name]


def _silence_lightning() -> None:
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    for message in _EXPECTED_WARNINGS:
        warnings.filterwarnings("ignore", message)


class _AtomicCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        # torch's own writer would turn a full disk into an obscure RuntimeError.
        contents = BytesIO()
        torch.save(checkpoint, contents)
        try:
            with replace_atomically(Path(path)) as temporary:
                temporary.write_bytes(contents.getbuffer())
        except OSError as error:
            raise InputError(
                f"Cannot write checkpoint {path}: {error.strerror}. Free disk space or set "
                "hydra.run.dir."
            ) from error
