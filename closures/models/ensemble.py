"""Ensembles of small fully connected networks."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
import torch
from jaxtyping import Float
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from closures.physics.reference_state import PLASMA_PARAMETERS
from closures.runtime.validation import Count

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "silu": functional.silu,
    "tanh": torch.tanh,
}


Activation = Literal["relu", "silu", "tanh"]
HiddenWidths = Annotated[Sequence[Annotated[Count, Field(le=2048)]], Field(max_length=16)]
MemberCount = Annotated[Count, Field(le=256)]
CONDITION_COUNT = len(PLASMA_PARAMETERS)


class Network(nn.Module):
    """`members` independent MLPs, evaluated as one batched matrix product.

    The input is `input_count` features, which are standardised, followed by the conditions of
    `BaseClosure.compute_conditions`, whose weights start at zero. Member m starts from the
    weights of a single network with seed + m.
    """

    mean: Tensor
    spread: Tensor

    def __init__(
        self,
        input_count: int,
        hidden: Sequence[int],
        output_count: int,
        activation: Activation,
        members: int,
        seed: int,
    ) -> None:
        super().__init__()
        self.activation, self.input_count = activation, input_count
        generators = [np.random.default_rng([seed + member, 1]) for member in range(members)]

        def draw_parameter(rows: int, columns: int, fan_in: int) -> Tensor:
            values = np.stack([random.uniform(-1, 1, (rows, columns)) for random in generators])
            return torch.from_numpy(values / fan_in**0.5).float()

        shapes = list(pairwise([input_count, *hidden, output_count]))
        weights = [draw_parameter(rows, fan_in, fan_in) for fan_in, rows in shapes]
        weights[0] = functional.pad(weights[0], (0, CONDITION_COUNT))
        self.weights = nn.ParameterList(weights)
        self.biases = nn.ParameterList(draw_parameter(rows, 1, fan_in) for fan_in, rows in shapes)
        self.register_buffer("mean", torch.zeros(input_count + CONDITION_COUNT, 1))
        self.register_buffer("spread", torch.ones(input_count + CONDITION_COUNT, 1))

    def standardise(self, inputs: Float[Tensor, "inputs cells"]) -> None:
        """Take the mean and standard deviation of each feature from `inputs`."""
        features = inputs[: self.input_count].double()
        spread, mean = torch.std_mean(features, dim=1, keepdim=True, correction=0)
        self.mean[: self.input_count] = mean
        # A feature that is constant in the training data gets no influence on other data.
        self.spread[: self.input_count] = torch.where(spread > 1e-6 * mean.abs(), spread, torch.inf)

    def forward(
        self, inputs: Float[Tensor, "inputs cells"]
    ) -> Float[Tensor, "members outputs cells"]:
        values = (inputs - self.mean) / self.spread
        layers = zip(self.weights.parameters(), self.biases.parameters(), strict=True)
        for depth, (weight, bias) in enumerate(layers):
            values = (
                ACTIVATIONS[self.activation](values) if depth else values.expand(len(bias), -1, -1)
            )
            values = torch.baddbmm(bias, weight, values)
        return values
