"""The kernel interface on a GPU, in plain torch."""

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.core.errors import MemoryBudgetError
from asr.kernels.reference import ACTIVATIONS, Activation, Kernels, Matrix, Norm

ALIGNED_OUTPUTS = 8  # cuBLAS keeps its fast kernels for rows that fill whole 16 bytes


class GpuKernels(Kernels):
    """Matrices and pages are in `dtype`. Rows stay float32 between them, so norms and residual sums lose nothing."""

    kind = "torch"
    on_gpu = True
    budget_bytes: int | None = None

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype
        self.name = f"{str(dtype).removeprefix('torch.')}-{device.type}-{self.kind}"

    def upload(self, tensor: Tensor) -> Tensor:
        # The driver has taken its copy of unpinned memory by the time this returns, so the source may then change.
        return tensor.to(self.device, non_blocking=True)

    def accelerator_bytes(self) -> int:
        """Return how much of the card's memory may be used."""
        _, total_bytes = torch.cuda.mem_get_info()
        return min(self.budget_bytes or total_bytes, total_bytes)

    def allocate(self, size_bytes: int) -> Tensor:
        return torch.empty(size_bytes, dtype=torch.uint8, device=self.device)

    def deallocate(self, memory: Tensor) -> None:
        memory.untyped_storage().resize_(0)
        torch.cuda.empty_cache()

    def recover(self, error: Exception) -> Exception:
        super().recover(error)
        torch.cuda.synchronize()
        if isinstance(error, torch.OutOfMemoryError):
            return MemoryBudgetError("the GPU ran out of memory; free some of it, or lower the memory budget")
        return error

    def pack(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        weight, bias = self.upload(weight.to(self.dtype)), self.upload(bias.to(self.dtype))
        if extra := -len(weight) % ALIGNED_OUTPUTS:
            return F.pad(weight, (0, 0, 0, extra)), F.pad(bias, (0, extra))
        return weight, bias

    def linear(
        self,
        rows: Tensor,
        matrix: Matrix,
        norm: Norm | None = None,
        activation: Activation = None,
        residual: Tensor | None = None,
    ) -> Tensor:
        out = F.linear((norm(rows) if norm else rows).to(self.dtype), matrix.weight, matrix.bias)
        if len(matrix.weight) > matrix.outputs:
            out = out[:, : matrix.outputs].contiguous()
        if activation:
            out = ACTIVATIONS[activation](out)
        if residual is not None:
            return out + residual
        return out if activation or matrix.feeds_attention else out.float()
