"""Read AthenaK's .bin dumps and their .athdf conversions. docs/athenak.md gives the conventions."""

from closures.io.readers.athenak.dumps import can_read
from closures.io.readers.athenak.reader import open_athenak


class AthenaKReader:
    description = "AthenaK dumps (.bin, .athdf)"
    can_read = staticmethod(can_read)
    open = staticmethod(open_athenak)
