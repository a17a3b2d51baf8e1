"""Find and compose the YAML files of a command."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from omegaconf import DictConfig

from closures.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel holds conf/ inside the package, a checkout beside it.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
# The files of these groups set top-level keys.
GLOBAL_GROUPS = ("experiment", "sweep", "recipe")
SCHEME = "closures"


def split_config_directory(arguments: Sequence[str]) -> tuple[list[Path], list[str]]:
    """Return the directory of `--config-dir`, if any, and the arguments that are overrides."""
    directories, overrides = [], []
    for option, argument in zip(["", *arguments], arguments, strict=False):
        if option in ("--config-dir", "-cd"):
            directories.append(Path(argument).absolute())
        elif re.match(r"~|[^-].*=", argument):
            overrides.append(argument)
    return directories, overrides


def list_choices(group: str, directories: Sequence[Path] = ()) -> list[str]:
    """Return the names of the YAML files of `group`, in conf/ and in `directories`."""
    return sorted(
        {path.stem for root in (CONF, *directories) for path in root.glob(f"{group}/*.yaml")}
    )


def check_config_files(arguments: Sequence[str]) -> None:
    """Raise `InputError` if `arguments` name a directory or a file that Hydra would not find."""
    directories, overrides = split_config_directory(arguments)
    for directory in directories:
        if not directory.is_dir():
            raise InputError(f"--config-dir {directory} is not a directory.")
    for group, _, choices in (override.lstrip("+").partition("=") for override in overrides):
        for file in (x for root in (CONF, *directories) for x in root.glob("*/*.yml")):
            is_chosen = file.parent.name == group and file.stem in choices.split(",")
            if is_chosen and file.stem not in list_choices(group, directories):
                raise InputError(f"{file}: Hydra reads only files that end in .yaml. Rename it.")


def check_packages(config: DictConfig) -> None:
    """Raise `InputError` if settings have ended up below the name of one of `GLOBAL_GROUPS`."""
    for group in GLOBAL_GROUPS:
        if group in config:
            raise InputError(
                f"{group} is a config group, not a key. Every {group} file must start with "
                f"'# @package _global_'; choose one with {group}=NAME or in a defaults list."
            )


def compose_config(verb: str, arguments: Sequence[str]) -> DictConfig:
    """Compose the config of `verb`, with its `hydra` node, outside `hydra.main`."""
    directories, overrides = split_config_directory(arguments)
    if directories:
        overrides.append(f"hydra.searchpath=['{SCHEME}://{directories[0]}']")
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return compose(verb, overrides, return_hydra_config=True)


def compose_defaults(verb: str, arguments: Sequence[str]) -> DictConfig | None:
    """Compose only the config groups that `arguments` choose, or return None if that fails."""
    directories, overrides = split_config_directory(arguments)
    choices = [
        override.partition(",")[0]
        for override in overrides
        if (match := re.fullmatch(r"\+?(\w+)=([\w.-]+).*", override))
        and match[2] in list_choices(match[1], directories)
    ]
    with suppress(Exception):
        return compose_config(verb, [*(x for d in directories for x in ("-cd", str(d))), *choices])
    return None


def flatten_config(config: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Map the dotted key of each leaf of `config` to its value."""
    leaves: dict[str, Any] = {}
    for key, value in config.items():
        is_branch = isinstance(value, Mapping) and value
        name = f"{prefix}{key}"
        leaves |= flatten_config(value, f"{name}.") if is_branch else {name: value}
    return leaves
