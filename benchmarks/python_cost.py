"""What the Python module's calls cost, each by turns with a peer."""
import contextlib
import statistics
import time
import timeit

import tallyho

CALLS, ROUNDS = 10_000, 101
NAMES = {
    "tallyho": tallyho, "kept": tallyho.region("kept"), "nothing": contextlib.nullcontext(),
    "counters": tallyho.Counters("ticks"), "clock": time.perf_counter_ns,
}


def compare(statement: str, peer: str) -> None:
    timers = [timeit.Timer(text, globals=NAMES) for text in (statement, peer)]
    rounds = [[timer.timeit(CALLS) / CALLS * 1e9 for timer in timers] for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(times[side] for times in rounds) for side in (0, 1))
    print(f"  {statement:36} {ours:4.0f} ns   {peer:20} {theirs:4.0f} ns   ratio {ours / theirs:.2f}")


compare("with tallyho.region('named'): pass", "with nothing: pass")
compare("with kept: pass", "with nothing: pass")
compare("counters.read()", "clock()")
