"""`closures simulate`: run a built-in problem and write its store."""

from pathlib import Path
from typing import Any, Literal

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from hydra.utils import instantiate
from omegaconf import DictConfig

from closures.cli.settings import parse_settings
from closures.errors import InputError
from closures.runtime.validation import validated_dataclass
from closures.simulate.runner import is_simulated, run_simulation


@validated_dataclass
class SimulateSettings:
    problem: dict[str, Any]
    out: str | int
    overwrite: bool
    progress: bool
    device: Literal["cpu", "cuda"]


def run(config: DictConfig) -> None:
    settings, hydra = parse_settings(SimulateSettings, config), HydraConfig.get()
    choices = hydra.runtime.choices
    if choices["preset"] is not None and choices["problem"] != "reconnection":
        raise InputError(f"preset is for problem=reconnection, not {choices['problem']}. Omit it.")
    problem = instantiate(config.problem, _convert_="all")
    out = Path(str(settings.out)).expanduser()
    if hydra.mode == RunMode.MULTIRUN and not settings.overwrite and is_simulated(problem, out):
        print(f"{out} is already finished")
        return
    run_simulation(
        problem,
        out,
        overwrite=settings.overwrite,
        progress=settings.progress,
        device=settings.device,
    )
    print(f"Wrote {out}")
