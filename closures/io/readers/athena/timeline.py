"""Sort the dumps of a stream, and report those that are missing, repeated or truncated."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple
from warnings import warn

from closures.errors import InputError
from closures.io.readers.athena.mesh import Header
from closures.io.readers.athena.streams import Stream
from closures.io.readers.cadence import drop_truncated_dump


class Entry(NamedTuple):
    files: Sequence[Path]
    header: Header


def order_dumps(
    stream: Stream,
    read_header: Callable[[Sequence[Path]], Header],
    check_complete: Callable[[Sequence[Path]], object],
) -> list[Entry]:
    """Return the dumps by increasing time. Only the last may be truncated."""
    dumps = drop_truncated_dump(
        list(stream.dumps.values()), lambda files: (read_header(files), check_complete(files))
    )
    numbers = list(stream.dumps)
    if missing := numbers[-1] - numbers[0] + 1 - len(numbers):
        first = next(number + 1 for number in numbers if number + 1 not in stream.dumps)
        warn(
            f"{dumps[0][0].parent / stream.name} lacks {missing} of its dumps, "
            f"the first being number {first}.",
            stacklevel=2,
        )
    entries: list[Entry] = []
    for files in dumps:
        header = read_header(files)
        if entries and not header.time > entries[-1].header.time:
            earlier = entries[-1]
            if (header.time, header.cycle) != (earlier.header.time, earlier.header.cycle):
                raise InputError(
                    f"{files[0]} is at t = {header.time:g}, not after {earlier.files[0].name} at "
                    f"{earlier.header.time:g}. Move the dumps of the older run away."
                )
            warn(f"{files[0]} repeats {earlier.files[0].name} and replaces it.", stacklevel=2)
            entries.pop()
        entries.append(Entry(files, header))
    return entries
