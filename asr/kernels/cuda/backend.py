"""The kernel interface on a GPU, in plain torch."""

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.kernels.reference import Kernels, Matrix, Norm

ALIGNED_OUTPUTS = 8  # cuBLAS keeps its fast kernels for rows that fill whole 16 bytes


class GpuKernels(Kernels):
    """Matrices and pages are in `dtype`. Rows stay float32 between them, so norms and residual sums lose nothing."""

    kind = "torch"
    on_gpu = True

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype
        self.name = f"{str(dtype).removeprefix('torch.')}-{device.type}-{self.kind}"

    def upload(self, tensor: Tensor) -> Tensor:
        # The driver has taken its copy of unpinned memory by the time this returns, so the source may then change.
        return tensor.to(self.device, non_blocking=True)

    def synchronise(self) -> None:
        torch.cuda.synchronize()

    def pack(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        weight, bias = self.upload(weight.to(self.dtype)), self.upload(bias.to(self.dtype))
        if extra := -len(weight) % ALIGNED_OUTPUTS:
            return F.pad(weight, (0, 0, 0, extra)), F.pad(bias, (0, extra))
        return weight, bias

    def linear(
        self, rows: Tensor, matrix: Matrix, norm: Norm | None = None, gelu: bool = False, residual: Tensor | None = None
    ) -> Tensor:
        out = F.linear((norm(rows) if norm else rows).to(self.dtype), matrix.weight, matrix.bias)
        if len(matrix.weight) > matrix.outputs:
            out = out[:, : matrix.outputs].contiguous()
        if gelu:
            out = F.gelu(out)
        if residual is not None:
            return out + residual
        return out if gelu or matrix.feeds_attention else out.float()
