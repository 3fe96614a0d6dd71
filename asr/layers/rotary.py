"""Rotary positions. Dimension i of a head rotates together with dimension i + head_dim / 2."""

from typing import NamedTuple

import torch
from torch import Tensor


class Rotation(NamedTuple):
    """The rotation of one step's tokens, each [tokens, 1, head_dim]. Every layer reuses them."""

    cosines: Tensor
    signed_sines: Tensor

    def __call__(self, heads: Tensor) -> Tensor:
        """[tokens, heads, head_dim], rotated."""
        partners = heads.roll(heads.shape[2] // 2, dims=2)
        return partners.mul_(self.signed_sines).addcmul_(heads, self.cosines)


class Rotary:
    def __init__(self, head_dim: int, base: float, device: torch.device | None = None) -> None:
        self.radians_per_position = (1 / base ** (torch.arange(0, head_dim, 2) / head_dim)).to(device)

    def at(self, positions: Tensor) -> Rotation:
        angles = positions[:, None, None] * self.radians_per_position
        cosines, sines = angles.cos(), angles.sin()
        return Rotation(torch.cat([cosines, cosines], dim=2), torch.cat([-sines, sines], dim=2))
