"""Giving back memory that has been freed, so that the next step's does not come on top."""

import ctypes
import sys


def return_freed_memory() -> None:
    """glibc keeps what threads have freed for themselves, such as 100 MB of frames for each."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
