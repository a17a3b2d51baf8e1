"""The PDEs of wsindy_trust.py, and a pseudo-spectral solver for them.

Each set has as many PDEs outside the default library as inside it. The trust test was designed
on DEVELOPMENT alone, and REPORTING only scores it. After a change of design that REPORTING has
prompted, move its PDEs to DEVELOPMENT and write new ones.
"""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil, pi, prod
from types import SimpleNamespace

import numpy as np
from numpy import cos, exp, sin, tanh
from scipy import fft

from closures.sparse.terms import Term


@dataclass(frozen=True)
class PDE:
    """d_t(field) = `terms` + `outside`, on a periodic box of side `length`.

    `terms` maps each field to its library terms, as {"d_x(u u)": -0.5}. `outside` maps fields to
    functions of a state with the fields, x, y, t and the derivative d(values, "xx"). The initial
    fields are `mean` plus random Fourier modes up to `modes`, of root mean square `amplitude`.
    With `cropped`, only 70% of the box is kept, as a non-periodic domain. With `second_order`,
    derivatives are central differences.
    """

    name: str
    terms: dict[str, dict[str, float]]
    outside: dict[str, Callable] = field(default_factory=dict)
    duration: float = 2.0
    length: float = 2 * pi
    shape: tuple[int, ...] = (192,)
    snapshots: int = 101
    modes: int = 4
    amplitude: float = 0.7
    mean: float = 0.0
    time_step: float = 0.004
    cropped: bool = False
    second_order: bool = False

    def get_true_terms(self, name: str) -> dict[Term, float] | None:
        """Return None if the equation of the field `name` is outside the library."""
        terms = {parse_term(text): value for text, value in self.terms[name].items()}
        return None if name in self.outside else terms


def parse_term(text: str) -> Term:
    match = re.fullmatch(r"d_(\w+)\((.*)\)", text)
    return Term.of(*match[2].split(), derivative=match[1]) if match else Term.of(*text.split())


def solve_pde(pde: PDE, seed: int) -> dict:
    """Return the arguments of `closures.wsindy`. It uses Runge-Kutta with an integrating factor."""
    rng = np.random.default_rng([seed, zlib.crc32(pde.name.encode())])
    spacing = [pde.length / n for n in pde.shape]
    indices = np.ix_(
        *(fft.fftfreq(n, 1 / n) for n in pde.shape[:-1]), np.arange(pde.shape[-1] // 2 + 1)
    )
    axes = tuple(range(-len(pde.shape), 0))
    grid = np.ix_(*(h * np.arange(n) for h, n in zip(spacing, pde.shape, strict=True)))

    def compute_symbol(derivative):
        symbol = 1.0
        for axis, index, h in zip("xy", indices, spacing, strict=False):
            k, order = 2 * pi * index / pde.length, derivative.count(axis)
            odd, even = (sin(k * h) / h, 2 * sin(k * h / 2) / h) if pde.second_order else (k, k)
            symbol = symbol * (1j * odd) ** (order % 2) * (-(even**2)) ** (order // 2)
        return symbol

    def differentiate(values, derivative):
        return fft.irfftn(compute_symbol(derivative) * fft.rfftn(values), pde.shape)

    radius = np.sqrt(sum(index**2 for index in indices))
    linear = np.zeros((len(pde.terms), *radius.shape), complex)
    nonlinear = []
    for row, (name, terms) in enumerate(pde.terms.items()):
        for text, value in terms.items():
            term = parse_term(text)
            if term.factors == (name,):
                linear[row] += value * compute_symbol(term.derivative)
            else:
                nonlinear.append((row, term.factors, value * compute_symbol(term.derivative)))

    def compute_rate(spectra, t):
        fields = dict(zip(pde.terms, fft.irfftn(spectra, pde.shape, axes), strict=True))
        state = SimpleNamespace(
            **fields, **dict(zip("xy", grid, strict=False)), t=t, d=differentiate
        )
        rate = np.zeros_like(spectra)
        for row, factors, symbol in nonlinear:
            rate[row] += symbol * fft.rfftn(
                prod(map(fields.get, factors), start=np.ones(pde.shape))
            )
        for name, function in pde.outside.items():
            rate[list(pde.terms).index(name)] += fft.rfftn(function(state) + np.zeros(pde.shape))
        return rate * (radius < min(pde.shape) / 3)

    phases = exp(2j * pi * rng.random(linear.shape)) * rng.uniform(0.5, 1, linear.shape)
    initial = fft.irfftn(
        phases * ((radius > 0) & (radius <= pde.modes)) / (1 + radius), pde.shape, axes
    )
    initial = pde.mean + pde.amplitude * initial / initial.std(axes, keepdims=True)
    times, interval = np.linspace(0, pde.duration, pde.snapshots, retstep=True)
    step_count = ceil(interval / pde.time_step)
    dt = interval / step_count
    half, state, history = exp(linear * dt / 2), fft.rfftn(initial, axes=axes), [initial]
    for start in times[:-1]:
        for t in start + dt * np.arange(step_count):
            k1 = compute_rate(state, t)
            k2 = compute_rate(half * (state + dt / 2 * k1), t + dt / 2)
            k3 = compute_rate(half * state + dt / 2 * k2, t + dt / 2)
            k4 = compute_rate(half * (half * state + dt * k3), t + dt)
            state = half * (half * (state + dt / 6 * k1) + dt / 3 * (k2 + k3)) + dt / 6 * k4
        history.append(fft.irfftn(state, pde.shape, axes))
    kept = (slice(int(0.7 * n) if pde.cropped else n) for n in pde.shape)
    values = np.stack(history, axis=1)[(..., *kept)].astype(np.float32)
    fields = dict(zip(pde.terms, values, strict=True))
    return {"fields": fields, "times": times, "spacing": spacing, "periodic": not pde.cropped}


def build_laplacian(text: str, value: float) -> dict[str, float]:
    return {f"d_xx({text})": value, f"d_yy({text})": value}


PLANE = {"shape": (48, 48), "snapshots": 51, "modes": 3, "time_step": 0.01}
POSITIVE = {"mean": 1.0, "amplitude": 0.35}
BURGERS = {"d_x(u u)": -0.5, "d_xx(u)": 0.08}

DEVELOPMENT = [
    PDE("Burgers", {"u": BURGERS}),
    PDE("advection-diffusion", {"u": {"d_x(u)": -1.3, "d_xx(u)": 0.04}}, cropped=True, modes=6),
    PDE("KdV", {"u": {"d_x(u u)": -0.5, "d_xxx(u)": -0.02}}, modes=2, time_step=0.001),
    PDE(
        "Kuramoto-Sivashinsky",
        {"u": {"d_x(u u)": -0.5, "d_xx(u)": -1, "d_xxxx(u)": -1}},
        length=60,
        duration=60,
        snapshots=151,
        modes=8,
        time_step=0.05,
    ),
    PDE(
        "Allen-Cahn",
        {"u": {"d_xx(u)": 0.02, "u": 1, "u u u": -1}},
        amplitude=0.4,
        duration=3,
        modes=6,
    ),
    PDE(
        "Fisher, differences",
        {"u": {"d_xx(u)": 0.05, "u": 1.5, "u u": -1.5}},
        mean=0.35,
        amplitude=0.14,
        second_order=True,
        shape=(128,),
    ),
    PDE("porous medium", {"u": {"d_xx(u u)": 0.05}}, **POSITIVE, shape=(128,), cropped=True),
    PDE("damped advection", {"u": {"d_x(u)": 2, "u": -0.15}}, duration=3),
    PDE(
        "Schroedinger",
        {
            "u": {"d_xx(v)": -0.1, "u u v": -1, "v v v": -1},
            "v": {"d_xx(u)": 0.1, "u u u": 1, "u v v": 1},
        },
        modes=3,
        amplitude=0.6,
    ),
    PDE("acoustics", {"u": {"d_x(v)": -1.2}, "v": {"d_x(u)": -0.8, "v": -0.3}}, cropped=True),
    PDE("heat in 2D", {"u": {"d_xx(u)": 0.1, "d_yy(u)": 0.04}}, **PLANE),
    PDE(
        "Burgers in 2D, differences",
        {"u": {"d_x(u u)": -0.5, "d_y(u u)": -0.25, **build_laplacian("u", 0.12)}},
        **PLANE,
        second_order=True,
    ),
    PDE("KPZ", {"u": {"d_xx(u)": 0.1}}, {"u": lambda s: 0.3 * s.d(s.u, "x") ** 2}),
    PDE("forced Burgers", {"u": BURGERS}, {"u": lambda s: 0.15 * sin(2 * s.x)}),
    PDE("variable speed", {"u": {"d_x(u)": -1}}, {"u": lambda s: -0.2 * cos(s.x) * s.d(s.u, "x")}),
    PDE("sine reaction", {"u": {"d_xx(u)": 0.05}}, {"u": lambda s: sin(3 * s.u)}, amplitude=1.2),
    PDE(
        "growing diffusivity",
        {"u": {}},
        {"u": lambda s: 0.03 * (1 + s.t) * s.d(s.u, "xx")},
        shape=(96,),
    ),
    PDE(
        "fractional diffusion",
        {"u": {"d_x(u u)": -0.3, "d_xx(u)": 0.02}},
        {"u": lambda s: -0.3 * fft.irfft(np.arange(97) * fft.rfft(s.u))},
        modes=8,
    ),
    PDE(
        "quartic flux",
        {"u": {"d_xx(u)": 0.08}},
        {"u": lambda s: -0.25 * s.d(s.u**4, "x")},
        cropped=True,
    ),
    PDE(
        "Kawahara",
        {"u": {"d_x(u u)": -0.5, "d_xxx(u)": -0.02}},
        {"u": lambda s: 4e-4 * s.d(s.u, "xxxxx")},
        shape=(64,),
        modes=3,
        time_step=0.001,
    ),
    PDE(
        "Buckley-Leverett",
        {"u": {"d_xx(u)": 0.04}},
        {"u": lambda s: -s.d(s.u**2 / (s.u**2 + 0.5 * (1 - s.u) ** 2), "x")},
        mean=0.5,
        amplitude=0.25,
    ),
    PDE(
        "oscillating source",
        {"u": {"d_x(u)": -0.7, "d_xx(u)": 0.05}},
        {"u": lambda s: 0.2 * cos(4 * s.t)},
    ),
    PDE(
        "chemotaxis",
        {"u": {"d_xx(u)": 0.1}, "v": {"d_xx(v)": 0.1, "u": 0.5, "v": -0.5}},
        {"u": lambda s: -0.2 * s.d(s.u * s.d(s.v, "x"), "x")},
        **POSITIVE,
        shape=(128,),
    ),
    PDE(
        "shear flow in 2D",
        {"u": {"d_x(u)": -0.6, **build_laplacian("u", 0.03)}},
        {"u": lambda s: -0.25 * sin(s.y) * s.d(s.u, "x")},
        **PLANE,
    ),
    PDE("heat", {"u": {"d_xx(u)": 0.07}}, modes=7, cropped=True, shape=(160,)),
    PDE(
        "traffic flow, differences",
        {"u": {"d_x(u)": -1, "d_x(u u)": 1, "d_xx(u)": 0.03}},
        mean=0.4,
        amplitude=0.2,
        second_order=True,
        shape=(256,),
        duration=3,
    ),
    PDE("modified KdV", {"u": {"d_x(u u u)": -0.4, "d_xxx(u)": -0.03}}, modes=2, time_step=0.001),
    PDE(
        "KdV-Burgers",
        {"u": {"d_x(u u)": -0.6, "d_xx(u)": 0.03, "d_xxx(u)": -0.015}},
        modes=3,
        time_step=0.002,
    ),
    PDE(
        "Cahn-Hilliard",
        {"u": {"d_xx(u)": -1, "d_xx(u u u)": 1, "d_xxxx(u)": -1}},
        length=50,
        duration=30,
        shape=(128,),
        modes=9,
        amplitude=0.35,
        time_step=0.01,
    ),
    PDE(
        "Swift-Hohenberg",
        {"u": {"u": -0.6, "d_xx(u)": -2, "d_xxxx(u)": -1, "u u u": -1}},
        length=50,
        duration=10,
        modes=12,
        amplitude=0.5,
        time_step=0.02,
    ),
    PDE(
        "Nagumo",
        {"u": {"d_xx(u)": 0.03, "u": -0.9, "u u": 3.9, "u u u": -3}},
        mean=0.4,
        amplitude=0.35,
        duration=3,
        modes=5,
    ),
    PDE("Airy", {"u": {"d_x(u)": 0.5, "d_xxx(u)": 0.05}}, modes=6, cropped=True),
    PDE(
        "predator-prey",
        {"u": {"d_xx(u)": 0.04, "u": 1, "u v": -1}, "v": {"d_xx(v)": 0.08, "u v": 0.8, "v": -0.8}},
        **POSITIVE,
        duration=5,
        time_step=0.01,
    ),
    PDE(
        "shallow water",
        {
            "u": {"d_x(u v)": -1, "d_xx(u)": 0.06},
            "v": {"d_x(v v)": -0.5, "d_x(u)": -1, "d_xx(v)": 0.06},
        },
        **POSITIVE,
        modes=3,
    ),
    PDE(
        "advection-diffusion in 2D",
        {"u": {"d_x(u)": -0.8, "d_y(u)": 0.4, **build_laplacian("u", 0.05)}},
        **PLANE,
        cropped=True,
    ),
    PDE(
        "Allen-Cahn in 2D, differences",
        {"u": {"u": 1, "u u u": -1, **build_laplacian("u", 0.06)}},
        **PLANE,
        amplitude=0.5,
        second_order=True,
    ),
    PDE(
        "Hamilton-Jacobi",
        {"u": {"d_xx(u)": 0.06}},
        {"u": lambda s: -0.4 * np.sqrt(1 + s.d(s.u, "x") ** 2)},
    ),
    PDE(
        "variable diffusivity",
        {"u": {}},
        {"u": lambda s: 0.05 * s.d((1 + 0.5 * sin(s.x)) * s.d(s.u, "x"), "x")},
        shape=(96,),
        cropped=True,
    ),
    PDE(
        "oscillating speed",
        {"u": {"d_x(u)": -1, "d_xx(u)": 0.02}},
        {"u": lambda s: -0.25 * sin(3 * s.t) * s.d(s.u, "x")},
    ),
    PDE(
        "Benjamin-Ono",
        {"u": {"d_x(u u)": -0.4, "d_xx(u)": 0.01}},
        {"u": lambda s: 0.12 * fft.irfft(1j * np.arange(65) ** 2 * fft.rfft(s.u))},
        shape=(128,),
        time_step=0.002,
    ),
    PDE(
        "Burgers with a travelling source",
        {"u": BURGERS},
        {"u": lambda s: 0.2 * sin(3 * s.x - 2 * s.t)},
    ),
    PDE(
        "quintic reaction", {"u": {"d_xx(u)": 0.03, "u": 1}}, {"u": lambda s: -(s.u**5)}, duration=3
    ),
    PDE(
        "saturating flux", {"u": {"d_xx(u)": 0.05}}, {"u": lambda s: -0.5 * s.d(tanh(3 * s.u), "x")}
    ),
    PDE(
        "curvature flow",
        {"u": {}},
        {"u": lambda s: 0.15 * s.d(s.u, "xx") / (1 + s.d(s.u, "x") ** 2)},
        shape=(96,),
        time_step=0.002,
    ),
    PDE(
        "heterogeneous growth",
        {"u": {"d_xx(u)": 0.05, "u": 1, "u u": -1}},
        {"u": lambda s: 0.3 * cos(2 * s.x) * s.u},
        mean=0.5,
        amplitude=0.2,
    ),
    PDE(
        "nonlocal competition",
        {"u": {"d_xx(u)": 0.04, "u": 1}},
        {"u": lambda s: -s.u * np.roll(s.u, 15)},
        mean=0.6,
        amplitude=0.22,
        duration=3,
    ),
    PDE(
        "sine-Gordon",
        {"u": {"v": 1}, "v": {"d_xx(u)": 0.2}},
        {"v": lambda s: -2 * sin(s.u)},
        amplitude=2.0,
        shape=(128,),
        duration=4,
    ),
    PDE(
        "KPZ in 2D",
        {"u": build_laplacian("u", 0.1)},
        {"u": lambda s: 0.15 * (s.d(s.u, "x") ** 2 + s.d(s.u, "y") ** 2)},
        **PLANE,
    ),
    PDE(
        "drifting Burgers",
        {"u": {"d_x(u)": 0.6, "d_x(u u)": -0.35, "d_xx(u)": 0.06}},
        cropped=True,
        shape=(256,),
    ),
    PDE(
        "Gardner",
        {"u": {"d_x(u u)": -0.4, "d_x(u u u)": 0.25, "d_xxx(u)": -0.025}},
        modes=2,
        time_step=0.001,
    ),
    PDE(
        "hyperviscous advection",
        {"u": {"d_x(u)": -0.9, "d_xxxx(u)": -0.001}},
        modes=7,
        shape=(128,),
    ),
    PDE(
        "dispersive Kuramoto-Sivashinsky",
        {"u": {"d_x(u u)": -0.5, "d_xx(u)": -1, "d_xxx(u)": -0.4, "d_xxxx(u)": -1}},
        length=48,
        duration=30,
        snapshots=121,
        modes=7,
        time_step=0.02,
    ),
    PDE(
        "decaying heat, differences",
        {"u": {"d_xx(u)": 0.04, "u": -0.35}},
        modes=6,
        second_order=True,
        shape=(160,),
    ),
    PDE(
        "Burgers-Fisher",
        {"u": {"d_x(u u)": -0.5, "d_xx(u)": 0.05, "u": 0.6, "u u": -0.6}},
        mean=0.6,
        amplitude=0.28,
        duration=2.5,
    ),
    PDE("cubic flux", {"u": {"d_x(u u u)": -0.25, "d_xx(u)": 0.07}}, modes=3, amplitude=0.8),
    PDE(
        "FitzHugh-Nagumo",
        {"u": {"d_xx(u)": 0.04, "u": 1, "u u u": -0.7, "v": -1}, "v": {"u": 0.6, "v": -0.3}},
        duration=6,
        time_step=0.01,
        modes=5,
    ),
    PDE(
        "counter-streaming exchange",
        {"u": {"d_x(u)": -1, "u": -0.4, "v": 0.4}, "v": {"d_x(v)": 0.7, "u": 0.4, "v": -0.4}},
        shape=(128,),
        duration=3,
    ),
    PDE(
        "elastic beam",
        {"u": {"d_xx(v)": 0.15}, "v": {"d_xx(u)": -0.25}},
        time_step=0.002,
        shape=(128,),
        modes=5,
        cropped=True,
    ),
    PDE(
        "anisotropic drift in 2D",
        {"u": {"d_y(u)": -0.5, "d_xx(u)": 0.09, "d_xy(u)": 0.06, "d_yy(u)": 0.06}},
        **PLANE,
    ),
    PDE(
        "logistic growth in 2D",
        {"u": {"u": 1.2, "u u": -1.2, **build_laplacian("u", 0.08)}},
        **PLANE,
        mean=0.4,
        amplitude=0.13,
    ),
    PDE(
        "damping by the gradient",
        {"u": {"d_x(u)": -0.5, "d_xx(u)": 0.04}},
        {"u": lambda s: -0.25 * s.u * s.d(s.u, "x") ** 2},
    ),
    PDE(
        "harmonic potential",
        {"u": {"d_xx(u)": 0.06}},
        {"u": lambda s: -0.5 * (1 - cos(s.x)) * s.u},
        shape=(128,),
    ),
    PDE(
        "accelerating drift",
        {"u": {"d_xx(u)": 0.03}},
        {"u": lambda s: -(0.7 + 0.25 * s.t) * s.d(s.u, "x")},
        cropped=True,
    ),
    PDE(
        "exponential reaction",
        {"u": {"d_xx(u)": 0.08, "u": -0.5}},
        {"u": lambda s: 0.6 * exp(-4 * s.u**2)},
        amplitude=0.9,
    ),
    PDE(
        "Benjamin-Bona-Mahony",
        {"u": {}},
        {
            "u": lambda s: (
                -fft.irfft(fft.rfft(s.d(s.u + s.u**2 / 2, "x")) / (1 + 0.06 * np.arange(65) ** 2))
            )
        },
        shape=(128,),
        modes=5,
        duration=3,
    ),
    PDE(
        "Whitham",
        {"u": {"d_x(u u)": -0.2, "d_xx(u)": 0.015}},
        {
            "u": lambda s: (
                -s.d(
                    fft.irfft(
                        np.sqrt(tanh(np.arange(97) / 2 + 1e-9) / (np.arange(97) / 2 + 1e-9))
                        * fft.rfft(s.u)
                    ),
                    "x",
                )
            )
        },
        modes=7,
    ),
    PDE(
        "heat with a pulsed source",
        {"u": {"d_xx(u)": 0.08}},
        {"u": lambda s: 0.4 * exp(4 * (cos(s.x - 2) - 1)) * sin(2 * s.t) ** 2},
        shape=(160,),
    ),
    PDE(
        "thin film",
        {"u": {"d_xxxx(u)": -0.004}},
        {"u": lambda s: -0.004 * s.d((s.u**3 - 1) * s.d(s.u, "xxx"), "x")},
        mean=1.0,
        amplitude=0.3,
        shape=(64,),
        time_step=0.0005,
    ),
    PDE(
        "quadratic drag",
        {"u": {"d_x(u u)": -0.4, "d_xx(u)": 0.07}},
        {"u": lambda s: -0.6 * s.u * np.abs(s.u)},
    ),
    PDE(
        "global coupling",
        {"u": {"d_xx(u)": 0.03, "u": 0.8}},
        {"u": lambda s: -1.5 * s.u * np.mean(s.u**2)},
        amplitude=0.35,
        duration=3,
        modes=5,
    ),
    PDE(
        "Michaelis-Menten uptake",
        {"u": {"d_x(u)": -0.3, "d_xx(u)": 0.05}},
        {"u": lambda s: -0.3 * s.u / (0.1 + np.abs(s.u))},
        mean=0.7,
        amplitude=0.3,
    ),
    PDE(
        "cellular flow in 2D",
        {"u": build_laplacian("u", 0.06)},
        {"u": lambda s: 0.3 * (sin(s.y) * s.d(s.u, "x") - sin(s.x) * s.d(s.u, "y"))},
        **PLANE,
    ),
]

REPORTING = [
    PDE(
        "advection with growth",
        {"u": {"d_x(u)": -1.6, "d_xx(u)": 0.06, "u": 0.4}},
        modes=5,
        shape=(160,),
    ),
    PDE(
        "damped KdV",
        {"u": {"d_x(u u)": -0.45, "d_xxx(u)": -0.03, "u": -0.2}},
        modes=3,
        time_step=0.001,
    ),
    PDE(
        "damped Burgers, differences",
        {"u": {"d_x(u u)": -0.6, "d_xx(u)": 0.1, "u": -0.25}},
        modes=3,
        second_order=True,
        shape=(256,),
    ),
    PDE("Mullins relaxation", {"u": {"d_xxxx(u)": -0.004}}, modes=6, shape=(96,)),
    PDE("dispersive diffusion", {"u": {"d_xx(u)": 0.05, "d_xxx(u)": -0.04}}, modes=5, cropped=True),
    PDE(
        "convective Cahn-Hilliard",
        {"u": {"d_x(u u)": 0.4, "d_xx(u)": -1, "d_xx(u u u)": 1, "d_xxxx(u)": -1}},
        length=44,
        duration=25,
        shape=(128,),
        modes=7,
        amplitude=0.5,
        time_step=0.01,
    ),
    PDE(
        "Zeldovich",
        {"u": {"d_xx(u)": 0.04, "u u": 3, "u u u": -3}},
        mean=0.3,
        amplitude=0.25,
        modes=5,
        duration=3,
    ),
    PDE(
        "advected Allen-Cahn",
        {"u": {"d_x(u)": 0.5, "d_xx(u)": 0.04, "u": 1.4, "u u u": -1.4}},
        amplitude=0.45,
        cropped=True,
        shape=(224,),
    ),
    PDE(
        "inertia-gravity waves",
        {"u": {"d_x(h)": -1, "v": 0.8}, "v": {"u": -0.8}, "h": {"d_x(u)": -0.6}},
        shape=(128,),
        duration=4,
    ),
    PDE(
        "coupled Burgers",
        {
            "u": {"d_x(u u)": -0.4, "d_x(v v)": -0.2, "d_xx(u)": 0.1},
            "v": {"d_x(u v)": -0.4, "d_xx(v)": 0.1},
        },
        modes=3,
    ),
    PDE(
        "decaying drift in 2D",
        {"u": {"d_x(u)": 0.7, "d_y(u)": -0.9, "u": -0.4}},
        **PLANE,
        cropped=True,
    ),
    PDE(
        "cubic flux in 2D",
        {"u": {"d_x(u u u)": -0.15, "d_y(u)": 0.4, **build_laplacian("u", 0.1)}},
        **PLANE,
    ),
    PDE(
        "rotating source",
        {"u": {"d_x(u)": 0.8, "d_xx(u)": 0.06}},
        {"u": lambda s: 0.25 * cos(s.x + 3 * s.t)},
        cropped=True,
    ),
    PDE(
        "Burgers with a viscous layer",
        {"u": BURGERS},
        {"u": lambda s: 0.05 * s.d(sin(s.x) * s.d(s.u, "x"), "x")},
        shape=(96,),
    ),
    PDE(
        "seasonal growth",
        {"u": {"d_xx(u)": 0.06, "u": 0.8, "u u": -0.8}},
        {"u": lambda s: 0.3 * sin(4 * s.t) * s.u},
        mean=0.5,
        amplitude=0.2,
    ),
    PDE(
        "p-Laplacian",
        {"u": {"d_xx(u)": 0.02}},
        {"u": lambda s: 0.02 * s.d(s.d(s.u, "x") ** 3, "x")},
        shape=(64,),
        time_step=0.001,
    ),
    PDE(
        "Ott-Sudan damping",
        {"u": {"d_x(u u)": -0.4, "d_xxx(u)": -0.025}},
        {"u": lambda s: -0.25 * fft.irfft(np.arange(65) ** 0.5 * fft.rfft(s.u))},
        shape=(128,),
        modes=5,
        time_step=0.001,
    ),
    PDE(
        "Ostrovsky",
        {"u": {"d_x(u u)": -0.3, "d_xxx(u)": -0.02}},
        {"u": lambda s: -0.5 * fft.irfft(1j * np.append(0, 1 / np.arange(1, 65)) * fft.rfft(s.u))},
        shape=(128,),
        time_step=0.001,
    ),
    PDE(
        "sine flux",
        {"u": {"d_xx(u)": 0.08}},
        {"u": lambda s: -0.3 * s.d(sin(2.5 * s.u), "x")},
        amplitude=0.8,
    ),
    PDE(
        "threshold firing",
        {"u": {"d_xx(u)": 0.05, "u": -1}},
        {"u": lambda s: 0.8 * tanh(4 * s.u - 0.5)},
        duration=2.5,
    ),
    PDE(
        "sixth-order diffusion",
        {"u": {"d_x(u)": 0.4, "d_xx(u)": 0.02}},
        {"u": lambda s: 3e-5 * s.d(s.u, "xxxxxx")},
        shape=(48,),
        modes=8,
        time_step=0.002,
    ),
    PDE(
        "transport by a wave",
        {"u": {"d_xx(u)": 0.04, "d_x(u)": -0.6}},
        {"u": lambda s: -0.15 * s.d(cos(2 * s.x - s.t) * s.u, "x")},
    ),
    PDE(
        "non-conservative transport",
        {"u": {"d_xx(u)": 0.06}, "v": {"d_x(v)": -0.8, "d_xx(v)": 0.04}},
        {"u": lambda s: -0.5 * s.v * s.d(s.u, "x")},
        shape=(128,),
        modes=3,
    ),
    PDE(
        "patchy decay in 2D",
        {"u": {"u": -0.3, **build_laplacian("u", 0.07)}},
        {"u": lambda s: -0.3 * cos(s.x) * sin(s.y) * s.u},
        **PLANE,
    ),
]
