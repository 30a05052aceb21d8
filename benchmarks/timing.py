"""Timing rivals side by side."""

import math
import statistics
import time


def race(rivals, seconds=2.0, least=3, once_over=math.inf, clock=time.perf_counter):
    """Median milliseconds of each call. They take turns, so that a busy spell slows all alike.

    A first call only warms up, unless it outlasts `once_over` seconds and so is the only one.
    """

    def timed(call):
        start = clock()
        call()
        return clock() - start

    slow = {name: first for name, call in rivals.items() if (first := timed(call)) > once_over}
    times = {name: [slow[name]] if name in slow else [] for name in rivals}
    end, rounds = time.perf_counter() + seconds, 0
    while len(slow) < len(rivals) and (time.perf_counter() < end or rounds < least):
        rounds += 1
        for name, call in rivals.items():
            if name not in slow:
                times[name].append(timed(call))
    return {name: 1000 * statistics.median(values) for name, values in times.items()}


def show(title, header, rows):
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
