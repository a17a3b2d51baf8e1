"""Read the fields and moments of iPIC3D and ECsim. docs/ipic3d.md gives the conventions."""

from closures.io.readers.ipic3d.discovery import can_read
from closures.io.readers.ipic3d.reader import open_ipic3d


class IPic3DReader:
    description = "an iPIC3D or ECsim run (the directory with SimulationData.txt)"
    can_read = staticmethod(can_read)
    open = staticmethod(open_ipic3d)
