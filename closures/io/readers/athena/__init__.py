"""Athena++ dumps (.athdf, .vtk, .tab) as a Run."""

from closures.io.readers.athena.reader import open_athena
from closures.io.readers.athena.streams import can_read


class AthenaReader:
    description = "Athena++ dumps"
    can_read = staticmethod(can_read)
    open = staticmethod(open_athena)
