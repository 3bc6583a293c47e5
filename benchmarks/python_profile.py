"""What `tallyho profile` adds to a Python program's own time, at the default rate."""
import statistics
import subprocess
import sys

RUNS = 15
PROGRAM = """
import json, time
def fibonacci(n): return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
def deep(levels): return deep(levels - 1) if levels else fibonacci(27)
start = time.perf_counter()
for _ in range(6):
    deep(30)
    json.loads(json.dumps(sorted(range(50_000), key=lambda i: i * 7919 % 10007)))
print(time.perf_counter() - start)
"""


def seconds(*prefix: str) -> float:
    command = [*prefix, sys.executable, "-c", PROGRAM]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


try:
    pairs = [(seconds("tallyho", "profile", "--"), seconds()) for _ in range(RUNS)]
except subprocess.CalledProcessError:
    print("  skipped: `tallyho profile` does not run on this machine")
    sys.exit()
sampled, alone = (statistics.median(pair[side] for pair in pairs) * 1e3 for side in (0, 1))
ratio = statistics.median(ours / theirs for ours, theirs in pairs)
print(f"  sampled {sampled:4.0f} ms   alone {alone:4.0f} ms   ratio {ratio:.3f}   target 1.05")
