import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import ClassVar

import pytest

from closures import InputError
from closures.simulate.cache import ensure_simulated, get_store_path
from closures.simulate.pic.reconnection import Reconnection
from closures.simulate.problem import Problem, ResourceEstimate


@dataclass(frozen=True)
class FakeProblem(Problem):
    name, version, series = "fake", 1, None
    outputs: ClassVar[list] = []
    memory: int = 1000
    disk: int = 2_000_000

    def cost(self):
        return ResourceEstimate(300, self.memory, self.disk)

    def _write_store(self, out, overwrite, progress, device):
        self.outputs.append(out)
        for fraction in (0.01, 0.5, 1.0):
            time.sleep(0.03)
            progress(fraction)
        out.write_text("done")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    FakeProblem.outputs.clear()


def test_concurrent_jobs_simulate_once(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: ensure_simulated(FakeProblem()).read_text(), range(4)))
    assert results == ["done"] * 4
    assert FakeProblem.outputs == [ensure_simulated(FakeProblem())]
    assert FakeProblem.outputs[0].parent == tmp_path / "closures"


@pytest.mark.parametrize("version", ["version", "output_version"])
def test_the_key_depends_on_the_parameters_and_the_versions(monkeypatch, version):
    first = get_store_path(Reconnection())
    assert get_store_path(Reconnection(lx=48, window_times=[340, 230])) == first
    assert get_store_path(Reconnection(seed=2)) != first
    monkeypatch.setattr(Reconnection, version, getattr(Reconnection, version) + 1)
    assert get_store_path(Reconnection()) != first


@pytest.mark.parametrize(("progress", "lines"), [(True, ["fake: 50%", "fake: 100%"]), (False, [])])
def test_the_cost_and_progress_are_shown(capsys, progress, lines):
    ensure_simulated(FakeProblem(), progress)
    estimate = "It needs about 5 minutes, 1.0 kB of memory and 2.0 MB of disk."
    assert capsys.readouterr().err.splitlines()[1:] == [estimate, *lines]


@pytest.mark.parametrize("resource", ["memory", "disk"])
def test_a_run_that_exceeds_a_resource_is_refused_before_it_starts(resource, tmp_path):
    with pytest.raises(InputError, match=f"1.0 EB of {resource}"):
        FakeProblem(**{resource: 10**18}).simulate(tmp_path / "run.h5")
    assert not FakeProblem.outputs
