"""Read the grid and particle dumps of OSIRIS. docs/osiris.md gives the conventions."""

from closures.io.readers.osiris.reader import open_osiris
from closures.io.readers.osiris.reports import can_read


class OsirisReader:
    description = "an OSIRIS run (the directory that contains MS/)"
    can_read = staticmethod(can_read)
    open = staticmethod(open_osiris)
