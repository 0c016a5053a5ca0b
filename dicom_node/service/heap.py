"""Keeps a node's memory at what it uses. glibc would keep what its busiest moment needed.

It gives threads up to eight heaps for each core of the host, and each keeps the buffers that the
transfers on it have freed. Under Python's global lock, one heap is as quick.
"""

import ctypes

_LIBC = ctypes.CDLL(None)
_M_ARENA_MAX = -8


def share_between_threads() -> None:
    """Call this before any thread starts."""
    _LIBC.mallopt(_M_ARENA_MAX, 1)


def give_back_unused() -> None:
    _LIBC.malloc_trim(0)
