"""What a job reads: its config, the files of its runs, checkpoints and plugins."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from omegaconf import DictConfig

from closures.cli.config_files import flatten_config
from closures.cli.overrides import INCIDENTAL_KEYS
from closures.cli.plugins import find_target_sources, load_plugins
from closures.cli.settings import resolve_config
from closures.runtime.hashing import compute_digest, compute_file_signatures

if TYPE_CHECKING:
    from closures.io.run import Run


class Provenance:
    """The inputs of one job. Data files count by size and modification time, plugins by content."""

    def __init__(self, config: DictConfig) -> None:
        self._config = config
        settings = resolve_config(config)
        targets = re.findall(r'"_target_": "([\w.]+)"', json.dumps(settings, default=str))
        sources = load_plugins(settings.get("plugins") or []) + find_target_sources(targets)
        self._plugins = {str(file.resolve()): compute_digest(file.read_bytes()) for file in sources}
        self._runs: list[Run] = []
        self._data: dict[str, list[int]] = {}
        self._checkpoints: dict[str, list[int]] = {}
        self._training_groups: list[Any] = []

    @property
    def files(self) -> Iterator[Path]:
        return map(Path, (*self._data, *self._checkpoints, *self._plugins))

    def add_inputs(self, files: Iterable[Path], runs: Iterable[Run]) -> None:
        self._data |= compute_file_signatures(files)
        for run in runs:
            self._runs.append(run)
            self._data |= compute_file_signatures(run.source_files or [Path(run.source)])

    def add_checkpoint(self, file: Path, training_group: str) -> None:
        """`training_group` is the group of the job that wrote `file`, or "" if it is unknown."""
        signature = compute_file_signatures([file])
        self._checkpoints |= signature
        self._training_groups.append([training_group, file.name] if training_group else signature)

    def compute_digests(self, settings: dict[str, Any]) -> tuple[str, str]:
        """Return the job's identity, and the digest that it shares with its other seeds.

        `settings` is the resolved config, without any keys that the verb has removed.
        """
        unseeded = copy.deepcopy(self._config)
        if "seed" in unseeded:
            unseeded.seed = 0
        keys = settings.keys() - set(INCIDENTAL_KEYS)
        shared = {key: x for key, x in resolve_config(unseeded).items() if key in keys}
        if self._checkpoints:
            shared.pop("ckpt", None)
        # Without directories, so that a job outlasts a move of the project.
        inputs: list[Any] = [
            [Path(name).name, x] for name, x in (self._data | self._plugins).items()
        ]
        inputs.append([run.options.to_mapping() for run in self._runs])
        own = [{key: settings[key] for key in keys}, inputs, list(self._checkpoints.values())]
        return compute_digest(own), compute_digest([shared, inputs, self._training_groups])

    def describe(self, with_identities: bool = False) -> dict[str, Any]:
        """Return the content of provenance.json.

        A run's identity reads snapshots, so it must wait for the verb's own memory check.
        """
        return {
            "version": version("closures"),
            "runs": [
                {"source": run.source, "options": run.options.to_mapping()}
                | ({"identity": run.identity} if with_identities else {})
                for run in self._runs
            ],
            "plugins": self._plugins,
            "files": self._checkpoints | self._data,
        }

    def describe_changes(self, directory: Path, settings: dict[str, Any]) -> str:
        """Name the first key or file that differs from the job in `directory`, if that is known."""
        with suppress(OSError, ValueError, LookupError, AttributeError, yaml.YAMLError):
            saved = flatten_config(yaml.safe_load((directory / "config.yaml").read_bytes()))
            for key, value in flatten_config(settings).items():
                if key.partition(".")[0] not in INCIDENTAL_KEYS and saved.get(key, value) != value:
                    return f" ({key} was {saved[key]})"
            earlier, current = (
                json.loads((directory / "provenance.json").read_bytes()),
                self.describe(),
            )
            before, now = (entry["plugins"] | entry["files"] for entry in (earlier, current))
            for name in before | now:
                if before.get(name) != now.get(name):
                    return f" ({name} has changed)"
        return ""
