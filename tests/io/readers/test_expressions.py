import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from closures.io.readers.expressions import ExpressionError, evaluate_expression

VARIABLES = {"x": 0.5, "y": np.array([-1.0, 4.0])}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-2^2 + 3*4/6 - 1 - 1", -4),
        ("2**-1*4", 2),
        ("2^3^2", 512),
        ("1.5d1 + .5E-1 + 2.", 17.05),
        ("if(y > 0 && x != 1, sqrt(y), -x)", [-0.5, 2]),
        ("(y < 0 or y > 5) + (x >= 0.5)", [2, 1]),
        ("r = x*x; s = r + 1; s*y", [-1.25, 5]),
        ("atan2(x, -x) + heaviside(0, x)", 0.75 * math.pi + 0.5),
        ("nint(2.5) + int(-1.7) + modulo(-1, 3) + fmod(-1, 3)", 3),
        ("rect(x) + step(y) + max3(1, y, 2)", [3, 6]),
    ],
)
def test_expression_matches_closed_form(text, expected):
    np.testing.assert_allclose(evaluate_expression(text, VARIABLES.__getitem__), expected)


def test_osiris_powers_are_integer_and_left_associative():
    assert evaluate_expression("2^3^2 + 9^0.5 + pow(9, 0.5)", VARIABLES.__getitem__, True) == 68


@given(st.lists(st.tuples(st.sampled_from("+-"), st.integers(1, 9), st.integers(1, 9)), min_size=1))
def test_division_binds_more_tightly_than_addition(terms):
    text = "".join(f"{sign}{a}/{b}" for sign, a, b in terms)
    expected = sum(int(f"{sign}{a}") / b for sign, a, b in terms)
    assert evaluate_expression(text, VARIABLES.__getitem__) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "incomplete"),
        ("sin(x", "incomplete"),
        ("x y", "'y' is unexpected"),
        ("z + 1", "z is not defined"),
        ("sin(x, x)", "function sin of 2 values"),
        ("print(1)", "function print"),
        ("x.real", "unexpected"),
        ("0 < x < 1", "chained comparison"),
        ("(" * 5000 + "1" + ")" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:12],
)
def test_text_outside_the_grammar_is_rejected(text, message):
    with pytest.raises(ExpressionError, match=message):
        evaluate_expression(text, VARIABLES.__getitem__)
