"""One self-contained HTML page."""

import base64
from collections.abc import Mapping
from io import BytesIO

from jinja2 import Environment, PackageLoader

from closures.report.content import Report, format_cell

# Beyond these, typesetting takes seconds and the result is too wide to read.
_MAX_LATEX_LENGTH, _MAX_TYPESET_COUNT = 1200, 24

_TEMPLATES = Environment(
    loader=PackageLoader("closures.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters["format_cell"] = format_cell
_TEMPLATES.filters["base64"] = lambda data: base64.b64encode(data).decode()


def render_page(
    report: Report, images: Mapping[str, bytes], title: str, command: str, config: str = ""
) -> str:
    """Return the page. `images` are PNG files by caption, or GIFs if that ends in .gif."""
    return _TEMPLATES.get_template("page.html.j2").render(
        title=title,
        command=command,
        config=config,
        tables=report.tables,
        notes=report.notes,
        formulas=[
            (formula, _typeset_latex(formula.latex) if index < _MAX_TYPESET_COUNT else None)
            for index, formula in enumerate(report.formulas)
        ],
        images=images,
    )


def _typeset_latex(latex: str) -> bytes | None:
    """Return an SVG image, so that the page needs neither scripts nor the network."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.mathtext import math_to_image

    if len(latex) > _MAX_LATEX_LENGTH:
        return None
    image = BytesIO()
    try:
        math_to_image(f"${latex}$", image, FontProperties(size=12), format="svg")
    except ValueError:
        return None
    return image.getvalue()
