"""Import the module of a verb only when the verb runs."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


def import_verb(verb: str) -> ModuleType:
    """Import `closures.cli.commands.VERB`. `--help` and config errors do not wait for torch."""
    name = f"closures.cli.commands.{verb}"
    if name not in sys.modules:
        with pause_garbage_collector():
            import_module(name)
            gc.freeze()
    return sys.modules[name]


@contextmanager
def pause_garbage_collector() -> Iterator[None]:
    """Suspend collection during imports, whose million objects take a second to scan."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
