import json

import pytest

from closures.report.equations import build_equation_report
from closures.sparse.equation import Equation
from closures.sparse.terms import Term
from closures.sparse.trust import Verdict

FLUX = Term.of("rho", "vx", derivative="x")
TRUSTED = Verdict("", 0.03, 0.004, 0.009, {"d_x(rho vx)": [-1.05, -0.99]})
EQUATIONS = {
    "rho": Equation(Term.of("rho", derivative="t"), {FLUX: -1.02}, 0.01, TRUSTED, {"rows": 9}),
    "q": Equation(Term.of("q", derivative="t"), {}, 1.0, Verdict("No term."), {}, [{FLUX: 2.0}]),
}


def test_only_equations_with_a_known_form_are_scored():
    report = build_equation_report(EQUATIONS, {"rho": {FLUX: -1.0}, "absent": {}}, {"rho": r"\rho"})
    document = json.loads(json.dumps(report.documents["equations"]))
    assert document["rho"]["terms"] == {"d_x(rho vx)": -1.02}
    assert (document["rho"]["exact"], document["rho"]["rows"]) == (True, 9)
    assert "exact" not in document["q"]
    assert report.metrics["equations/mean_coefficient_error"] == pytest.approx(0.02)
    assert report.formulas[0].latex.startswith(r"\partial_{t}(\rho) = -1.02")
    assert {len(row) for row in report.tables[0].rows} == {len(report.tables[0].header)}


def test_verdicts_and_alternatives_reach_the_document_tables_and_notes():
    report = build_equation_report(EQUATIONS)
    rho, q = report.documents["equations"].values()
    assert (rho["trusted"], rho["drift"], rho["excess_residual"]) == (True, 0.03, 0.004)
    assert (q["trusted"], q["reason"], q["alternatives"]) == (False, "No term.", [{str(FLUX): 2}])
    assert report.tables[2].rows == [["rho", "d_x(rho vx)", "-1.05", "-0.99"]]
    assert report.notes == [
        "q is not trusted. No term.",
        "Equally good for q: d_t(q) = 2 d_x(rho vx)",
    ]
