import json

import numpy as np
import pytest

from closures.sparse.equation import Equation, Score
from closures.sparse.factor import Factor
from closures.sparse.terms import Term
from closures.sparse.trust import Verdict

A, B, C = Term.of("a"), Term.of("a", "b", derivative="x"), Term()
TARGET = Term.of("a", derivative="t")


def test_equation_has_the_terms_and_residual_of_its_coefficients():
    columns = np.random.default_rng(0).normal(size=(20, 2))
    lab = Factor.from_rows(columns, 2 * columns[:, 1])
    equation = Equation.from_verdict(TARGET, [A, B], np.array([0, 1.9]), lab, Verdict("No."))
    assert (equation.terms, equation.trusted) == ({B: 1.9}, False)
    assert equation.lab_residual == pytest.approx(0.05)


def test_record_survives_json():
    verdict = Verdict("", 0.1, 0.02, 0.03, {"1": [1.9, 2.1]})
    equation = Equation(TARGET, {B: -1.5, C: 2.0}, 0.1, verdict, {"rows": 3}, [{A: 1.0}])
    assert Equation.from_record(json.loads(json.dumps(equation.to_record()))) == equation
    assert str(equation) == "d_t(a) = -1.5 d_x(a b) + 2"


@pytest.mark.parametrize("trusted", [True, False])
def test_record_of_format_1_keeps_its_flag(trusted):
    record = {"target": [["a"], ["t"]], "terms": [[["a"], [], 2.0]], "lab_residual": 0.1}
    equation = Equation.from_record(record | {"trusted": trusted, "details": {}})
    assert (equation.terms, equation.trusted) == ({A: 2.0}, trusted)


def test_score_counts_missing_and_extra_terms():
    score = Score.from_terms({A: 2.2, C: 1.0}, {A: 2.0, B: -1.0})
    assert (score.missing, score.extra, score.exact) == ((B,), (C,), False)
    assert (score.tpr, score.mean_error, score.max_error) == pytest.approx((1 / 3, 0.55, 1))
    assert Score.from_terms({A: 5.0}, {A: 2.0}).exact
