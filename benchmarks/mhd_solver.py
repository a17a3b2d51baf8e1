"""Zone-cycles per second on the Orszag-Tang vortex, beside Athena++.

    python benchmarks/mhd_solver.py [--athena BINARY] [--cells 72 256 500]

BINARY is a serial Athena++ with the orszag_tang problem, magnetic fields and HLLD. The two codes
take turns, and each keeps its best time. Neither writes output.
"""

import argparse
import re
import subprocess
import tempfile
import time
from pathlib import Path

from closures.simulate.mhd import OrszagTang

ZONE_CYCLES = 4e6
ROUNDS = 3


def measure_builtin(cells: int, threads: int) -> float:
    problem = OrszagTang(nx=cells)
    solver = problem.create_solver(threads)
    start = time.perf_counter()
    # Signals start out at a speed of about 2.3.
    list(solver.advance_through([ZONE_CYCLES / cells**3 * problem.cfl / 2.3]))
    return solver.steps * cells**2 / (time.perf_counter() - start)


def run_athena(binary: Path, cells: int, limits: dict, outputs: dict) -> str:
    mesh = {"nx1": cells, "nx2": cells, "nx3": 1}
    for axis in "123":
        mesh |= {f"x{axis}min": -0.5, f"x{axis}max": 0.5}
        mesh |= {f"{side}x{axis}_bc": "periodic" for side in "io"}
    blocks = {
        "job": {"problem_id": "vortex"},
        "time": {"cfl_number": 0.4, "ncycle_out": 0, **limits},
        "mesh": mesh,
        "hydro": {"gamma": 5 / 3},
        **outputs,
    }
    text = "".join(
        f"<{name}>\n" + "".join(f"{key} = {value}\n" for key, value in block.items())
        for name, block in blocks.items()
    )
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "athinput").write_text(text)
        command = [binary.resolve(), "-i", "athinput"]
        output = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True)
    return output.stdout


def measure_athena(binary: Path, cells: int) -> float:
    printed = run_athena(binary, cells, {"tlim": 1e3, "nlim": round(ZONE_CYCLES / cells**2)}, {})
    measured = re.search(r"zone-cycles/cpu_second = (\S+)", printed)
    if measured is None:
        raise SystemExit(f"Athena++ printed no speed:\n{printed}")
    return float(measured[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--athena", type=Path)
    parser.add_argument("--cells", type=int, nargs="+", default=[72, 256, 500])
    arguments = parser.parse_args()
    start = time.perf_counter()
    OrszagTang(nx=8).create_solver(1)
    print(f"compiling or loading the kernels: {time.perf_counter() - start:.1f} s")
    print("million zone-cycles per second")
    for cells in arguments.cells:
        rounds = [
            (
                measure_builtin(cells, 1),
                measure_builtin(cells, 2),
                arguments.athena and measure_athena(arguments.athena, cells),
            )
            for _ in range(ROUNDS)
        ]
        one, two, peer = (max(rate or 0 for rate in rates) for rates in zip(*rounds, strict=True))
        line = f"{cells:4d}^2  1 thread {one / 1e6:5.1f}  2 threads {two / 1e6:5.1f}"
        print(line + (f"  Athena++ {peer / 1e6:4.1f}  ratio {one / peer:.1f}" if peer else ""))


if __name__ == "__main__":
    main()
