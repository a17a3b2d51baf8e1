"""The interface of a reader, and the ordered tuple of all readers."""

from pathlib import Path
from typing import Protocol

from closures.io.options import ReadOptions
from closures.io.readers.arrays import ArrayReader
from closures.io.readers.athena import AthenaReader
from closures.io.readers.athenak import AthenaKReader
from closures.io.readers.gkeyll import GkeyllReader
from closures.io.readers.ipic3d import IPic3DReader
from closures.io.readers.openpmd import OpenPMDReader
from closures.io.readers.osiris import OsirisReader
from closures.io.readers.smilei import SmileiReader
from closures.io.run import Run
from closures.io.store.reader import StoreReader


class Reader(Protocol):
    """Opens one input format. `description` names the format in error messages."""

    description: str

    def can_read(self, path: Path) -> bool:
        """Return whether `path` is in this format, without reading any field data."""

    def open(self, path: Path, options: ReadOptions) -> Run:
        """Return the run at `path`, with every file that it reads in `Run.source_files`."""


# `open_run` uses the first reader that accepts the path, so the most general one is last.
READERS: tuple[Reader, ...] = (
    StoreReader(),
    OsirisReader(),
    IPic3DReader(),
    SmileiReader(),
    GkeyllReader(),
    AthenaKReader(),
    AthenaReader(),
    OpenPMDReader(),
    ArrayReader(),
)
