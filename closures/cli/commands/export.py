"""`closures export`: write a closure in a form that other codes can use."""

from typing import Any

from omegaconf import DictConfig

from closures.cli.plugins import load_plugins
from closures.cli.settings import parse_settings
from closures.data.reference import ReferenceOverrides
from closures.errors import prefix_keys
from closures.export.writer import export_closure
from closures.io.options import ReadOptions
from closures.runtime.validation import validated_dataclass


@validated_dataclass
class ExportSettings:
    """The keys of conf/export.yaml. `export_closure` validates those that are `Any` here."""

    data: dict[str, Any]
    plugins: list[str] | str
    ckpt: Any
    out: Any
    format: Any
    name: Any
    units: Any
    axes: Any
    n0: Any
    grid: Any
    overwrite: Any


@validated_dataclass
class _RunSettings:
    path: str | None
    reference: ReferenceOverrides | None


def run(config: DictConfig) -> None:
    arguments = dict(vars(parse_settings(ExportSettings, config)))
    options, plugins = arguments.pop("data"), load_plugins(arguments.pop("plugins"))
    with prefix_keys("data"):
        source = _RunSettings(options.pop("path"), options.pop("reference"))
        read_options = ReadOptions.from_mapping(options).to_mapping()
    arguments |= {"run": source.path, "reference": source.reference, "protected_files": plugins}
    print(export_closure(**arguments, read_options=read_options))
