"""Pressure closures and fluid equations from plasma simulations."""

from importlib import import_module
from typing import Any

# Names resolve on first use, so that `closures --help` and the readers never wait for torch.
_LAZY_IMPORTS = {
    "ClosureDataModule": "closures.data.closure_datamodule",
    "ClosureModule": "closures.training.closure_module",
    "InputError": "closures.errors",
    "JobResult": "closures.report.jobs",
    "RegressionModule": "closures.training.regression_module",
    "RolloutConfig": "closures.rollout.config",
    "Run": "closures.io.run",
    "STLSModule": "closures.training.stls_module",
    "TwoFluidDataModule": "closures.discovery.two_fluid.datamodule",
    "TwoFluidModule": "closures.discovery.two_fluid.module",
    "WSINDyDataModule": "closures.discovery.weak_form.datamodule",
    "WSINDyModule": "closures.discovery.weak_form.module",
    "command": "closures.cli.hydra_app",
    "export_closure": "closures.export.writer",
    "load_closure": "closures.training.loading",
    "open_run": "closures.io.registry",
    "run_rollouts": "closures.rollout.runner",
    "write_store": "closures.io.store.writer",
    "wsindy": "closures.sparse.discovery",
}
__all__ = list(_LAZY_IMPORTS)


def __getattr__(name: str) -> Any:
    if name not in _LAZY_IMPORTS:
        raise AttributeError(f"module 'closures' has no attribute {name!r}")
    return getattr(import_module(_LAZY_IMPORTS[name]), name)


def __dir__() -> list[str]:
    return __all__
