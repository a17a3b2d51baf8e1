"""A seeded design of PIC runs at a bounded cost, for training closures.

conf/problem/corpus.yaml explains each parameter. Lengths are in electron skin depths.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY
from math import ceil, exp, hypot, log, sqrt
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field

from closures.errors import ParameterError
from closures.runtime.validation import (
    Count,
    Fraction,
    Seed,
    validate_arguments,
    validated_dataclass,
)
from closures.simulate.pic.driver import estimate_cpu_seconds
from closures.simulate.pic.harris import Harris
from closures.simulate.pic.problem import Magnitude, MassRatio, PICProblem, Scale
from closures.simulate.pic.reconnection import Reconnection
from closures.simulate.pic.turbulence import Turbulence

# Both OSIRIS runs that score a closure have these values, for each species.
BENCHMARK_B_GUIDE, BENCHMARK_B_RECONN, BENCHMARK_BETA = 0.2, 0.5, 0.1

MAX_B_GUIDE, MAX_THETA, MAX_DRIFT = 1.0, 0.1, 0.6
MAX_CELL, DEBYE_LENGTHS_PER_CELL, MAX_GYRATION_PER_STEP = 0.4, 2.5, 0.35
MIN_BOX_ION_LENGTHS = 6
MIN_PARTICLES_PER_CELL, MIN_PARTICLES_PER_DUMP_CELL, MAX_PARTICLES_PER_DUMP_CELL = 12, 200, 1200
MIN_CROSSING_TIMES, MAX_CROSSING_TIMES = 2.2, 6.0
DUMP_GRID_MULTIPLE = 8
_PLASMA_ATTEMPTS, _GEOMETRY_ATTEMPTS = 50, 200

Parameters = dict[str, Any]
_PROBLEMS: dict[str, Callable[..., PICProblem]] = {
    problem.name: problem for problem in (Reconnection, Harris, Turbulence)
}


def _check_order(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("Give the lower bound first")
    return bounds


_ORDERED = AfterValidator(_check_order)
Range = Annotated[tuple[Scale, Scale], _ORDERED]
ProblemNames = tuple[Literal["reconnection", "harris", "turbulence"], ...]


@validated_dataclass
class CorpusDesign:
    """Ranges of parameters, from which each member is drawn independently of the others."""

    _: KW_ONLY
    seed: Seed = 0
    problems: Annotated[ProblemNames, Field(min_length=1)] = (
        "reconnection",
        "harris",
        "reconnection",
        "turbulence",
    )
    guide_ratio: Annotated[tuple[Magnitude, Magnitude], _ORDERED] = (0.0, 2.0)
    beta: Range = (0.03, 1.0)
    mass_ratio: Annotated[tuple[MassRatio, MassRatio], _ORDERED] = (1.0, 100.0)
    pair_fraction: Fraction = 0.3
    temperature_ratio: Range = (0.5, 5.0)
    field_strength: Range = (0.2, 1.0)
    box: Range = (32.0, 128.0)
    sheet_width: Range = (0.7, 2.5)
    dump_spacing: Scale = 0.8
    dumps: Annotated[Count, Field(ge=2, le=10_000)] = 41
    cpu_seconds: Annotated[Scale, Field(ge=10)] = 150.0

    @validate_arguments
    def draw_member(self, member: Seed) -> PICProblem:
        """Return run number `member`, which depends on nothing but it and this design.

        The guide ratio, beta, mass ratio and Ti / Te are drawn first. The field strength and the
        geometry are then redrawn until the run meets the limits, so that cost biases only them.
        """
        rng = np.random.default_rng([self.seed, member])
        name = self.problems[member % len(self.problems)]
        for _ in range(_PLASMA_ATTEMPTS):
            is_pair = rng.random() < self.pair_fraction and self.mass_ratio[0] == 1
            plasma = {
                "beta": _draw(rng, self.beta),
                "mass_ratio": 1.0 if is_pair else _draw(rng, self.mass_ratio),
                "temperature_ratio": 1.0 if is_pair else _draw(rng, self.temperature_ratio),
                "seed": int(rng.integers(2**32)),
            }
            # Squared, since the physics changes fastest at weak guide fields.
            guide_ratio = float(np.interp(rng.random() ** 2, (0, 1), self.guide_ratio))
            for _ in range(_GEOMETRY_ATTEMPTS):
                if parameters := self._draw_parameters(rng, name, plasma, guide_ratio):
                    with suppress(ParameterError):
                        return _PROBLEMS[name](**parameters, window_times=())
        raise ParameterError.from_value(
            "cpu_seconds",
            self.cpu_seconds,
            f"No {name} run in the given ranges meets it and the limits in docs/pic.md. "
            "Raise it, or widen field_strength, box or sheet_width.",
        )

    def _draw_parameters(
        self, rng: np.random.Generator, name: str, plasma: Parameters, guide_ratio: float
    ) -> Parameters | None:
        """Return the parameters of a candidate run, or None if it exceeds a limit."""
        beta, mass, ratio = plasma["beta"], plasma["mass_ratio"], plasma["temperature_ratio"]
        field, side = _draw(rng, self.field_strength), _draw(rng, self.box)
        aspect, unit = _draw(rng, (0.8, 1.25)), DUMP_GRID_MULTIPLE * self.dump_spacing
        lx, ly = (round(unit * max(round(side * s / unit), 1), 9) for s in (aspect, 1 / aspect))
        if name == "turbulence":
            specific = _draw_turbulence(rng, field, guide_ratio)
            in_plane, length = specific["b_rms"], sqrt(lx * ly) / specific["max_mode"]
        else:
            specific = self._draw_sheets(rng, name, plasma, field, guide_ratio)
            in_plane, length = field, ly
        b_guide, width = specific["b_guide"], specific.get("sheet_width", 0)
        sheet_density, temperature = specific.get("sheet_density", 0), beta * field**2 / 2
        debye_length, drift = sqrt(temperature), 0.0
        if name == "reconnection":
            drift = field / width * mass / (1 + mass)
        elif name == "harris":
            drift = field / (width * sheet_density) * max(ratio, 1) / (1 + ratio)
            sheet_temperature = field**2 / (2 * (1 + ratio) * sheet_density)
            # The sheets are a small part of the box, and soon heat, so coarser cells suffice.
            debye_length = min(debye_length, 1.6 * sqrt(sheet_temperature / (1 + sheet_density)))
        total_field = hypot(in_plane, b_guide)
        ion_length = sqrt(mass) * max(1, sqrt(temperature * ratio) / total_field)
        if (
            b_guide > MAX_B_GUIDE
            or temperature * max(1, ratio / mass) > MAX_THETA
            or drift > MAX_DRIFT
            or min(lx, ly) < MIN_BOX_ION_LENGTHS * ion_length
            or ly < 16 * width
            or is_near_benchmark(b_guide, in_plane, (beta, beta * ratio))
        ):
            return None
        block = ceil(self.dump_spacing / min(MAX_CELL, DEBYE_LENGTHS_PER_CELL * debye_length))
        dx = self.dump_spacing / block
        cfl_limit = (2 / dx**2 + (1 + sheet_density) * (1 + 1 / mass) / 4) ** -0.5
        nx, ny = round(lx / dx), round(ly / dx)
        numerics = self._choose_duration_and_particles(
            cells=nx * ny,
            block=block,
            mean_density=1 + 4 * sheet_density * width / ly,
            max_dt=min(0.95 * cfl_limit, MAX_GYRATION_PER_STEP / total_field),
            crossing_time=length * sqrt(1 + mass + total_field**2) / in_plane,
        )
        grid = {"lx": lx, "ly": ly, "nx": nx, "ny": ny, "block": block}
        return numerics and plasma | specific | grid | numerics

    def _draw_sheets(
        self, rng: np.random.Generator, name: str, plasma: Parameters, field: float, guide: float
    ) -> Parameters:
        mass, width = plasma["mass_ratio"], _draw(rng, self.sheet_width)
        delta_b = _round(field * _draw(rng, (0.01, 0.06)) * mass**0.2)
        parameters = {"b_reconn": field, "b_guide": _round(field * guide), "delta_b": delta_b}
        if name == "harris":
            # Never colder than the background, nor much thinner than its ion skin depth.
            isothermal = 1 / (plasma["beta"] * (1 + plasma["temperature_ratio"]))
            parameters["sheet_density"] = density = _round(min(_draw(rng, (1, 5)), isothermal))
            width = _round(width * max(1, 0.4 * sqrt(mass / (1 + density))))
        return parameters | {"sheet_width": width}

    def _choose_duration_and_particles(
        self, *, cells: int, block: int, mean_density: float, max_dt: float, crossing_time: float
    ) -> Parameters | None:
        """Return the times and particle count that use `cpu_seconds`, or None if it is too little.

        The surplus over the cheapest admissible run goes first to duration, then to particles.
        """

        def compute_surplus(per_cell: int, steps_per_dump: int) -> float:
            steps = steps_per_dump * (self.dumps - 1)
            seconds = estimate_cpu_seconds(cells, per_cell * mean_density, steps, 2 * self.dumps)
            return self.cpu_seconds / seconds

        per_cell = max(MIN_PARTICLES_PER_CELL, ceil(MIN_PARTICLES_PER_DUMP_CELL / block**2))
        interval = MIN_CROSSING_TIMES * crossing_time / (self.dumps - 1)
        surplus = compute_surplus(per_cell, ceil(interval / max_dt))
        dump_every = _round(interval * min(surplus**0.7, MAX_CROSSING_TIMES / MIN_CROSSING_TIMES))
        steps_per_dump = ceil(dump_every / max_dt)
        if surplus < 1 or compute_surplus(per_cell, steps_per_dump) < 1:
            return None
        while (per_cell + 1) * block**2 <= MAX_PARTICLES_PER_DUMP_CELL:
            if compute_surplus(per_cell + 1, steps_per_dump) < 1:
                break
            per_cell += 1
        return {
            "dt": dump_every / steps_per_dump,
            "dump_every": dump_every,
            "t_end": round(dump_every * (self.dumps - 1), 9),
            "particles_per_cell": per_cell,
        }


def create_member(member: int, **design: Any) -> PICProblem:
    """Return run number `member` of `CorpusDesign(**design)`."""
    return CorpusDesign(**design).draw_member(member)


def is_near_benchmark(b_guide: float, in_plane: float, betas: tuple[float, float]) -> bool:
    """Return whether the guide field is within 0.03 of the benchmarks' at a beta within 25%.

    The guide field is compared both as it is and rescaled to their in-plane field. `betas` are
    those of the two species.
    """
    guide_fields = (b_guide, b_guide * BENCHMARK_B_RECONN / in_plane)
    return any(abs(guide - BENCHMARK_B_GUIDE) < 0.0301 for guide in guide_fields) and any(
        0.749 < beta / BENCHMARK_BETA < 1 / 0.749 for beta in betas
    )


def _draw_turbulence(rng: np.random.Generator, field: float, guide_ratio: float) -> Parameters:
    b_rms = _round(field / hypot(1, 1 + guide_ratio))
    return {
        "b_rms": b_rms,
        "b_guide": _round(b_rms * (1 + guide_ratio)),
        "max_mode": int(rng.integers(2, 5)),
        "alfven_ratio": _draw(rng, (0.3, 1)),
    }


def _draw(rng: np.random.Generator, bounds: tuple[float, float]) -> float:
    """Draw from the log-uniform distribution."""
    return _round(exp(rng.uniform(log(bounds[0]), log(bounds[1]))))


def _round(value: float) -> float:
    """Keep three digits, so that members are legible and equal on every platform."""
    return float(f"{value:.3g}")
