"""Validation of the top-level keys of a verb's config."""

import re
from dataclasses import field, fields
from typing import Any, Literal, Self, TypeVar

from omegaconf import DictConfig, OmegaConf

from closures.runtime.validation import validated_dataclass

Settings = TypeVar("Settings")


@validated_dataclass
class JobSettings:
    """The keys of conf/job.yaml, which every verb with an output directory has."""

    overwrite: bool = False
    progress: bool = True
    plugins: list[str] | str | None = field(default_factory=list)
    optimized_metric: str | None = None
    direction: Literal["minimize", "maximize"] = "minimize"

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Validate these keys of `config`, and replace their values by the converted ones."""
        settings = cls(**{f.name: config[f.name] for f in fields(cls) if f.name in config})
        config.update(
            {k: x for k, x in vars(settings).items() if k in (*config, "overwrite", "progress")}
        )
        return settings


def parse_settings(settings_class: type[Settings], config: DictConfig) -> Settings:
    """Build the validated dataclass `settings_class` from the top-level keys of `config`.

    Declare each config group as a field of type `dict[str, Any]`. The keys of `JobSettings` need
    no field. Any other key is refused, unless an interpolation refers to it.
    """
    declared = {entry.name for entry in fields(settings_class)}  # type: ignore[arg-type]
    exempt = {entry.name for entry in fields(JobSettings)} | find_interpolated_keys(config)
    values = resolve_config(config)
    return settings_class(**{k: x for k, x in values.items() if k in declared or k not in exempt})


def find_interpolated_keys(config: DictConfig) -> set[str]:
    """Return the top-level keys that some value of `config` refers to."""
    return set(re.findall(r"\$\{(?:oc\.select:)?\s*(\w+)", str(OmegaConf.to_container(config))))


def resolve_config(config: DictConfig) -> dict[str, Any]:
    """Return `config` as plain containers, with interpolations resolved."""
    resolved: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    return resolved
