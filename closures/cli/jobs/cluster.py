"""Decide which processes form one fit, and which of them owns the output directory."""

import os
import signal

from lightning import Trainer
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from closures.cli.jobs.output_directory import Job
from closures.errors import InputError, ParameterError
from closures.io.run import Run
from closures.runtime.processes import exit_with_parent


class _SrunEnvironment(SLURMEnvironment):
    """Accepts `srun --ntasks`, which Lightning refuses without `--ntasks-per-node`."""

    def __init__(self) -> None:
        # A requeued job resumes from last.ckpt, so Lightning's own requeueing is not needed.
        self.auto_requeue, self.requeue_signal = False, signal.SIGUSR1

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        if num_devices * num_nodes != self.world_size():
            raise InputError(
                f"trainer.devices={num_devices} on {num_nodes} nodes does not match the "
                f"{self.world_size()} tasks of srun. Start one task per device."
            )


def choose_environment(is_distributed: bool, node_count: int) -> ClusterEnvironment:
    """Return the launcher's environment if one started the ranks of a distributed fit.

    Lightning alone would take every task of a Slurm task farm for a rank, and would wait in a
    batch script for ranks that nothing starts.
    """
    if is_distributed and TorchElasticEnvironment.detect():
        return TorchElasticEnvironment()
    is_srun = "SLURM_STEP_ID" in os.environ and int(os.environ.get("SLURM_NTASKS", 1)) > 1
    if is_distributed and is_srun:
        return _SrunEnvironment()
    if node_count > 1 and "NODE_RANK" not in os.environ:
        reason = "Start the processes with srun or torchrun, or set NODE_RANK on each node."
        raise ParameterError.from_value("num_nodes", node_count, reason)
    return LightningEnvironment()


def acquire_on_all_ranks(job: Job, trainer: Trainer, runs: list[Run]) -> bool:
    """Call `Job.acquire_output_directory` on rank 0, and give every rank its outcome."""
    environment = getattr(trainer.strategy, "cluster_environment", None)
    if not isinstance(environment, SLURMEnvironment | TorchElasticEnvironment):
        # Lightning starts the other ranks only after rank 0 has acquired the directory.
        if trainer.is_global_zero:
            return job.acquire_output_directory(runs=runs)
        exit_with_parent(os.getppid())
        job.join_output_directory()
        return True
    trainer.strategy.setup_environment()
    outcome: bool | InputError = InputError("Rank 0 could not acquire the output directory.")
    try:
        if trainer.is_global_zero:
            outcome = job.acquire_output_directory(runs=runs)
    finally:
        outcome = trainer.strategy.broadcast(outcome)
    if isinstance(outcome, InputError):
        raise outcome
    if not trainer.is_global_zero:
        job.join_output_directory()
    return outcome
