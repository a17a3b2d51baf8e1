"""Time to read every variable of an Athena++ run, beside Athena++'s own Python reader.

    python benchmarks/mhd_reader.py DIRECTORY... [--peer ATHENA/vis/python]

Each DIRECTORY holds one stream of .athdf dumps.
"""

import argparse
import sys
import timeit
from importlib import import_module
from pathlib import Path
from types import ModuleType

import closures


def print_timing(directory: Path, peer: ModuleType | None) -> None:
    def read_with_closures() -> None:
        for snapshot in closures.open_run(directory):
            dict(snapshot)

    def read_with_peer() -> None:
        for path in sorted(directory.glob("*.athdf")):
            peer.athdf(str(path))

    seconds = min(timeit.repeat(read_with_closures, number=1, repeat=3))
    line = f"{directory.name}: {seconds:.3f} s"
    if peer is not None:
        other = min(timeit.repeat(read_with_peer, number=1, repeat=3))
        line += f"  athena_read {other:.3f} s  ratio {other / seconds:.1f}"
    print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--peer", help="the directory that holds athena_read.py")
    arguments = parser.parse_args()
    peer = None
    if arguments.peer:
        sys.path.append(arguments.peer)
        peer = import_module("athena_read")
    for directory in arguments.directories:
        print_timing(directory, peer)


if __name__ == "__main__":
    main()
