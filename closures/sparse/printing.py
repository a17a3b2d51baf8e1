"""Sums of terms as text and LaTeX."""

import re
from collections.abc import Callable, Mapping

from closures.sparse.terms import Term

_ESCAPES = {"\\": r"\backslash{}", "^": r"\wedge{}", "~": r"\sim{}", " ": r"\ "}


def format_text(model: Mapping[Term, float], digits: int = 4) -> str:
    return _format_signed_sum(model, lambda size: f"{size:.{digits}g}", str)


def format_latex(
    model: Mapping[Term, float], symbols: Mapping[str, str] | None = None, digits: int = 4
) -> str:
    """`symbols` maps building blocks to LaTeX. Other names are set upright, as plain text."""
    return _format_signed_sum(
        model,
        lambda size: format_latex_number(size, digits),
        lambda t: r"\," + format_term_latex(t, symbols),
    )


def format_term_latex(term: Term, symbols: Mapping[str, str] | None = None) -> str:
    def format_factor(name: str, power: int) -> str:
        symbol = (symbols or {}).get(name) or _format_upright(name)
        if power == 1:
            return symbol
        simple = re.fullmatch(r"\\?\w+(\{\w+\})?", symbol)
        return f"{symbol}^{{{power}}}" if simple else f"({symbol})^{{{power}}}"

    product = " ".join(format_factor(name, power) for name, power in term.powers) or "1"
    return rf"\partial_{{{''.join(term.derivative)}}}({product})" if term.derivative else product


def format_latex_number(value: float, digits: int = 4) -> str:
    mantissa, _, exponent = f"{value:.{digits}g}".partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa


def _format_upright(name: str) -> str:
    escaped = "".join(_ESCAPES.get(c, f"\\{c}" if c in "#$%&_{}" else c) for c in name)
    return escaped if len(name) == 1 else rf"\mathrm{{{escaped}}}"


def _format_signed_sum(
    model: Mapping[Term, float], number: Callable[[float], str], name: Callable[[Term], str]
) -> str:
    text = ""
    for term, coefficient in model.items():
        sign = "-" if coefficient < 0 else "+"
        text += f" {sign} " if text else sign.strip("+")
        text += number(abs(coefficient)) + ("" if term == Term() else f" {name(term)}")
    return text or "0"
