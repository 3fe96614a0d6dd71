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


def convolve_depthwise(rows: Tensor, taps: Tensor, bias: Tensor | None = None) -> Tensor:
    """Convolve each channel with its own centred filter: [clips, rows, channels] -> [clips * rows, channels].

    `taps` is [taps, channels].
    """
    # Seen as a picture one pixel high, the rows are already in the channels-last layout that torch is quickest with.
    pictures = rows[:, None].permute(0, 3, 1, 2)
    convolved = convolve(pictures, taps.T[:, None, None], bias, padding=(0, len(taps) // 2), groups=taps.shape[1])
    return convolved[:, :, 0].mT.contiguous().flatten(0, 1)


def halve(maps: Tensor, taps: Tensor, bias: Tensor | None) -> Tensor:
    """Apply each channel's filter of 3 by 3 at every second frame and bin: [frames, bins, channels], and the same.

    `taps` is [3, 3, channels]. Maps with one channel give it to every filter.
    """
    pictures, weight = maps[None].permute(0, 3, 1, 2), taps.permute(2, 0, 1)[:, None]
    return convolve(pictures, weight, bias, stride=2, padding=(1, 1), groups=maps.shape[2])[0].permute(1, 2, 0)
