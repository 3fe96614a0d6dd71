"""Address space on Windows that counts against the system's memory only as far as it has been used.

Linux and macOS treat any large allocation so. Windows charges all of it at once, against RAM and the page file.
"""

import ctypes
import sys
import weakref

import torch

from asr.core.errors import MemoryBudgetError

assert sys.platform == "win32"

STEP_BYTES = 4 * 2**20
_COMMIT, _RESERVE, _RELEASE, _READ_WRITE = 0x1000, 0x2000, 0x8000, 0x04

_kernel32 = ctypes.WinDLL("kernel32")
_kernel32.VirtualAlloc.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_uint32, ctypes.c_uint32
_kernel32.VirtualAlloc.restype = ctypes.c_void_p
_kernel32.VirtualFree.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_uint32


class Reservation:
    """`memory` may be touched only as far as it has been committed. It is released with its last view."""

    def __init__(self, size_bytes: int) -> None:
        address = _kernel32.VirtualAlloc(None, size_bytes, _RESERVE, _READ_WRITE)
        if not address:
            raise MemoryBudgetError(f"Windows cannot reserve {size_bytes / 10**6:.0f} MB; lower the memory budget")
        buffer = (ctypes.c_uint8 * size_bytes).from_address(address)
        weakref.finalize(buffer, _kernel32.VirtualFree, address, 0, _RELEASE).atexit = False
        self.memory = torch.frombuffer(buffer, dtype=torch.uint8)
        self._committed_bytes = 0

    def commit(self, size_bytes: int) -> bool:
        """Make the first bytes usable. Returns False if the system has no more memory to give."""
        if size_bytes > self._committed_bytes:
            start, stop = self._committed_bytes, min(size_bytes + STEP_BYTES, len(self.memory))
            if not _kernel32.VirtualAlloc(self.memory.data_ptr() + start, stop - start, _COMMIT, _READ_WRITE):
                return False
            self._committed_bytes = stop
        return True
