"""`make bench`: each timing benchmark in a process of its own, one after another."""

import subprocess
import sys

# The others take from minutes to an hour; the manual names each beside its figures.
BENCHMARKS = (
    "segment",
    "fusion",
    "host",
    "build",
    "accelerator",
    "scheduler --only trace --seeds 1",
)

statuses = [subprocess.call([sys.executable, "-m", *f"benchmarks.{b}".split()]) for b in BENCHMARKS]
sys.exit(any(statuses))
