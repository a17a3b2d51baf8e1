from dataclasses import asdict, replace

import numpy as np
import pytest
from hydra.utils import instantiate
from omegaconf import OmegaConf

from closures import InputError, open_run
from closures.simulate.pic import driver
from closures.simulate.pic.corpus import CorpusDesign, create_member


@pytest.fixture(scope="module")
def members():
    return [create_member(member) for member in range(100)]


def test_the_config_lists_every_parameter_with_the_class_default(request, members):
    config = OmegaConf.load(request.config.rootpath / "conf/problem/corpus.yaml")
    assert instantiate(config, member=7) == members[7]
    del config._target_, config.member
    assert set(config) == set(asdict(CorpusDesign()))
    assert CorpusDesign(**config) == CorpusDesign()


def test_a_member_depends_only_on_the_seed_and_its_number(members, monkeypatch):
    monkeypatch.setattr(driver, "get_thread_count", lambda: 64)
    assert create_member(5) == members[5]
    assert create_member(5, seed=1) != members[5]
    assert len({member.seed for member in members}) == 100


def test_the_published_design_does_not_change(members):
    """A change to the draws or to the cost model would orphan every corpus made before it."""
    first = members[1]
    assert (first.name, first.mass_ratio, first.beta, first.nx) == ("harris", 40, 0.212, 128)
    assert sum(member.particles_per_cell * member.nx for member in members) == 1195960


def test_the_members_cover_the_ranges(members):
    assert {member.name for member in members} == {"reconnection", "harris", "turbulence"}
    ranges = {
        "b_guide": (0, 0.02, 0.9, 1),
        "beta": (0.03, 0.04, 0.8, 1),
        "mass_ratio": (1, 1, 70, 100),
        "temperature_ratio": (0.5, 0.6, 4, 5),
        "reference_field": (0.199, 0.25, 0.9, 1.005),
    }
    for key, (lowest, low, high, highest) in ranges.items():
        values = [getattr(member, key) for member in members]
        assert lowest <= min(values) <= low, key
        assert high <= max(values) <= highest, key


def test_each_member_is_resolved_and_within_the_budget(members, monkeypatch):
    monkeypatch.setattr(driver, "get_thread_count", lambda: 1)
    for member in members:
        debye_length = member.reference_field * np.sqrt(member.beta / 2)
        layout = member.series[None]
        assert max(member.grid.spacing) <= min(2.51 * debye_length, 0.4001)
        assert layout.grid.spacing == pytest.approx((0.8, 0.8))
        assert (layout.length, np.remainder(layout.grid.shape, 8).max()) == (41, 0)
        assert list(member.series) == [None]
        # The estimate includes 9 s of compilation.
        assert member.cost().seconds < 160


@pytest.mark.parametrize("key", ["beta", "temperature_ratio"])
def test_runs_near_the_benchmarks_are_excluded(key):
    """Without the exclusion, many of these draws would be near the benchmarks."""
    design = {"problems": ["reconnection"], "guide_ratio": (0.3, 0.5), "pair_fraction": 0}
    design |= {"field_strength": (0.45, 0.55), "beta": (0.2, 0.2), key: (0.07, 0.14)}
    if key == "temperature_ratio":
        design[key] = (0.35, 0.7)
    for member in (create_member(number, **design) for number in range(20)):
        beta = member.beta * (member.temperature_ratio if key == "temperature_ratio" else 1)
        guide_fields = np.array([member.b_guide, member.b_guide * 0.5 / member.b_reconn])
        assert abs(beta - 0.1) > 0.025 or np.abs(guide_fields - 0.2).min() > 0.03


def test_a_member_writes_both_species_with_their_heat_flux(tmp_path):
    member = create_member(3, box=(12.8, 12.8), mass_ratio=(2, 2), beta=(0.5, 0.5), dumps=400)
    replace(member, t_end=member.dump_every, particles_per_cell=8).simulate(tmp_path / "run.h5")
    for species in ("electrons", "ions"):
        run = open_run(tmp_path / "run.h5", species=species)
        assert run[1]["q"].shape == (3, 16, 16)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"member": -1}, "member=-1"),
        ({"beta": (1, 0.1)}, "beta=.* lower bound first"),
        ({"problems": ["blast"]}, "problems=blast"),
        ({"mass_ratio": (1836, 1836)}, "cpu_seconds=150.0 .* No reconnection run"),
    ],
)
def test_invalid_designs_are_rejected(changes, message):
    with pytest.raises(InputError, match=message):
        create_member(**{"member": 0} | changes)
