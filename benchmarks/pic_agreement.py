"""Compare a built-in reconnection run with an OSIRIS run of the same set-up.

    python benchmarks/pic_agreement.py STORE OSIRIS_RUN [--t-max T] [--figure FILE]

The OSIRIS directory needs its energy histories, HIST/fld_ene and HIST/par*_ene. Every species
that both runs have is compared, with its heat flux if OSIRIS dumped one.

OSIRIS's q is centred after its moments are averaged over blocks, so flow that varies within a
block adds to it. Where the store has a window that starts at a dump, the same estimate is formed
from the built-in moments and printed too.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from closures import Run, open_run
from closures.io.operations.resample import compute_block_mean
from closures.physics.moments import compute_fluid_state
from closures.physics.pressure import compute_heat_flux
from closures.physics.reconnection import compute_flux_function, compute_reconnected_fraction
from closures.report.figures import draw_plane

MAP_TIME = 250
Histories = dict[str, np.ndarray]


def compute_rms_length(vectors: np.ndarray) -> float:
    return float(np.sqrt(np.square(vectors, dtype=float).sum(0).mean()))


def compute_species_histories(run: Run) -> Histories:
    histories = {key: np.array([s[key].mean() for s in run]) for key in ("p_par", "p_perp")}
    if "q" in run.quantities:
        histories["rms q"] = np.array([compute_rms_length(s["q"]) for s in run])
    return histories


def compute_fractions(run: Run) -> np.ndarray:
    return np.array([compute_reconnected_fraction(s["B"], run[0]["B"], run.spacing) for s in run])


def format_sheet_fluxes(run: Run, index: int) -> str:
    """Return the flux between the O point and the X point of the lower and of the upper sheet."""
    A = compute_flux_function(run[index]["B"], run.spacing)
    return f"{np.ptp(A.min(axis=1)):7.2f}{np.ptp(A.max(axis=1)):7.2f}"


def compute_block_centred_q(run: Run) -> dict[int, float]:
    """Return the rms of q centred on block means, by the index of each dump that has a window."""
    parameters, mass = run.metadata["parameters"], run.species.mass
    if "windows" not in run.other_series or run.species.name not in parameters["window_species"]:
        return {}
    values = {}
    for window in run.open_series("windows"):
        for index in np.flatnonzero(run.steps == window.step).tolist():
            moments = {name: window[name].astype(float) for name in window}
            fine = compute_fluid_state(moments, mass)
            flux = np.array([moments[f"n_p{axis}"] - moments[f"n_v{axis}"] for axis in "xyz"])
            flux, energy, P = (
                compute_block_mean(array, [parameters["block"]] * 2)
                for array in (mass * flux, mass * (moments["n_gamma"] - moments["n"]), fine["P"])
            )
            values[index] = compute_rms_length(compute_heat_flux(flux, energy, run[index]["v"], P))
    return values


def read_osiris_energy(directory: Path) -> np.ndarray:
    fields = np.loadtxt(directory / "HIST/fld_ene", skiprows=2)[:, 2:].sum(1)
    species = [np.loadtxt(path, skiprows=2)[:, -1] for path in directory.glob("HIST/par*_ene")]
    return fields + sum(species)


def compare_species(builtin: Run, osiris: Run) -> None:
    actual, expected = compute_species_histories(builtin), compute_species_histories(osiris)
    print(builtin.species.name)
    for key in [key for key in actual if key in expected]:
        differences = actual[key] / expected[key] - 1
        index = np.abs(differences).argmax()
        print(f"  {key:10}{differences[index]:+.1%} at t = {builtin.times[index]:g}")
    if "rms q" in actual and "rms q" in expected:
        block_centred = compute_block_centred_q(builtin)
        print("       t  OSIRIS rms q  built-in  centred on blocks")
        for index, (time, q) in enumerate(zip(builtin.times, expected["rms q"], strict=True)):
            alike = f"{block_centred[index] / q - 1:+10.1%}" if index in block_centred else ""
            print(f"  {time:6g}{q:14.2e}{actual['rms q'][index] / q - 1:+10.1%}{alike}")


def draw_comparison(runs: dict[str, Run], curves: dict[str, Histories]) -> Figure:
    figure = Figure(figsize=(10, 5.6), layout="constrained")
    axes = figure.subplot_mosaic([["p", "fraction", "built-in"], ["p", "energy", "OSIRIS"]])
    for (name, run), style in zip(runs.items(), ("-", "--"), strict=True):
        curve = curves[name] | compute_species_histories(run)
        for key, symbol, colour in (("p_par", r"\parallel", "C0"), ("p_perp", r"\perp", "C1")):
            axes["p"].plot(run.times, curve[key], colour + style, label=f"$p_{symbol}$, {name}")
        axes["fraction"].plot(run.times, curve["fraction"], "k" + style, label=name)
        axes["energy"].plot(
            run.times, 100 * (curve["energy"] / curve["energy"][0] - 1), "k" + style
        )
        p_par = run[int(np.abs(run.times - MAP_TIME).argmin())]["p_par"]
        image = draw_plane(axes[name], p_par, run.grid, vmin=0, vmax=0.12, cmap="magma")
        axes[name].set(title=f"{name}, t = {MAP_TIME}", xlabel="x", ylabel="y")
    figure.colorbar(image, ax=[axes[name] for name in runs], label=r"$p_\parallel$")
    labels = {
        "p": "box-mean electron pressure",
        "fraction": "reconnected fraction",
        "energy": "change of total energy (%)",
    }
    for key, label in labels.items():
        axes[key].set(xlabel=r"$\omega_p t$", ylabel=label)
    axes["p"].legend()
    axes["fraction"].legend()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", type=Path)
    parser.add_argument("osiris", type=Path)
    parser.add_argument("--figure", type=Path)
    parser.add_argument("--t-max", type=float, default=np.inf, help="the last time to compare")
    options = parser.parse_args()

    builtin, osiris = open_run(options.store), open_run(options.osiris)
    count = int((builtin.times <= options.t_max).sum())
    if count > len(osiris) or not np.allclose(
        builtin.times[:count], osiris.times[:count], atol=1e-3
    ):
        parser.error("the two runs were dumped at different times")
    builtin = builtin[:count]
    runs = {"built-in": builtin, "OSIRIS": osiris[:count]}
    energy = np.array([s["energy"].sum(dtype=float) for s in builtin]) * np.prod(builtin.spacing)
    energies = (energy, read_osiris_energy(options.osiris)[:count])
    curves = {
        name: {"fraction": compute_fractions(run), "energy": energy}
        for (name, run), energy in zip(runs.items(), energies, strict=True)
    }
    actual, expected = curves.values()
    print(f"Largest differences over {count} dumps, to t = {builtin.times[-1]:g}")
    print(f"  fraction  {np.abs(actual['fraction'] - expected['fraction']).max():.3f}")
    print(f"  energy    {np.abs(actual['energy'] / expected['energy'] - 1).max():.2%}")
    print("       t  flux in the lower and upper sheets: built-in, OSIRIS")
    for index in range(0, count, max(count // 7, 1)):
        fluxes = "".join(format_sheet_fluxes(run, index) for run in runs.values())
        print(f"  {builtin.times[index]:6g}{fluxes}")
    for name in [builtin.species.name, *builtin.other_species]:
        if name in (osiris.species.name, *osiris.other_species):
            compare_species(*(run.open_species(name)[:count] for run in (builtin, osiris)))
    if options.figure:
        draw_comparison(runs, curves).savefig(options.figure, dpi=80)


if __name__ == "__main__":
    main()
