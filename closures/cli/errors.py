"""One-line messages for the errors that users can correct."""

import errno
import re
from difflib import get_close_matches
from typing import Any

import yaml
from hydra.errors import (
    HydraException,
    InstantiationException,
    MissingConfigException,
    OverrideParseException,
)
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from closures.cli.config_files import flatten_config, list_choices
from closures.errors import InputError, ParameterError, UnknownKeyError, make_missing_extra_error

_WRITE_ERRORS = (errno.EACCES, errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.EEXIST, errno.ENOTDIR)
_EXTRAS = {
    "launcher/joblib": "launchers",
    "launcher/submitit": "launchers",
    "sweeper/optuna": "optuna",
}
# By name, because importing their packages takes seconds, or they may not be installed.
_WORKER_ERRORS = ("TerminatedWorkerError", "UncompletedJobError")
_CONFIG_ERRORS = ("MisconfigurationException",)


def format_user_error(error: BaseException, config: DictConfig | None = None) -> str | None:
    """Return the message for `error`, or None for an error that should keep its traceback.

    With the job's `config`, an unknown key gets the name of the key that it resembles.
    """
    name = type(error).__name__
    if isinstance(error, InstantiationException):
        return _format_instantiation_error(error, config)
    if isinstance(error, UnknownKeyError) and (similar := _find_similar_keys(error.key, config)):
        return f"{error.key} is not a known key. Did you mean {' or '.join(similar)}?"
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} is required. Give it a value."
    if isinstance(error, OmegaConfBaseException):
        return ": ".join(filter(None, [str(error.full_key or ""), _get_first_line(error)]))
    if isinstance(error, yaml.YAMLError):
        return _format_yaml_error(error)
    if isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error):
        cause = f"Out of memory. {_get_first_line(error)}".strip()
        return f"{cause} Raise the memory limit, or reduce the run with closures convert."
    if name in _WORKER_ERRORS:
        return (
            "A worker process was killed, usually for exceeding a memory or time limit. "
            "Raise the limit or use fewer workers, and repeat the command."
        )
    if isinstance(error, OSError) and error.errno in _WRITE_ERRORS and error.filename:
        return (
            f"{error.filename}: {error.strerror}. If that is for output, write elsewhere with out "
            "or hydra.run.dir (hydra.sweep.dir in a sweep), or XDG_CACHE_HOME for the cache."
        )
    is_user_error = isinstance(error, HydraException | OSError) or name in _CONFIG_ERRORS
    return _join_lines(error) if is_user_error and not isinstance(error, BrokenPipeError) else None


def format_hydra_error(error: Exception, config: DictConfig | None) -> str:
    """Return the message for an error from composing a config or launching its jobs."""
    text = str(error).partition("\nConfig search path:")[0]
    for plugin, extra in _EXTRAS.items():
        if re.search(f"Could not (find|load) 'hydra/{plugin}", text):
            return str(make_missing_extra_error(f"The {' '.join(plugin.split('/')[::-1])}", extra))
    if isinstance(error, MissingConfigException) and error.missing_cfg_file and error.options:
        group, _, choice = error.missing_cfg_file.rpartition("/")
        return f"{group}={choice} is not known. Choose one of: {', '.join(error.options)}."
    if isinstance(error, OverrideParseException):
        return (
            f"{error.override} cannot be parsed. If the value is text with spaces or symbols, "
            "quote it for the shell and for Hydra: key=\"'a value'\"."
        )
    if match := re.match(r"Could not override '(.+?)'\.", text):
        if similar := _find_similar_keys(match[1], config):
            return f"{match[1]} is not a key. Did you mean {' or '.join(similar)}?"
        return (
            f"{match[1]} is not a key. --help lists the keys, and with experiment=NAME those of "
            "that experiment."
            + " To add an unlisted argument, put + before it."
            * ("." in match[1])
        )
    if (match := re.match(r"Error merging override \+*([^=]+)=", text)) and error.__cause__:
        return f"{match[1]} cannot take this value. {_get_first_line(error.__cause__)}"
    if match := re.match(r"Ambiguous value for argument '(.+?)'\n", text):
        return f"{match[1]} has several values. Add -m for a sweep, or write a list as [a,b]."
    if match := re.match(r"You must specify '(\w+)'", text):
        return (
            f"No {match[1]} is chosen. Give the experiment file a defaults list that names another "
            f"experiment, or set {match[1]} to one of: {', '.join(list_choices(match[1]))}."
        )
    if match := re.match(r"invalid literal for int\(\) with base 10: '(.*)'", text):
        return f"A key ends in .{match[1]}, but its parent is a list. Set the whole list, as [a,b]."
    if isinstance(error, HydraException):
        return " ".join(text.split())
    return format_user_error(error, config) or _join_lines(error)


def _format_instantiation_error(error: InstantiationException, config: DictConfig | None) -> str:
    """Join Hydra's `full_key`, which locates the target, to the target's own parameter name."""
    match = re.search(r"full_key: (\S+)", str(error))
    prefix, cause = match[1] if match else "", error.__cause__
    if match := re.search(r"unexpected keyword argument '(\w+)'", str(cause)):
        cause = UnknownKeyError(match[1])
    if isinstance(cause, ParameterError):
        cause = cause.add_prefix(prefix)
    if match := re.match(r"Error locating target '(.+?)'", str(error)):
        reason = "It cannot be imported. Check its spelling, and name its file in plugins."
        cause = ParameterError.from_value("_target_", match[1], reason).add_prefix(prefix)
    message = format_user_error(cause, config) if cause else None
    return message or ": ".join(filter(None, [prefix, _join_lines(cause or error)]))


def _format_yaml_error(error: yaml.YAMLError) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or not (mark := error.problem_mark):
        return _join_lines(error)
    is_tab = re.search(r"'\\t'|tab character", str(error.problem))
    remedy = "Indent with spaces, not tabs." if is_tab else "Correct the YAML there."
    return f"{mark.name}, line {mark.line + 1}: {error.problem}. {remedy}"


def _find_similar_keys(key: str, config: DictConfig | None) -> list[str]:
    """Return the keys of `config` that end like `key`, or else the one that is spelt most alike."""
    tree: Any = {} if config is None else OmegaConf.to_container(config)
    leaves = [leaf.split(".") for leaf in flatten_config(tree) if not leaf.startswith("hydra.")]
    keys = dict.fromkeys(".".join(parts[: n + 1]) for parts in leaves for n in range(len(parts)))
    # An unknown key that was added with + is itself in the config.
    known = [name for name in keys if not f"{name}.".startswith(f"{key}.")]
    ending = key.lower().rpartition(".")[2]
    if same := [name for name in known if name.lower().rpartition(".")[2] == ending]:
        return same[:3]
    spellings = {name.rpartition(".")[2] if "." not in key else name: name for name in known[::-1]}
    return [spellings[match] for match in get_close_matches(key.lower(), spellings, 1, 0.8)]


def _get_first_line(error: BaseException) -> str:
    line = str(error).partition("\n")[0].rstrip(".")
    return f"{line}." if line else ""


def _join_lines(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__
