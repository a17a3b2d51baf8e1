import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from closures.runtime.processes import open_process_pool
from closures.runtime.signals import Terminated, raise_on_signals

PARENT = """
import os, time
from closures.runtime.processes import open_process_pool
from closures.runtime.signals import raise_on_signals

with raise_on_signals(), open_process_pool(2) as pool:
    pool.submit(os.getpid).result()
    future = pool.submit(time.sleep, 600)
    print("running", flush=True)
    future.result()
"""


def test_workers_are_single_threaded(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    with open_process_pool(1) as pool:
        assert pool.submit(os.getenv, "OMP_NUM_THREADS").result() == "1"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_no_worker_outlives_its_parent(number):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", PARENT], **pipes) as parent:
        assert parent.stdout.readline() == b"running\n"
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.send_signal(number)
        # The pipe closes when the last process that inherited it has exited.
        parent.communicate(timeout=60)
    assert len(children) >= 2
    assert parent.returncode != 0


def test_a_repeated_signal_does_not_interrupt_the_cleanup():
    cleaned = []
    with pytest.raises(Terminated, match="SIGTERM"), raise_on_signals():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGTERM)
            cleaned.append(True)
    assert (cleaned, signal.getsignal(signal.SIGTERM)) == ([True], signal.SIG_DFL)


def test_a_signal_is_reported_even_if_a_library_replaces_its_exception():
    with pytest.raises(Terminated), raise_on_signals():
        try:
            signal.raise_signal(signal.SIGTERM)
        except BaseException as error:
            raise SystemError from error


def test_a_signal_that_arrives_in_a_finalizer_still_stops_the_work(capsys):
    class Resource:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    steps = []
    with pytest.raises(Terminated), raise_on_signals():
        Resource()
        for step in range(500):
            time.sleep(0.01)
            steps.append(step)
    assert (len(steps) < 500, capsys.readouterr().err) == (True, "")


def test_an_existing_handler_is_kept():
    received = []
    previous = signal.signal(signal.SIGTERM, lambda number, _: received.append(number))
    try:
        with raise_on_signals():
            signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert received == [signal.SIGTERM]
