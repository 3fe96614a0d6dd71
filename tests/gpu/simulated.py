"""A stand-in for a CUDA card, to find without one the mistakes that only a card would show.

Its tensors are ordinary CPU tensors whose storage carries a mark. They say that they are on "cuda", refuse to mix with
unmarked ones, and count against the card's memory. Whatever would make the host wait is reported as torch reports it,
and is refused while a graph is recorded. A graph is replayed call by call on the tensors it was recorded with, so it
goes stale as a real one would. As in torch, cuBLAS has a workspace for each stream, which goes with any graph that was
captured on it. It knows nothing of the order of streams, of speed, or of the arithmetic of CUDA's libraries.
"""

import contextlib
import functools
import warnings
import weakref

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from asr.engine.engine import EngineThread
from asr.kernels.cuda import paged
from asr.kernels.cuda.fused import TritonKernels

CUDA = torch.device("cuda")
WAITING = {"tolist", "item", "__float__", "__int__", "__bool__", "__index__", "nonzero", "equal", "bincount", "unique"}
CONVOLUTIONS = {"conv1d", "conv2d", "_convolution"}
ONE_DTYPE = {*CONVOLUTIONS, "layer_norm", "linear", "scaled_dot_product_attention"}  # a CPU is more lenient with some
MOVING_PARAMETERS = {"_has_compatible_shallow_copy_type", "__set__"}  # how `Module.to` swaps their data
PLACE_PROPERTIES = {"device": CUDA, "is_cuda": True, "is_cpu": False}


def _leaves(value):
    if isinstance(value, list | tuple):
        return [leaf for each in value for leaf in _leaves(each)]
    return _leaves(list(value.values())) if isinstance(value, dict) else [value]


def _tensors(*values):
    return [leaf for leaf in _leaves(values) if isinstance(leaf, Tensor)]


def on_card(tensor):
    with torch._C.DisableTorchFunction():
        return hasattr(tensor.untyped_storage(), "on_card")


def _slots(spans):
    """The page and the row of every slot that these spans cover."""
    slots = [(page, first + row) for page, first, rows, times in spans.tolist() for row in [*range(rows)] * times]
    return torch.tensor(slots, dtype=torch.int64).view(-1, 2).T


def _write(pages, spans, keys, values):
    page, row = _slots(spans)
    pages[page, :, :, row] = torch.stack([keys, values], dim=1)[: len(page)].to(pages.dtype)


def _attend(out, queries, pages, groups, spans, causal):
    """Attention by its definition, in float64. It shares no code with the reference kernels that it is checked by."""
    for first_query, count, first_span, span_count in groups[groups[:, 1] > 0].tolist():
        page, row = _slots(spans[first_span : first_span + span_count])
        stored = pages[page, :, :, row].double()  # [rows, 2, kv heads, head_dim]
        keys, values = stored.repeat_interleave(queries.shape[1] // stored.shape[2], dim=2).unbind(1)
        own = slice(first_query, first_query + count)
        scores = torch.einsum("qhd,khd->hqk", queries[own].double(), keys) / keys.shape[2] ** 0.5
        if causal:
            positions = torch.arange(len(keys))
            scores.masked_fill_(positions > positions[-count:, None], -torch.inf)
        out[own] = torch.einsum("hqk,khd->qhd", scores.softmax(2), values).flatten(1)


class _Workspace:
    """It is freed with its last reference. A graph has only its address."""


class _Graph:
    def __init__(self, gpu):
        self.gpu, self.calls = gpu, []
        self.pool, self.workspaces = None, set()

    def replay(self):
        if not all(workspace() for workspace in self.workspaces):
            raise RuntimeError("an illegal memory access was encountered")
        self.gpu.replays += 1
        with torch._C.DisableTorchFunction():
            for call, recorded in self.calls:
                for old, new in zip(_tensors(recorded), _tensors(call()), strict=True):
                    if old.untyped_storage() is not new.untyped_storage():  # a view follows its base by itself
                        old.copy_(new)


class SimulatedGpu(TorchFunctionMode):
    """Unless `interpret`, `_write` and `_attend` stand in for Triton's kernels, whose interpreter is slow."""

    def __init__(self, monkeypatch, total_bytes=8 * 10**9, interpret=False):
        super().__init__()
        self.total_bytes, self.used_bytes, self.peak_bytes = total_bytes, 0, 0
        self.replays = 0
        self.cudnn_plans = set()  # it makes one for each shape
        self._stream, self._workspaces = "default", {}
        self._recording, self._sync_debug_mode = None, "default"
        self._copies = []
        for name, replacement in self._driver().items():
            monkeypatch.setattr(torch.cuda, name, replacement)
        serve = EngineThread._serve
        monkeypatch.setattr(EngineThread, "_serve", lambda *arguments: self._within(serve, *arguments))
        if interpret:
            for kernel in (paged.write, paged.attend, paged.join):
                monkeypatch.setattr(kernel, "run", functools.partial(self._launch, kernel.run))
        else:
            monkeypatch.setattr(TritonKernels, "write", functools.partial(self._launch, _write))
            monkeypatch.setattr(TritonKernels, "attend", self._attend)

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords, name = dict(keywords or {}), function.__name__
        if name == "__get__" and function.__self__.__name__ in PLACE_PROPERTIES and on_card(arguments[0]):
            return PLACE_PROPERTIES[function.__self__.__name__]
        if name in ("to", "cpu"):
            return self._move(name, *arguments, **keywords)
        tensors = _tensors(arguments, keywords)
        uses_card = any(map(on_card, tensors))
        if keywords.get("device") is not None:
            uses_card = torch.device(keywords["device"]).type == "cuda"
            if uses_card:
                keywords["device"] = "cpu"
                if name in ("tensor", "as_tensor"):
                    self._wait()
        if not uses_card or name in MOVING_PARAMETERS:
            return function(*arguments, **keywords)
        self._check(name, arguments, keywords, tensors)
        self._call_libraries(name, keywords, tensors)
        result = self._run(functools.partial(function, *arguments, **keywords))
        return result if name == "copy_" else self._mark(result)

    def _check(self, name, arguments, keywords, tensors):
        from_host = any(each.dim() and not on_card(each) for each in tensors)
        if name in ("numpy", "__array__") and not keywords.get("force"):
            raise TypeError("can't convert a cuda tensor to numpy")
        if name in ONE_DTYPE and len({each.dtype for each in tensors if each.is_floating_point()}) > 1:
            raise RuntimeError(f"{name} was given tensors of different types")
        if name == "copy_":
            if from_host and (self._recording or not keywords.get("non_blocking")):
                self._wait()
        elif name in ("__getitem__", "__setitem__") and on_card(arguments[0]):
            index = arguments[1] if isinstance(arguments[1], tuple) else (arguments[1],)
            is_mask = any(isinstance(each, Tensor) and each.dtype == torch.bool for each in index)
            if from_host or is_mask or any(isinstance(each, list | tuple | range | np.ndarray) for each in index):
                self._wait()
        elif from_host:
            raise RuntimeError(f"{name} expected all tensors to be on the same device, but found cuda and cpu")
        elif name in WAITING or name == "numpy":
            self._wait()

    def _call_libraries(self, name, keywords, tensors):
        if name in CONVOLUTIONS:
            is_cudnn = keywords.get("cudnn_enabled", torch.backends.cudnn.enabled)
        else:
            is_cudnn = name == "scaled_dot_product_attention" and torch.backends.cuda.cudnn_sdp_enabled()
            is_cudnn = is_cudnn and tensors[0].dtype != torch.float32
        if is_cudnn:
            self.cudnn_plans.add((name, *(each.shape for each in tensors)))
        if name == "linear":
            if self._stream not in self._workspaces:
                self._workspaces[self._stream] = _Workspace()
                if self._recording:  # a graph's memory lasts as long as its pool
                    self._recording.pool.append(self._workspaces[self._stream])
            if self._recording:
                self._recording.workspaces.add(weakref.ref(self._workspaces[self._stream]))

    def _move(self, name, tensor, *arguments, copy=False, **keywords):
        device, dtype, non_blocking, memory_format = (
            (torch.device("cpu"), None, False, None)
            if name == "cpu"
            else torch._C._nn._parse_to(*arguments, **keywords)
        )
        to_card = on_card(tensor) if device is None else device.type == "cuda"
        crosses = to_card != on_card(tensor)
        if crosses and (self._recording or not non_blocking):
            self._wait()
        settings = {"copy": copy or crosses, "memory_format": memory_format or torch.preserve_format}
        convert = functools.partial(tensor.to, None if to_card else device, dtype, **settings)
        if crosses and non_blocking and not to_card:  # it holds rubbish until the host next waits
            arrived = convert()
            self._copies.append((torch.full_like(arrived, torch.nan), arrived))
            return self._copies[-1][0]
        return self._mark(self._run(convert)) if to_card else convert()

    def _run(self, call):
        result = call()
        if self._recording:
            self._recording.calls.append((call, result))
        return result

    def _mark(self, result):
        for storage in (tensor.untyped_storage() for tensor in _tensors(result) if not on_card(tensor)):
            if self.used_bytes + storage.nbytes() > self.total_bytes:
                raise torch.OutOfMemoryError("CUDA out of memory")
            storage.on_card = True
            self._count(storage.nbytes())
            weakref.finalize(storage, self._count, -storage.nbytes())
        return result

    def _count(self, size_bytes):
        self.used_bytes += size_bytes
        self.peak_bytes = max(self.peak_bytes, self.used_bytes)

    def _wait(self):
        if self._recording:
            raise RuntimeError("operation not permitted when stream is capturing")
        while self._copies:
            target, arrived = self._copies.pop()
            with torch.inference_mode():
                target.copy_(arrived)
        if self._sync_debug_mode == "warn":
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)

    def _launch(self, kernel, *arguments, **keywords):
        if not all(map(on_card, _tensors(arguments))):
            raise ValueError("a pointer argument cannot be accessed from Triton (cpu tensor?)")
        with torch._C.DisableTorchFunction():
            self._run(functools.partial(kernel, *arguments, **keywords))

    def _attend(self, queries, pages, block_table):
        out = pages.new_full((len(queries), queries[0].numel()), torch.nan)  # as padding is left unwritten
        self._launch(_attend, out, queries, pages, block_table.groups, block_table.spans, block_table.causal)
        return out

    def _within(self, function, *arguments):
        with self:
            function(*arguments)

    @contextlib.contextmanager
    def _on_stream(self, stream):
        before, self._stream = self._stream, stream
        try:
            yield
        finally:
            self._stream = before

    @contextlib.contextmanager
    def _record(self, graph, pool, stream, capture_error_mode):
        self._recording, graph.pool = graph, pool
        weakref.finalize(graph, self._workspaces.pop, stream, None)
        try:
            with self._on_stream(stream):
                yield
        finally:
            self._recording = None

    def _driver(self):
        return {
            "is_available": lambda: True,
            "get_device_capability": lambda: (8, 0),
            "get_arch_list": lambda: ["sm_75", "sm_80", "sm_90a", "sm_120", "compute_120"],
            "get_device_name": lambda: "a simulated card",
            "synchronize": self._wait,
            "set_sync_debug_mode": functools.partial(setattr, self, "_sync_debug_mode"),
            "Stream": object,
            "stream": self._on_stream,
            "CUDAGraph": functools.partial(_Graph, self),
            "graph": self._record,
            "graph_pool_handle": list,
            "empty_cache": lambda: None,
            "mem_get_info": lambda: (self.total_bytes - self.used_bytes, self.total_bytes),
            "memory_reserved": lambda: self.used_bytes,
            "max_memory_reserved": lambda: self.peak_bytes,
            "reset_peak_memory_stats": lambda: setattr(self, "peak_bytes", self.used_bytes),
        }
