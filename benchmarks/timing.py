"""Times functions, and prints a row for each comparison."""

import statistics
import time


def median_seconds(function, repeats=3):
    """After one call to warm up. The function must wait for its own results."""
    function()
    return statistics.median(seconds_of(function) for _ in range(repeats))


def seconds_of(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def show(work, ours, theirs=None, note=""):
    against = f"{theirs:>10.3f} s{theirs / ours:>8.2f}x" if theirs else " " * 21
    print(f"{work:<58}{ours:>10.3f} s{against}  {note}", flush=True)
