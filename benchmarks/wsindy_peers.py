"""Time and memory to find all equations of an MHD run, beside pysindy and PyWSINDy.

    python benchmarks/wsindy_peers.py RUN [--noise 0.05] [--pysindy] [--pywsindy DIRECTORY]

DIRECTORY is a checkout of SethMinor/PyWSINDy-for-PDEs. Each tool has a process of its indices, gets
the same noisy arrays, libraries and spacing or number of windows, and is timed from there to
its coefficients. Memory is the peak above that after the imports.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from math import prod
from multiprocessing import get_context
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from time import perf_counter, process_time

import numpy as np
import psutil
from hydra.utils import instantiate
from omegaconf import OmegaConf

import closures
from closures.cli.hydra_app import CONF
from closures.discovery.weak_form.fields import FieldSet
from closures.discovery.weak_form.library import Method, build_mhd_searches
from closures.discovery.weak_form.scoring import build_known_equations
from closures.simulate.mhd import BrioWu
from closures.sparse.terms import Term, compute_products


def load_method(name: str) -> Method:
    settings = OmegaConf.load(CONF / "model" / f"{name}.yaml")
    return instantiate(settings, _target_=Method, _convert_="all")


def prepare_ours(name: str):
    def fit(fields: FieldSet) -> dict[str, set[Term]]:
        discovery = method.build_discovery(fields.variables)
        equations = discovery.find_equations(discovery.compute_weak_form(fields.samples[0]))
        return {name: set(equation.terms) for name, equation in equations.items()}

    method = load_method(name)
    # Loading the compiled loops belongs to the imports.
    fit(FieldSet.from_runs([BrioWu(nx=128).run()]))
    return fit


def compute_peer_arrays(fields: FieldSet, terms: list[Term]) -> list[np.ndarray]:
    """Each term's product as [*grid, time], the layout of both peers."""
    values = np.concatenate([chunk for _, chunk in fields.samples[0].iter_chunks()], axis=1)
    blocks = dict(
        zip(fields.variables.names, np.moveaxis(values, 1, -1).astype(float, "C"), strict=True)
    )
    return list(compute_products(terms, blocks, np.ones_like(blocks["rho"])))


def list_coordinates(fields: FieldSet) -> list[np.ndarray]:
    samples = fields.samples[0]
    space = [h * np.arange(n) for h, n in zip(samples.spacing, samples.shape, strict=True)]
    return [*space, np.linspace(samples.times[0], samples.times[-1], len(samples.times))]


def count_plain_rows(fields: FieldSet) -> int:
    return prod(load_method("wsindy_plain").windowing.build_layout(fields.samples[0], 0).counts)


def prepare_pysindy():
    peer = import_module("pysindy")

    def fit(fields: FieldSet) -> dict[str, set[Term]]:
        searches = build_mhd_searches(fields.variables.names, fields.variables.axes)
        # Its weak library differentiates only its inputs, so every product has to be one.
        inputs = list({Term(t.powers): 0 for t in searches["E"].library if t.powers})
        library = peer.WeakPDELibrary(
            function_library=peer.IdentityLibrary(),
            derivative_order=1,
            spatiotemporal_grid=np.stack(np.meshgrid(*list_coordinates(fields), indexing="ij"), -1),
            include_interaction=False,
            K=count_plain_rows(fields),
        )
        values = np.stack(compute_peer_arrays(fields, inputs), axis=-1)
        rows, rates = (
            np.asarray(library.fit_transform(values)),
            library.convert_u_dot_integral(values),
        )
        terms = [t.differentiate(d) for d in ("", *reversed(fields.variables.axes)) for t in inputs]
        found = {}
        for name, search in searches.items():
            indices = [index for index, term in enumerate(terms) if term in search.library]
            model = peer.STLSQ().fit(
                rows[:, indices], rates[:, inputs.index(Term(search.target.powers))]
            )
            found[name] = {terms[indices[index]] for index in np.flatnonzero(model.coef_)}
        return found

    return fit


def prepare_pywsindy(directory: str):
    sys.path.insert(0, directory)
    peer, torch = import_module("wsindy"), import_module("torch")

    def fit(fields: FieldSet) -> dict[str, set[Term]]:
        axes, found = [torch.tensor(x) for x in list_coordinates(fields)], {}
        derivatives = ["t", "", *fields.variables.axes]
        alpha = [[int(d == axis) for axis in (*fields.variables.axes, "t")] for d in derivatives]
        for name, search in build_mhd_searches(
            fields.variables.names, fields.variables.axes
        ).items():
            left = Term(search.target.powers)
            blocks = list(
                dict.fromkeys(
                    [left, *(t for t in search.library if t.degree == 1 and not t.derivative)]
                )
            )
            monomials = [t for t in search.library if not t.derivative]
            beta = [[t.factors.count(str(block)) for block in blocks] for t in monomials]
            first, *others = map(torch.tensor, compute_peer_arrays(fields, blocks))
            model = peer.WSINDy(
                first, alpha, beta, axes, others, s=[5] * len(axes), verbosity=False
            )
            model.build_lhs(name)
            model.set_library(*model.create_default_library())
            terms = [
                t.differentiate(d) for d in derivatives[1:] for t in monomials if t.powers or not d
            ]
            found[name] = {terms[index] for index in np.flatnonzero(model.MSTLS())}
        return found

    return fit


def measure_tool(prepare, path: Path, noise: float) -> tuple[float, float, float, str]:
    fit = prepare()
    imports = psutil.Process().memory_info().rss
    fields = FieldSet.from_runs([closures.open_run(path)]).with_noise(noise, [0, 0])
    fields.samples[0].compute_ranges()
    wall, cpu = perf_counter(), process_time()
    found = fit(fields)
    wall, cpu = perf_counter() - wall, process_time() - cpu
    exact = sum(
        found[name] == set(terms) for name, terms in build_known_equations(fields.variables).items()
    )
    memory = (1024 * getrusage(RUSAGE_SELF).ru_maxrss - imports) / 1e6
    return wall, cpu, memory, f"{exact} of {len(found)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--noise", type=float, default=0.05)
    parser.add_argument("--pysindy", action="store_true")
    parser.add_argument("--pywsindy", metavar="DIRECTORY")
    arguments = parser.parse_args()
    tools = {name: partial(prepare_ours, name) for name in ("wsindy_plain", "wsindy")}
    if arguments.pysindy:
        tools["pysindy"] = prepare_pysindy
    if arguments.pywsindy:
        tools["PyWSINDy"] = partial(prepare_pywsindy, arguments.pywsindy)

    print(f"{'':14}{'wall s':>8}{'CPU s':>8}{'MB':>7}{'ratio':>7}  exact")
    plain = None
    for name, prepare in tools.items():
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            wall, cpu, memory, exact = process.submit(
                measure_tool, prepare, arguments.run, arguments.noise
            ).result()
        plain = plain or wall
        print(
            f"{name:14}{wall:8.2f}{cpu:8.2f}{memory:7.0f}{wall / plain:7.1f}  {exact}", flush=True
        )


if __name__ == "__main__":
    main()
