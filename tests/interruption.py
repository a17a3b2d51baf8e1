"""Run `closures` in a child process that signals itself at a chosen moment.

The children are forked from a server that has imported torch, which saves seconds for each.
"""

import multiprocessing
import os
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from closures.cli.main import VERBS, main

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        __name__,
        "closures.cli.hydra_app",
        *(f"closures.cli.commands.{verb}" for verb in VERBS),
        "closures.training.report",
        "matplotlib.backends.backend_agg",
        "torch._dynamo",
    ]
)


@dataclass(frozen=True)
class Trigger:
    """Send `signal` at the change to the working directory with `index`, or after `seconds`."""

    signal: int
    index: int | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class Execution:
    exit_code: int
    output: str
    change_count: int
    seconds: float


def execute(arguments, directory, trigger=None):
    """Run `closures ARGUMENTS` in `directory`, and wait for every process that it has started."""
    log = directory.with_suffix(".log")
    change_count, seconds = _CONTEXT.RawValue("i"), _CONTEXT.RawValue("d")
    process = _CONTEXT.Process(
        target=_run_child,
        args=(list(map(str, arguments)), directory, log, dict(os.environ), trigger),
        kwargs={"change_count": change_count, "seconds": seconds},
    )
    process.start()
    process.join()
    deadline = time.monotonic() + 60
    while survivors := _list_session(process.pid):
        assert time.monotonic() < deadline, f"{survivors} outlived the command"
        time.sleep(0.05)
    return Execution(process.exitcode, log.read_text(), change_count.value, seconds.value)


def _list_session(session_id):
    members = []
    for process in psutil.process_iter():
        try:
            if os.getsid(process.pid) == session_id and process.status() != psutil.STATUS_ZOMBIE:
                members.append(process)
        except (OSError, psutil.Error):
            continue
    return members


def _run_child(arguments, directory, log, environment, trigger, change_count, seconds):
    os.setsid()
    os.chdir(directory)
    os.environ.update(environment)
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    for stream in (1, 2):
        os.dup2(descriptor, stream)

    def count_change(event, details):
        is_write = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        is_change = is_write or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir")
        if is_change and Path(str(details[0])).absolute().is_relative_to(directory):
            change_count.value += 1
            if trigger and trigger.index == change_count.value - 1:
                os.kill(os.getpid(), trigger.signal)

    if trigger and trigger.seconds is not None:
        timer = threading.Timer(trigger.seconds, os.kill, [os.getpid(), trigger.signal])
        timer.daemon = True
        timer.start()
    sys.addaudithook(count_change)
    sys.argv, start = ["closures", *arguments], time.monotonic()
    main()
    seconds.value = time.monotonic() - start
