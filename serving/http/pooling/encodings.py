"""Arrays as bytes, base64 and bits."""

import sys
from base64 import b64encode
from typing import Literal

import numpy as np

from asr import OptionError

Dtype = Literal["float32", "float16", "bfloat16", "fp8_e4m3", "fp8_e5m2"]
Endianness = Literal["native", "little", "big"]
CohereType = Literal["float", "base64", "ubinary", "binary"]

_TORCH_NAMES = {"fp8_e4m3": "float8_e4m3fn", "fp8_e5m2": "float8_e5m2"}


def to_bytes(values: np.ndarray, embed_dtype: Dtype, endianness: Endianness) -> bytes:
    """Return the values row by row."""
    if embed_dtype in ("float32", "float16"):
        octets = values.astype(embed_dtype).reshape(-1, 1).view(np.uint8)  # [values, bytes]
    else:
        import torch  # NumPy lacks these types. Otherwise, a server with workers needs no torch in front

        dtype = getattr(torch, _TORCH_NAMES.get(embed_dtype, embed_dtype))
        octets = torch.tensor(values).to(dtype).reshape(-1, 1).view(torch.uint8).numpy()
    return (octets if endianness in ("native", sys.byteorder) else octets[:, ::-1]).tobytes()


def to_base64(values: np.ndarray, embed_dtype: Dtype, endianness: Endianness) -> str:
    return b64encode(to_bytes(values, embed_dtype, endianness)).decode()


def for_cohere(embedding: np.ndarray, kind: CohereType) -> str | list[float] | list[int]:
    if kind == "float":
        return embedding.tolist()
    if kind == "base64":
        return to_base64(embedding, "float32", "little")
    if len(embedding) % 8:
        raise OptionError(f"{kind} needs dimensions that are a multiple of 8, not {len(embedding)}", "embedding_types")
    return (np.packbits(embedding >= 0).astype(int) - (128 if kind == "binary" else 0)).tolist()
