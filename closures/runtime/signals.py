"""Turn termination signals into an exception, so that cleanup code runs."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_TERMINATION_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGXCPU)
CLEANUP_TIMEOUT_SECONDS = 10.0


class Terminated(BaseException):
    """The process received `signal`. Like `KeyboardInterrupt`, it passes `except Exception`."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.signal = signal.Signals(number)

    def __str__(self) -> str:
        return f"Stopped by {self.signal.name}. The command has not finished."


@contextmanager
def raise_on_signals() -> Iterator[None]:
    """Raise `Terminated` in the main thread at SIGINT, SIGTERM, SIGHUP or SIGXCPU.

    A signal that is ignored or has a handler is left alone: nohup ignores SIGHUP, and submitit
    handles SIGTERM while it waits for the signal to requeue. If the block has not ended
    `CLEANUP_TIMEOUT_SECONDS` after the signal, the process exits at once.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    handler = _Handler()
    previous = {
        number: signal.signal(number, handler.handle_signal)
        for number in _TERMINATION_SIGNALS * is_main_thread
        if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler)
    }
    sys.unraisablehook = handler.handle_unraisable
    try:
        yield
    finally:
        for timer in handler.timers:
            timer.cancel()
        sys.unraisablehook = handler.previous_hook
        for number, original in previous.items():
            signal.signal(number, original)
        # A C extension may have replaced the exception, or swallowed it.
        if handler.received:
            raise handler.received from None


class _Handler:
    def __init__(self) -> None:
        self.pid, self.previous_hook = os.getpid(), sys.unraisablehook
        self.received: Terminated | None = None
        self.is_unwinding = False
        self.timers: list[threading.Timer] = []

    def handle_signal(self, number: int, _: FrameType | None) -> None:
        if os.getpid() != self.pid:
            # A forked worker has inherited the handler.
            os._exit(128 + number)
        # `timeout` and Slurm may send a signal twice, which must not interrupt the cleanup.
        if not self.is_unwinding:
            self.is_unwinding, self.received = True, Terminated(number)
            self._call_later(CLEANUP_TIMEOUT_SECONDS, _exit_immediately, self.received)
            raise self.received

    def handle_unraisable(self, details: "sys.UnraisableHookArgs") -> None:
        """Repeat a signal that arrived in a finalizer, from which no exception can propagate."""
        if isinstance(details.exc_value, Terminated):
            self._call_later(0.01, self._repeat_signal, details.exc_value.signal)
        else:
            self.previous_hook(details)

    def _repeat_signal(self, number: int) -> None:
        self.is_unwinding = False
        os.kill(self.pid, number)

    def _call_later(self, seconds: float, function: Callable[[Any], None], argument: Any) -> None:
        self.timers.append(threading.Timer(seconds, function, [argument]))
        self.timers[-1].start()


def _exit_immediately(stop: Terminated) -> None:
    try:
        print(f"error: {stop}", file=sys.stderr, flush=True)
    finally:
        os._exit(128 + stop.signal)
