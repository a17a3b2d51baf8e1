"""Read Smilei's Fields and ParticleBinning diagnostics. docs/smilei.md gives the conventions."""

from closures.io.readers.smilei.diagnostics import can_read
from closures.io.readers.smilei.reader import open_smilei


class SmileiReader:
    description = "a Smilei run (the directory with Fields0.h5)"
    can_read = staticmethod(can_read)
    open = staticmethod(open_smilei)
