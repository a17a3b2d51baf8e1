"""`closures convert`: write a run as a store."""

import sys
from dataclasses import fields
from pathlib import Path

from omegaconf import DictConfig
from rich.filesize import decimal

from closures.cli.commands.inspect import InspectSettings
from closures.cli.settings import parse_settings
from closures.errors import ParameterError
from closures.io.convert import collect_series
from closures.io.operations.reduce import Reduction
from closures.io.options import Name
from closures.io.registry import deduplicate_warnings
from closures.io.store.writer import StoreCopy
from closures.runtime.files import refuse_overwrite
from closures.runtime.progress import show_progress
from closures.runtime.validation import validated_dataclass


@validated_dataclass
class ConvertSettings(InspectSettings, Reduction):
    """The keys of conf/convert.yaml."""

    out: Name | None = None
    overwrite: bool = False
    progress: bool = True
    quantities: list[Name] | None = None
    other_series: bool = True


def run(config: DictConfig) -> None:
    settings = parse_settings(ConvertSettings, config)
    if not settings.out:
        raise ParameterError("out", " is not set. Name the file to write, as in out=run.h5.")
    out = Path(settings.out).expanduser()
    reduction = Reduction(**{f.name: getattr(settings, f.name) for f in fields(Reduction)})
    with deduplicate_warnings():
        main = settings.open_run()
        refuse_overwrite(out, settings.overwrite, main.source_files)
        series = collect_series(main, reduction, settings.quantities, settings.other_series)
    copy = StoreCopy(series)
    with show_progress("Converting", settings.progress and sys.stderr.isatty()) as progress:
        copy.write(out, settings.overwrite, progress)

    print(f"Wrote {out} ({decimal(out.stat().st_size)})")
    for name, runs in series.items():
        cells = " x ".join(map(str, runs[0].grid.shape))
        species = ", ".join(run.species.name for run in runs if run.species and run.availability)
        parts = filter(None, [f"{len(runs[0])} snapshots of {cells}", species])
        print(f"  {f'series {name}: ' if name else ''}{'; '.join(parts)}")
