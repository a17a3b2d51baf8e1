"""A GIF of a fluid run beside the PIC run."""

from io import BytesIO
from math import ceil

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from closures.io.run import Run, Snapshot
from closures.physics.pressure import compute_gyrotropic_pressures
from closures.report.figures import draw_plane

_MAX_FRAME_COUNT = 50


def render_side_by_side(pic: Run, fluid: Run) -> bytes:
    """Return a GIF of two runs with the same times, in the colour scales of `pic[-1]`."""
    figure = Figure((7.6, 6.2), dpi=80)
    canvas = FigureCanvasAgg(figure)
    last = _compute_maps(pic[-1])
    cells = figure.add_gridspec(
        2, len(last), left=0.05, right=0.97, top=0.9, bottom=0.09, wspace=0.08, hspace=0.05
    )
    images = {}
    for column, (name, values) in enumerate(last.items()):
        for row, label in enumerate(("PIC", "fluid")):
            axes = figure.add_subplot(cells[row, column], xticks=[], yticks=[])
            axes.set(title="" if row else name, ylabel="" if column else label)
            images[row, name] = draw_plane(
                axes,
                values,
                pic.grid,
                cmap="inferno",
                vmin=0,
                vmax=1.15 * values.max(),
                animated=True,
            )
        figure.colorbar(
            images[1, name], axes.inset_axes((0, -0.08, 1, 0.04)), orientation="horizontal"
        )
    title = figure.suptitle("", animated=True)
    # Axes and colour bars are drawn once; each frame repaints only the maps and the time.
    canvas.draw()
    background, frames = canvas.copy_from_bbox(figure.bbox), []
    for index in range(0, len(fluid), ceil(len(fluid) / _MAX_FRAME_COUNT)):
        canvas.restore_region(background)
        for row, run in enumerate((pic, fluid)):
            for name, values in _compute_maps(run[index]).items():
                if (row, name) in images:
                    images[row, name].set_data(values.T)
                    figure.draw_artist(images[row, name])
        title.set_text(f"t = {fluid.times[index]:.4g}")
        figure.draw_artist(title)
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        frames.append(image.quantize(method=Image.Quantize.FASTOCTREE))
    gif = BytesIO()
    frames[0].save(
        gif, "GIF", save_all=True, append_images=frames[1:], duration=150, loop=0, optimize=False
    )
    return gif.getvalue()


def _compute_maps(snapshot: Snapshot) -> dict[str, np.ndarray]:
    maps = {"n": snapshot["n"], "|B|": np.linalg.norm(snapshot["B"], axis=0)}
    if "P" in snapshot:
        maps["p_par"] = compute_gyrotropic_pressures(snapshot["P"], snapshot["B"])[0]
    return maps
