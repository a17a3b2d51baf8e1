"""Read the frames of Gkeyll's five- and ten-moment fluids. docs/gkeyll.md gives the conventions."""

from closures.io.readers.gkeyll.frames import can_read
from closures.io.readers.gkeyll.reader import open_gkeyll


class GkeyllReader:
    description = "Gkeyll fluid frames (.gkyl)"
    can_read = staticmethod(can_read)
    open = staticmethod(open_gkeyll)
