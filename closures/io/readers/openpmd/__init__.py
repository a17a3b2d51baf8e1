"""Read openPMD meshes and particles through openpmd-api. docs/openpmd.md gives the conventions."""

from closures.io.readers.openpmd.reader import open_openpmd
from closures.io.readers.openpmd.series import can_read


class OpenPMDReader:
    description = "an openPMD series (.h5, .bp)"
    can_read = staticmethod(can_read)
    open = staticmethod(open_openpmd)
