"""The export verb and each format, in the default units and axes."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import closures
from closures.export.writer import export_closure
from tests.plasmas import make_synthetic_fields

FORMAT_1 = Path(__file__).parents[1] / "fixtures/checkpoints-format-1"
LOCAL = {
    "nn_boost": ("model.closure.members=2", "data.target=both"),
    "invariant": (),
    "sr_lab": ("model.closure.blocks=[n,vx,Ey,Bx]",),
    "sr_invariant": (),
    "le": (),
}
FORMULAS = ("sr_lab", "sr_invariant", "le")


@pytest.fixture
def export(cli, trained, tmp_path):
    """Export a closure, and return the file, some inputs and the result of `predict` for them."""

    def run(experiment, name, *overrides, shape=(11,)):
        checkpoint = trained(experiment, *LOCAL.get(experiment, ()))
        code, output = cli("export", f"ckpt={checkpoint}", f"out={name}", *overrides)
        assert code == 0, output
        assert "unfinished" not in output
        closure = closures.load_closure(checkpoint)
        fields = make_synthetic_fields(np.random.default_rng(1), shape)
        if closure.is_local:
            fields["B"][:, 0] = fields["n"][1] = 0
        inputs = {name: fields[name].astype(np.float32) for name in closure.inputs}
        periodic = (False, False) if "grid.periodic=[no,no]" in overrides else None
        return tmp_path / name, inputs, closure.predict(inputs, (0.15, 1.1), periodic)

    return run


@pytest.mark.parametrize("experiment", LOCAL)
@pytest.mark.parametrize("suffix", ["c", "f90"])
def test_compiled_source_matches_predict(export, assert_export_gives, experiment, suffix):
    assert_export_gives(*export(experiment, f"p.{suffix}", "name=my_pressure"), name="my_pressure")


@pytest.mark.parametrize("experiment", FORMULAS)
def test_sympy_matches_predict(export, assert_export_gives, experiment):
    assert_export_gives(*export(experiment, "formula.py"))


def test_latex_has_the_true_formula(export):
    text = export("sr_lab", "formula.tex")[0].read_text()
    assert r"p_\parallel &= - 0.015 B_x^{2} + 0.02 n^{2} + 0.01" in text


@pytest.mark.parametrize("experiment", ["nn_boost", "sr_lab", "invariant", "nonlocal"])
@pytest.mark.parametrize("suffix", ["pt2", "onnx"])
def test_graph_matches_predict(export, assert_export_gives, experiment, suffix):
    grid = ["grid.shape=[12,9]", "grid.spacing=[0.15,1.1]"]
    grid += ["grid.periodic=[no,no]"] * (suffix == "pt2")
    shape = (12, 9) if experiment == "nonlocal" else (11,)
    path, inputs, expected = export(experiment, f"net.{suffix}", *grid, shape=shape)
    assert [file.name for file in path.parent.iterdir()] == [path.name]
    assert_export_gives(path, inputs, expected)


@pytest.mark.parametrize("name", ["le", "sr_boost", "nn_boost", "invariant", "sr_invariant"])
def test_format_1_checkpoint_exports_its_recorded_predictions(assert_export_gives, tmp_path, name):
    recorded = np.load(FORMAT_1 / "predictions.npz")
    export_closure(FORMAT_1 / f"{name}.ckpt", tmp_path / "old.c")
    names = closures.load_closure(FORMAT_1 / f"{name}.ckpt").inputs
    expected = {k.partition("/")[2]: x[0] for k, x in recorded.items() if k.startswith(f"{name}/")}
    assert_export_gives(tmp_path / "old.c", {k: recorded[k][..., 0, :] for k in names}, expected)


@pytest.mark.parametrize(
    ("checkpoint", "overrides", "message"),
    [
        ("nonlocal", ["out=a.c"], "Export it as torch or onnx"),
        ("invariant", ["out=a.tex"], "LaTeX takes formulas"),
        ("le", ["out=a.txt"], "names no format"),
        ("le", ["out=a.c", "format=cpp"], "format=cpp is not valid"),
        ("le", ["out=a.c", "name=exp"], "name=exp is not valid"),
        ("le", ["out=a.c", "units=cgs"], "units=cgs is not valid"),
        ("le", ["out=a.c", "units=files"], "Set data.path"),
        ("le", ["out=a.c", "units=si", "axes=run"], "n0, its density unit"),
        ("le", ["out=a.c", "n0=1e18"], "only to units=si"),
        ("le", ["out=a.c", "data.reference.n=-1"], "data.reference.n=-1 is not valid"),
        ("le", ["out=a.c", "data.reference=3"], "data.reference=3 is not valid"),
        ("le", ["out=a.c", "data.path=[a,b]"], "data.path=['a', 'b'] is not valid"),
        ("le", ["out=a.c", "data.species=ions"], "data.species=ions has no run"),
        ("le", ["out=a.c", "+nme=f"], "nme is not a known key"),
        ("le", ["out=existing.c"], "overwrite=true"),
        ("nonlocal", ["out=a.onnx", "grid.shape=[8]"], "grid.spacing"),
        ("nonlocal", ["out=a.onnx", "grid.spacing=[nan,1]"], "grid.spacing=nan is not valid"),
        ("nonlocal", ["out=a.onnx", "grid.shape=[1000000,1000000]"], "of memory"),
    ],
)
def test_export_rejects_invalid_options(cli, tmp_path, checkpoint, overrides, message):
    (tmp_path / "existing.c").write_text("existing")
    code, output = cli("export", f"ckpt={FORMAT_1 / checkpoint}.ckpt", *overrides)
    assert (code, message in output) == (1, True), output
    assert [file.read_text() for file in tmp_path.iterdir()] == ["existing"]


@pytest.mark.parametrize(
    "out", ["job/checkpoints/last.ckpt", "link.c", "run.h5", "export_plugin.py"]
)
def test_export_never_replaces_an_input(cli, tmp_path, synthetic_store, out):
    (tmp_path / "job/checkpoints").mkdir(parents=True)
    shutil.copy(FORMAT_1 / "le.ckpt", tmp_path / "job/checkpoints/last.ckpt")
    shutil.copy(synthetic_store, tmp_path / "run.h5")
    (tmp_path / "link.c").symlink_to("job/checkpoints/last.ckpt")
    (tmp_path / "export_plugin.py").write_text("")
    before = (tmp_path / out).read_bytes()
    plugins = ["plugins=export_plugin.py"] * out.endswith(".py")
    arguments = ("ckpt=job", "data.path=run.h5", "format=c", "overwrite=true", *plugins)
    code, output = cli("export", f"out={out}", *arguments)
    assert (code, "is an input" in output) == (1, True), output
    assert (tmp_path / out).read_bytes() == before


def test_unfinished_checkpoint_is_named_in_the_export(tmp_path):
    checkpoint = torch.load(FORMAT_1 / "le.ckpt", weights_only=True)
    checkpoint["closures"]["finished"] = False
    torch.save(checkpoint, tmp_path / "unfinished.ckpt")
    assert "unfinished fit" in export_closure(tmp_path / "unfinished.ckpt", tmp_path / "a.c")
    assert "unfinished fit" in (tmp_path / "a.c").read_text()


def test_damaged_checkpoint_is_refused(tmp_path):
    content = bytearray((FORMAT_1 / "nn_boost.ckpt").read_bytes())
    weights = closures.load_closure(FORMAT_1 / "nn_boost.ckpt").network.weights[1]
    start = content.index(weights.detach().numpy().tobytes())
    content[start : start + 64] = bytes(64)
    (tmp_path / "damaged.ckpt").write_bytes(content)
    with pytest.raises(closures.InputError, match="is damaged"):
        export_closure(tmp_path / "damaged.ckpt", tmp_path / "a.c")
    assert not (tmp_path / "a.c").exists()
