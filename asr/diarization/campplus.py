"""The CAM++ speaker embedding network, from its makers' checkpoint (3D-Speaker)."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

BLOCKS = ((12, 1), (24, 2), (16, 2))  # dense layers, and their dilation
CONTEXT_FRAMES = 100


class CamPlusPlus:
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._weights = weights

    @torch.inference_mode()
    def __call__(self, features: Tensor) -> Tensor:
        """[clips, frames, bins] -> [clips, dimensions]."""
        hidden = self._front_end(features.mT[:, None]).flatten(1, 2)  # [clips, channels, frames]
        hidden = self._conv1d(hidden, "xvector.tdnn.linear", stride=2)
        hidden = self._activate(hidden, "xvector.tdnn.nonlinear")
        for block, (layers, dilation) in enumerate(BLOCKS, 1):
            for layer in range(1, layers + 1):
                grown = self._dense_layer(hidden, f"xvector.block{block}.tdnnd{layer}", dilation)
                hidden = torch.cat([hidden, grown], dim=1)
            transit = f"xvector.transit{block}"
            hidden = self._conv1d(self._activate(hidden, f"{transit}.nonlinear"), f"{transit}.linear")
        hidden = self._activate(hidden, "xvector.out_nonlinear")
        statistics = torch.cat([hidden.mean(2), hidden.std(2)], dim=1)[..., None]
        embeddings = self._conv1d(statistics, "xvector.dense.linear")
        return self._normalise(embeddings, "xvector.dense.nonlinear.batchnorm")[..., 0]

    def _front_end(self, image: Tensor) -> Tensor:
        """A small ResNet: [clips, 1, bins, frames] -> [clips, channels, bins / 8, frames]."""
        image = self._conv2d(image, "head.conv1", "head.bn1", 1).relu()
        for stage in (1, 2):
            for index, stride in enumerate((2, 1)):
                name = f"head.layer{stage}.{index}"
                inner = self._conv2d(image, f"{name}.conv1", f"{name}.bn1", stride).relu()
                if stride > 1:
                    image = self._conv2d(image, f"{name}.shortcut.0", f"{name}.shortcut.1", stride)
                image = (image + self._conv2d(inner, f"{name}.conv2", f"{name}.bn2", 1)).relu()
        return self._conv2d(image, "head.conv2", "head.bn2", 2).relu()

    def _dense_layer(self, hidden: Tensor, name: str, dilation: int) -> Tensor:
        """Return new channels, masked by the mean of the clip and of the frames nearby."""
        narrow = self._conv1d(self._activate(hidden, f"{name}.nonlinear1"), f"{name}.linear1")
        narrow = self._activate(narrow, f"{name}.nonlinear2")
        context = narrow.mean(2, keepdim=True) + F.avg_pool1d(narrow, CONTEXT_FRAMES, ceil_mode=True)
        context = self._conv1d(context, f"{name}.cam_layer.linear1").relu()
        mask = self._conv1d(context, f"{name}.cam_layer.linear2").sigmoid()  # [clips, channels, stretches]
        local = self._conv1d(narrow, f"{name}.cam_layer.linear_local", dilation=dilation)
        return local * mask[..., torch.arange(narrow.shape[2]) // CONTEXT_FRAMES]

    def _conv1d(self, hidden: Tensor, name: str, stride: int = 1, dilation: int = 1) -> Tensor:
        weight, bias = self._weights[f"{name}.weight"], self._weights.get(f"{name}.bias")
        return F.conv1d(hidden, weight, bias, stride, weight.shape[2] // 2 * dilation, dilation)

    def _conv2d(self, image: Tensor, name: str, norm: str, bin_stride: int) -> Tensor:
        weight = self._weights[f"{name}.weight"]
        return self._normalise(F.conv2d(image, weight, None, (bin_stride, 1), weight.shape[2] // 2), norm)

    def _activate(self, hidden: Tensor, name: str) -> Tensor:
        return self._normalise(hidden, f"{name}.batchnorm").relu_()

    def _normalise(self, hidden: Tensor, name: str) -> Tensor:
        mean, variance = self._weights[f"{name}.running_mean"], self._weights[f"{name}.running_var"]
        scale, shift = self._weights.get(f"{name}.weight"), self._weights.get(f"{name}.bias")
        return F.batch_norm(hidden, mean, variance, scale, shift)
