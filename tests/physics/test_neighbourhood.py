import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from closures.physics.coarsening import CoarseGrid
from closures.physics.field_lines import average_along_field_lines
from closures.physics.smoothing import Smoother


@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize("cells", [(20, 15), (80, 45), (451, 15)])
def test_a_gaussian_damps_a_wave_by_its_transform(periodic, cells):
    spacing = (10 / cells[0], 6 / cells[1])
    x, y = torch.meshgrid(
        *((torch.arange(n).double() + 0.5) * h for n, h in zip(cells, spacing, strict=True)),
        indexing="ij",
    )
    # Half waves fit between mirrors, and only whole ones in a periodic box.
    kx, ky = np.pi * np.array([4 / 10, 2 / 6] if periodic else [3 / 10, 1 / 6])
    wave, damping = (
        (torch.cos(kx * x) * torch.cos(ky * y))[None],
        np.exp(-(kx**2 + ky**2) * 0.7**2 / 2),
    )
    smoother = Smoother(0.7, spacing, (periodic,) * 2)
    assert_allclose(smoother.mean(wave), damping * wave, atol=1e-12)
    slopes = [
        -kx * torch.sin(kx * x) * torch.cos(ky * y),
        -ky * torch.cos(kx * x) * torch.sin(ky * y),
        0 * x,
    ]
    assert_allclose(smoother.gradient(wave)[:, 0], damping * torch.stack(slopes), atol=1e-12)


def test_the_mean_of_a_wave_along_straight_lines_is_a_sinc():
    x = 0.1 * torch.arange(200).double()
    k, direction = 2 * np.pi / 20, torch.tensor([0.6, 0.0, 0.8]).double()[:, None].expand(3, 200)
    for doubling, mean in enumerate(
        average_along_field_lines(
            torch.sin(k * x)[None, None], direction[None], 0.5, 5, [0.1], [True]
        )
    ):
        reach = k * 0.6 * 0.5 * 2**doubling
        assert_allclose(mean[0, 0], np.sin(reach) / reach * torch.sin(k * x), atol=3e-3)


def test_closed_lines_average_round_their_circle():
    x, y = torch.meshgrid(*[0.1 * torch.arange(-60, 61).double()] * 2, indexing="ij")
    radius = torch.hypot(x, y)
    direction = torch.stack([-y, x, 0 * x]) / radius.clamp_min(1e-9)
    *_, (mean,) = average_along_field_lines(
        torch.stack([radius, x])[None], direction[None], np.pi / 16, 6, [0.1] * 2, [False] * 2
    )
    # An arc of 4 pi each way is one whole turn at radius 4.
    ring = (radius - 4).abs() < 0.01
    assert_allclose(mean[0][ring], 4, atol=0.03)
    assert_allclose(mean[1][ring], 0, atol=0.03)


@pytest.mark.parametrize("periodic", [True, False])
def test_a_coarse_grid_takes_cell_means_and_interpolates_between_them(periodic):
    grid = CoarseGrid(0.4, (203, 5), (0.1, 0.3), (periodic, True))
    assert (grid.shape, grid.spacing) == ((51, 5), pytest.approx([20.3 / 51, 0.3]))

    def cell_means(cells):
        phase = (torch.arange(cells, dtype=torch.float64) + 0.5) / cells
        return (np.sinc(1 / cells) * torch.sin(2 * torch.pi * phase))[:, None].expand(-1, 5)

    assert_allclose(grid.mean(cell_means(203)), cell_means(51), atol=1e-3)
    inside = slice(None) if periodic else slice(2, -2)
    assert_allclose(grid.interpolate(cell_means(51))[inside], cell_means(203)[inside], atol=3e-3)
