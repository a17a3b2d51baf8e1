"""Small analytic runs to start rollouts from."""

from dataclasses import replace

import numpy as np

import closures
from closures.io.run import Grid, Species, Units
from closures.io.store.layout import Series, Variable
from closures.io.store.writer import StoreWriter
from closures.physics.pressure import build_gyrotropic_tensor

ELECTRONS, POSITRONS = Species("electrons", -1.0, 1.0), Species("positrons", 1.0, 1.0)
IONS = Species("ions", 1.0, 25.0)
GRID = Grid((10, 16), (1.0, 1.0), (-5, -8), (True, True))


def make_force_free_state(drift=0.5, temperature=0.01):
    """Return the equilibrium B = 0.4 (sin ky, 0, cos ky), with v = `drift` times -curl B."""
    y = np.broadcast_to(np.arange(16.0), GRID.shape)
    k, n = 2 * np.pi / 16, np.ones(GRID.shape)
    B = 0.4 * np.stack([np.sin(k * y), 0 * y, np.cos(k * y)])
    P = build_gyrotropic_tensor(temperature * n, temperature * n, B)
    return {"n": n, "v": drift * k * B, "E": 0 * B, "B": B, "P": P}


def make_static_run(state, times=(0, 2, 4, 7), **changes):
    """Return a run of electrons that has `state` at each of `times`."""
    arrays = {name: np.stack([values] * len(times)) for name, values in state.items()}
    run = closures.Run.from_arrays(
        arrays, times=times, grid=GRID, units=Units("plasma"), species=ELECTRONS
    )
    return replace(run, **changes)


def make_perturbed_run(seed=0, speed=1.0, times=(0, 15, 30)):
    """Return a run that a fluid departs from. `speed` scales every velocity but that of light."""
    random, state = np.random.default_rng(seed), make_force_free_state()
    x, y = 2 * np.pi * np.indices(GRID.shape) / np.reshape(GRID.shape, (2, 1, 1))
    phases = random.uniform(0, 2 * np.pi, 3)
    state["n"] = 1 + 0.1 * np.sin(x + phases[0]) + 0.1 * np.sin(2 * x + 3 * y + phases[1])
    state["v"][1] += 0.02 * np.sin(x + phases[2])
    state["E"] = -np.cross(state["v"], state["B"], axis=0)
    state["P"] = state["P"] * state["n"]
    powers = {"n": 0, "v": 1, "B": 1, "E": 2, "P": 2}
    scaled = {name: values * speed ** powers[name] for name, values in state.items()}
    return make_static_run(scaled, np.divide(times, speed), all_species=(ELECTRONS, POSITRONS))


def write_electron_ion_store(path, times=(0, 2, 4, 7)):
    """Write a force-free equilibrium whose ions carry 1/26 of the current, and are hotter."""
    electrons, ions = make_force_free_state(25 / 26), make_force_free_state(-1 / 26, 0.03)
    arrays = {Variable(name, (3,)): electrons[name] for name in "EB"}
    for species, state in ((ELECTRONS, electrons), (IONS, ions)):
        arrays |= {Variable(k, state[k].shape[:-2], species.name): state[k] for k in "nvP"}
    series = {None: Series(GRID, len(times), list(arrays))}
    with StoreWriter(path, series, units=Units("plasma"), species=[ELECTRONS, IONS]) as writer:
        for index, time in enumerate(times):
            writer.write(index, time, index, {key.name: x for key, x in arrays.items()})
        writer.finish()
    return path
