"""Progress display for long operations outside a Trainer."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

ProgressCallback = Callable[[float], None]
"""Receives the completed fraction of the work, from 0 to 1."""


@contextmanager
def show_progress(description: str, enabled: bool = True) -> Iterator[ProgressCallback]:
    """Show a bar in a terminal, or print a line for every 10% when stderr is redirected."""
    console = Console(stderr=True)
    if not enabled or console.is_terminal or console.is_jupyter:
        with Progress(console=console, refresh_per_second=2, disable=not enabled) as bar:
            task = bar.add_task(description, total=1.0)
            yield lambda fraction: bar.update(task, completed=fraction)
        return
    printed_tenths = 0

    def print_progress(fraction: float) -> None:
        nonlocal printed_tenths
        if int(10 * fraction) > printed_tenths:
            printed_tenths = int(10 * fraction)
            print(f"{description}: {10 * printed_tenths}%", file=sys.stderr, flush=True)

    yield print_progress
