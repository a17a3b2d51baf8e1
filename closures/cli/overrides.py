"""Translate the arguments as users type them into Hydra's override grammar."""

import glob
import os
import re
import shlex
from itertools import pairwise
from os.path import expanduser

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString

from closures.cli.config_files import list_choices
from closures.errors import InputError, ParameterError

_DIRECTORY_KEYS = ("hydra.run.dir", "hydra.sweep.dir")
PATH_KEYS = (
    "data.path",
    "data.test_path",
    "data.deck",
    "path",
    "ckpt",
    "out",
    "plugins",
    *_DIRECTORY_KEYS,
)
# These change no result.
INCIDENTAL_KEYS = ("overwrite", "logger", "progress", "optimized_metric", "direction")
_HYDRA_SYNTAX = r"""null$|['"\[]|.*\$\{"""
_MAIN_KEYS = {
    "train": "data.path",
    **dict.fromkeys(("evaluate", "export", "rollout"), "ckpt"),
    **dict.fromkeys(("simulate", "map"), "problem"),
}
# Users name the entries of these mappings, for which Hydra would require a plus.
_MAPPINGS = r"data\.(names|spacing|vary)[.=]"


def prepare_arguments(verb: str, arguments: list[str]) -> list[str]:
    """Return `arguments` in a form that Hydra parses as the user intends.

    Paths are quoted, since Hydra's grammar rejects spaces, commas and accents. A bare first word
    is the value of the verb's main key. In a sweep, a path with wildcards is all its matches.
    """
    if arguments and (_exists(arguments[0]) or not re.match(r"-|~(?!\w*/)|.*=", arguments[0])):
        arguments = [f"{_MAIN_KEYS.get(verb, 'path')}={arguments[0]}", *arguments[1:]]
    arguments = [x for word in arguments for x in re.split(r"(?<=^--config-dir)=", word)]
    _require_keys(arguments)
    is_sweep = any(
        re.fullmatch(r"-m|--multirun|\+?sweep=.*|hydra.mode=MULTIRUN", x) for x in arguments
    )
    prepared = []
    for previous, word in pairwise(["", *arguments]):
        _check_value(word)
        # Hydra checks the other keys against the default experiment when this one is swept.
        # Naming the first beforehand makes it check against that, and the list then replaces it.
        if is_sweep and (first := re.match(r"(experiment=\w+),", word)):
            prepared.append(first[1])
        if previous in ("--config-dir", "-cd"):
            prepared.append(expanduser(word))  # noqa: PTH111
        else:
            prepared.append("++" * bool(re.match(_MAPPINGS, word)) + _quote_paths(word, is_sweep))
    return prepared


def format_job_command() -> str:
    """Return a shell command that repeats the current job on its own."""
    hydra = HydraConfig.get()
    words = [unquote_path(word) for word in hydra.overrides.task]
    if any(word.startswith("sweep=") for word in words):
        words.append("hydra.mode=RUN")
    return shlex.join(["closures", hydra.job.config_name or "", *words])


def quote_path(path: str) -> str:
    return QuotedString(path, Quote.single).with_quotes()


def unquote_path(override: str) -> str:
    is_path = override.startswith(PATH_KEYS)
    return re.sub(r"='([^'\\]*)'$", r"=\1", override) if is_path else override


def _require_keys(arguments: list[str]) -> None:
    for previous, word in pairwise(["", *arguments]):
        if dashed := re.match(r"--(\w+\.[\w.]+|ckpt|out|seed|overwrite|problem)(=|$)", word):
            raise InputError(f"{word} is not an option. Give it as {dashed[1]}=VALUE.")
        # Hydra's own options, such as --config-dir, take a bare word.
        is_option_value = re.match(r"-(?!m$|-multirun)[^=]*$", previous)
        if not (re.match(r"-|~(?!\w*/)|.+=", word) or is_option_value):
            raise InputError(f"{word} has no key. Give it as key=value; --help lists the keys.")


def _check_value(word: str) -> None:
    """Refuse the values that Hydra would misread, or reject without naming their key."""
    key, separator, value = word.lstrip("+").partition("=")
    if separator and key in _DIRECTORY_KEYS and value in ("", "null"):
        raise ParameterError.from_value(key, value, "Give a directory.")
    is_name = re.match(
        r"(?!(null|true|false|nan|inf)$)[a-z_\[$'\"]|\d\w*[a-z_]", value, re.IGNORECASE
    )
    if separator and not is_name and key.isidentifier() and (choices := list_choices(key)):
        raise ParameterError.from_value(key, value, f"Choose one of: {', '.join(choices)}.")


def _quote_paths(word: str, is_sweep: bool) -> str:
    key, _, value = word.partition("=")
    if key.lstrip("+") not in PATH_KEYS or not value:
        # The shell expands no tilde after "key.name=", and Hydra's grammar rejects it.
        return f"{key}={quote_path(expanduser(value))}" if value.startswith("~/") else word  # noqa: PTH111
    if _exists(value):
        return f"{key}={quote_path(value)}"
    if re.fullmatch(r"\[[^'\"$]*\]", value):
        return f"{key}=[{','.join(quote_path(x.strip()) for x in value[1:-1].split(',') if x)}]"
    if re.match(_HYDRA_SYNTAX, value):
        return word
    if not is_sweep or key.startswith("hydra."):
        return f"{key}={quote_path(value)}"
    patterns = [expanduser(part) for part in value.split(",")]  # noqa: PTH111
    matches = [path for pattern in patterns for path in sorted(glob.glob(pattern)) or [pattern]]  # noqa: PTH207
    return f"{key}={','.join(map(quote_path, matches))}"


def _exists(value: str) -> bool:
    # Path.exists would raise on a long list of paths.
    return os.path.exists(expanduser(value))  # noqa: PTH110, PTH111
