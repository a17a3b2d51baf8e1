"""Checkpoints of each format must keep giving the same pressures. Never rewrite the files."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import closures
from tests.plasmas import make_synthetic_arrays, make_synthetic_run, make_trainer

FIXTURES = Path(__file__).parents[1] / "fixtures"
FILES = sorted(FIXTURES.glob("checkpoints-format-*/*.ckpt"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name[-1]}-{file.stem}")
def test_a_released_checkpoint_predicts_as_before(file):
    recorded = np.load(file.with_name("predictions.npz"))
    expected = {k.split("/")[1]: x for k, x in recorded.items() if k.startswith(f"{file.stem}/")}
    module = closures.ClosureModule.load_from_checkpoint(file)
    for closure in (closures.load_closure(file), module.closure):
        predicted = closure.predict(recorded, (1.0, 1.5))
        assert predicted.keys() == expected.keys()
        for name, values in predicted.items():
            assert_allclose(values, expected[name], rtol=1e-4, atol=1e-8)


def test_a_checkpoint_of_format_1_tells_its_run_from_one_with_the_same_field():
    file = FIXTURES / "checkpoints-format-1/nonlocal.ckpt"
    module, arrays = closures.ClosureModule.load_from_checkpoint(file), make_synthetic_arrays()
    own, hot = make_synthetic_run(arrays), make_synthetic_run(arrays | {"P": 3 * arrays["P"]})
    own_outputs, hot_outputs = (
        make_trainer().predict(module, datamodule=closures.ClosureDataModule(run))
        for run in (own, hot)
    )
    assert (len(own_outputs), len(hot_outputs)) == (3, 9)
    expected = closures.load_closure(file).predict(own[8], own.spacing)["p_par"]
    assert_allclose(own_outputs[-1]["p_par"], expected, rtol=1e-5)
    assert_allclose(hot_outputs[-1]["p_par"], 3 * expected, rtol=1e-4)
