"""Convolution over clips of any length."""

import torch
from torch import Tensor


def convolve(
    maps: Tensor, weight: Tensor, bias: Tensor | None, stride: int = 1, padding: tuple[int, ...] = (0,), groups: int = 1
) -> Tensor:
    """Convolve [clips, channels, ...] as `conv1d` or `conv2d` does, but never in cuDNN, which plans each new shape."""
    # Those two call this with flags that belong to the whole process, and so are not ours to change.
    return torch._convolution(
        maps,
        weight,
        bias,
        stride=(stride,),
        padding=padding,
        dilation=(1,),
        transposed=False,
        output_padding=(0,),
        groups=groups,
        benchmark=False,
        deterministic=False,
        cudnn_enabled=False,
        allow_tf32=False,
    )
