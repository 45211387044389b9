"""A cap on the memory that a block of a test may take."""

import sys
import tracemalloc
from contextlib import ExitStack, contextmanager
from pathlib import Path

_NATIVE_SLACK = 2**30  # bytes that native allocators and threads may reserve without using them


@contextmanager
def memory_cap(megabytes):
    """Fail if Python and NumPy come to hold more. Linux also refuses native code far more."""
    with ExitStack() as stack:
        if sys.platform == "linux":
            import resource

            before = resource.getrlimit(resource.RLIMIT_DATA)
            held = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
            cap = held + megabytes * 2**20 + _NATIVE_SLACK
            if before[0] == resource.RLIM_INFINITY:
                resource.setrlimit(resource.RLIMIT_DATA, (cap, before[1]))
                stack.callback(resource.setrlimit, resource.RLIMIT_DATA, before)
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        yield
        peak = tracemalloc.get_traced_memory()[1] / 2**20
        assert peak < megabytes, f"{peak:.0f} MB were taken"
