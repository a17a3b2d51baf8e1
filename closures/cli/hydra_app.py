"""Run a verb under Hydra. Every workaround for the interface of `hydra.main` is in this file."""

import os
import shlex
import signal
import sys
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from closures.cli.config_files import CONF, check_config_files, check_packages, compose_defaults
from closures.cli.config_source import register_config_source
from closures.cli.console import print_error
from closures.cli.errors import format_hydra_error, format_user_error
from closures.cli.jobs import sweep
from closures.cli.main import VERBS
from closures.cli.overrides import prepare_arguments, quote_path
from closures.cli.plugins import load_plugins
from closures.cli.startup import import_verb
from closures.cli.usage import format_usage
from closures.errors import InputError, ParameterError
from closures.report.jobs import JobResult
from closures.runtime.locks import LockedError
from closures.runtime.signals import Terminated, raise_on_signals

# Hydra instantiates callbacks itself and discards what a sweep returns.
_sweep_roots: list[Path] = []


def launch(verb: str, arguments: list[str] | None = None) -> None:
    """Run `verb` as a program, with the exit status and message that a shell expects."""
    warnings.formatwarning = _format_warning
    # Huge pages spare torch most of the page faults of each large snapshot.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    try:
        with raise_on_signals():
            command(verb, *(sys.argv[1:] if arguments is None else arguments))
    except (Terminated, BrokenPipeError) as stop:
        number = stop.signal if isinstance(stop, Terminated) else signal.SIGPIPE
        if number == signal.SIGPIPE:
            # The reader, such as `head`, has closed stdout.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        else:
            print_error(str(stop))
        sys.exit(128 + number)
    except InputError as error:
        print_error(str(error))
        sys.exit(1)


def command(verb: str, *arguments: str) -> JobResult:
    """Run `closures VERB key=value ...` in this process.

    Returns:
        The job's `metrics` and `output_directory`. For a sweep, the metrics of its best job, its
        root directory and all its `jobs`. A verb that writes a single file has no metrics, and
        the working directory as its output directory.

    Raises:
        InputError: For bad input, or if a job of a sweep failed.
    """
    if verb not in VERBS:
        raise ParameterError.from_value("verb", verb, f"Choose one of: {', '.join(VERBS)}.")
    overrides = prepare_arguments(verb, list(map(str, arguments)))
    check_config_files(overrides)
    register_config_source()
    sweep.register_directory_resolvers(verb, overrides)
    task = _Task(verb, sys.argv)
    _sweep_roots.clear()
    try:
        if {"-h", "--help"} & set(arguments):
            print(format_usage(verb, overrides))
            return task.result
        # With HYDRA_FULL_ERROR, Hydra raises its errors instead of printing them.
        with _replace_argv([sys.argv[0], *overrides]), env_override({"HYDRA_FULL_ERROR": "1"}):
            hydra.main(str(CONF), verb, version_base="1.3")(lambda config: task.run(config))()
    except BrokenPipeError:
        raise
    except Exception as error:
        # `task` raises no Exception, so this one is about the config or the launcher.
        raise InputError(format_hydra_error(error, compose_defaults(verb, overrides))) from None
    finally:
        outcomes = [x for root in _sweep_roots for x in sweep.collect_outcomes(root, task.token)]
    if task.error:
        raise task.error
    if _sweep_roots:
        typed = shlex.join(["closures", verb, *map(str, arguments)])
        with _convert_user_errors():
            return sweep.summarize_sweep(_sweep_roots.pop(), typed, outcomes)
    return task.result


class DirectoryCallback(Callback):
    """Expands `~` in Hydra's output directories, and notes the root directory of a sweep."""

    def on_run_start(self, config: DictConfig, **_: Any) -> None:
        # ${hydra:...} cannot be resolved yet, so a value that contains it is expanded as written.
        resolved = OmegaConf.select(config, "hydra.run.dir", throw_on_resolution_failure=False)
        written: Any = OmegaConf.to_container(config.hydra.run)
        if (directory := str(resolved or written["dir"])).startswith("~"):
            config.hydra.run.dir = os.path.expanduser(directory)  # noqa: PTH111

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        root = os.path.expanduser(str(config.hydra.sweep.dir))  # noqa: PTH111
        if root != str(config.hydra.sweep.dir):
            config.hydra.sweep.dir = root
            # Each job's config is composed anew, from the overrides.
            config.hydra.overrides.hydra.append(f"hydra.sweep.dir={quote_path(root)}")
        _sweep_roots.append(Path(root).absolute())


@dataclass
class _Task:
    """The function that Hydra calls for each job. Launchers copy it into other processes.

    A single job leaves its `result` or `error` here. The jobs of a sweep leave theirs in files
    named after `token`, so that a failure stops no other job.
    """

    verb: str
    argv: list[str]
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    pid: int = field(default_factory=os.getpid)
    result: JobResult = field(default_factory=lambda: JobResult({}, Path.cwd()))
    error: Exception | None = None

    def run(self, config: DictConfig) -> float | None:
        """Run the verb, and return the value of `optimized_metric` for Hydra's sweeper."""
        # Imported here so that --help does not wait for pydantic.
        from closures.cli.settings import JobSettings, resolve_config

        is_joblib_job = HydraConfig.get().runtime.choices["hydra/launcher"] == "joblib"
        if is_joblib_job and os.getpid() != self.pid:
            from closures.runtime.processes import exit_with_parent

            exit_with_parent(self.pid)
        self.result, self.error = JobResult({}, Path.cwd()), None
        try:
            # Lightning starts DDP processes with the command line as it was typed.
            with _replace_argv(self.argv), _convert_user_errors(config):
                check_packages(config)
                settings = JobSettings.from_config(resolve_config(config))
                load_plugins(settings.plugins or [])
                self.result = import_verb(self.verb).run(config) or self.result
                sweep.require_optimized_metric(settings.optimized_metric, self.result)
        except BrokenPipeError as error:
            raise Terminated(signal.SIGPIPE) from error
        except Exception as error:
            self.error = error
        if sweep.get_sweep_root():
            sweep.record_outcome(self.token, self.error)
            self.error, failed = None, self.error is not None
            return sweep.get_objective(config, {} if failed else self.result.metrics)
        return None


@contextmanager
def _replace_argv(argv: list[str]) -> Iterator[None]:
    previous, sys.argv = sys.argv, argv
    try:
        yield
    finally:
        sys.argv = previous


@contextmanager
def _convert_user_errors(config: DictConfig | None = None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if message := format_user_error(error, config):
            kind = LockedError if isinstance(error, LockedError) else InputError
            raise kind(message) from None
        raise


def _format_warning(message: Warning | str, *_: Any, **__: Any) -> str:
    return f"warning: {message}\n"
