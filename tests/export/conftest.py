import ctypes
import runpy
import shutil
import subprocess

import numpy as np
import pytest
import sympy
import torch


def find_compiler(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def evaluate_c(path, inputs, outputs, name="closure"):
    flags = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-shared", "-fPIC"]
    library = path.with_suffix(".so")
    subprocess.run([find_compiler("cc"), *flags, path, "-o", library, "-lm"], check=True)
    function = getattr(ctypes.CDLL(str(library)), name)
    results = {key: np.empty(len(inputs["n"])) for key in outputs}
    for cell in range(len(inputs["n"])):
        n, *vectors = (values[..., cell].tolist() for values in inputs.values())
        pointers = [ctypes.c_void_p(values[cell:].ctypes.data) for values in results.values()]
        function(ctypes.c_double(n), *((ctypes.c_double * 3)(*x) for x in vectors), *pointers)
    return results


def evaluate_fortran(path, inputs, outputs, name="closure"):
    path.with_name("main.f90").write_text(f"""
        use {name}_module
        double precision :: n, v(3), E(3), B(3), p_par, p_perp
        do i = 1, {len(inputs["n"])}
          read *, {", ".join(inputs)}
          call {name}({", ".join([*inputs, *outputs])})
          print *, {", ".join(outputs)}
        end do
        end
    """)
    command = [find_compiler("gfortran"), "-std=f2003", "-Werror", path, "main.f90"]
    subprocess.run(command, cwd=path.parent, check=True)
    cells = "\n".join(" ".join(map(str, row)) for row in np.vstack([*inputs.values()]).T.tolist())
    text = subprocess.check_output([path.with_name("a.out")], input=cells, text=True)
    return dict(zip(outputs, np.loadtxt(text.splitlines(), ndmin=2).T, strict=True))


def evaluate_sympy(path, inputs, outputs):
    module = runpy.run_path(path)
    names = [name + axis for name in inputs for axis in ([""] if name == "n" else "xyz")]
    rows = np.vstack([*inputs.values()]).astype(float)
    return {key: sympy.lambdify(sympy.symbols(names), module[key])(*rows) for key in outputs}


def evaluate_torch(path, inputs, outputs):
    tensors = [torch.tensor(values, dtype=torch.float32) for values in inputs.values()]
    return {key: x.numpy() for key, x in torch.export.load(path).module()(*tensors).items()}


def evaluate_onnx(path, inputs, outputs):
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    results = session.run(None, {name: x.astype(np.float32) for name, x in inputs.items()})
    return dict(zip([output.name for output in session.get_outputs()], results, strict=True))


@pytest.fixture
def assert_export_gives(monkeypatch):
    """Compile or load an export, evaluate it on `inputs`, and compare it with `expected`."""
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    evaluators = {
        ".c": evaluate_c,
        ".f90": evaluate_fortran,
        ".py": evaluate_sympy,
        ".pt2": evaluate_torch,
        ".onnx": evaluate_onnx,
    }

    def assert_gives(path, inputs, expected, **options):
        results = evaluators[path.suffix](path, inputs, list(expected), **options)
        assert list(results) == list(expected)
        for name, values in expected.items():
            tolerance = 1e-5 * np.abs(values).max()
            np.testing.assert_allclose(results[name], values, rtol=1e-4, atol=tolerance)

    return assert_gives
