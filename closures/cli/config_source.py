"""Hydra plugins that read config files as people save them.

Hydra honours `# @package` only on a file's first line. After a BOM, a comment or `---`, or without
that line, it would put an experiment's settings below the unused key `experiment`.
"""

import re
import sys
from functools import lru_cache
from io import StringIO
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigLoadError, ConfigResult
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, OmegaConf

from closures.cli.config_files import (
    CONF,
    GLOBAL_GROUPS,
    SCHEME,
    list_choices,
    split_config_directory,
)
from closures.errors import InputError


def register_config_source() -> None:
    for plugin in (CheckedFileSource, CheckedSearchPath):
        Plugins.instance().register(plugin)


class CheckedSearchPath(SearchPathPlugin):
    """Reads conf/ and `--config-dir` through `CheckedFileSource`, in this application only."""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if any(entry.path.removeprefix("file://") == str(CONF) for entry in search_path.get_path()):
            search_path.prepend("closures", f"{SCHEME}://{CONF}", SearchPathQuery(provider="main"))
            for directory in split_config_directory(sys.argv[1:])[0]:
                search_path.append("closures", f"{SCHEME}://{directory}")


class CheckedFileSource(FileConfigSource):
    @staticmethod
    def scheme() -> str:
        return SCHEME

    def load_config(self, config_path: str) -> ConfigResult:
        file = Path(self.path, self._normalize_file_name(config_path))
        if not file.is_file():
            raise ConfigLoadError(f"Config not found : {file}")
        try:
            text = file.read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
        config = OmegaConf.create(_parse_yaml(text, str(file)))
        header = re.search(r"^\s*#\s*@package\s+(\S+)", text, re.MULTILINE)
        is_global = config_path.partition("/")[0] in GLOBAL_GROUPS
        package = header[1] if header else "_global_" if is_global else None
        if is_global:
            _check_structure(file, config)
        return ConfigResult(self.provider, f"{SCHEME}://{self.path}", config, {"package": package})


@lru_cache(maxsize=256)
def _parse_yaml(text: str, file_name: str) -> Any:
    """Cached, because Hydra loads every file twice for each job of a sweep."""
    stream = StringIO(text)
    stream.name = file_name
    return OmegaConf.to_container(OmegaConf.load(stream))


def _check_structure(file: Path, config: object) -> None:
    if not isinstance(config, DictConfig):
        raise InputError(f"{file} is not a mapping. Write one 'key: value' on each line.")
    for name, value in config.items_ex(resolve=False):
        key = str(name)
        if key != "defaults" and key.lower() in ("default", "defaults"):
            raise InputError(f"{file}: {key} is not a known key. Did you mean defaults?")
        is_group = key.isidentifier() and list_choices(key)
        is_disabled = value is None and key in ("logger", "callbacks")
        if is_group and not (isinstance(value, DictConfig) or is_disabled or "${" in str(value)):
            raise InputError(
                f"{file}: {key} needs indented 'key: value' lines, with a space after the colon. "
                f"To choose a {key} file, put '- override /{key}: NAME' in the defaults list."
            )
