"""`tallyho why` as a user runs it: its findings on ten pairs of kernels, and its time and memory.

Run it in a folder that `benchmarks/run` has put the inputs in, with `pairs` on PATH. Arguments
choose pairs and programs by name, or all of either as "pairs" and "programs".
"""

import json
import math
import os
import shutil
import subprocess
import sys
from typing import Any, Dict, List, NamedTuple

from core_model import HELD_OUT, TUNED, judge, write_inputs

# The kinds of finding that are right for each slow side.
PAIRS = {
    "matmul": ["stride"],
    "chain": ["chain"],
    "divide": ["divider"],
    "branch": ["branch"],
    "chase": ["latency"],
    "sharing": ["sharing"],
    "vector": ["scalar"],
    "layout": ["bandwidth"],
    "malloc": ["allocator"],
    "random": ["memory", "tlb"],
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost_of(command: List[str]) -> Cost:
    """The CPU time of all its processes, and the memory of the largest."""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as process:
        usage = os.wait4(process.pid, 0)[2]
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def explain(command: List[str]) -> Dict[str, Any]:
    cost_of(["tallyho", "why", "-o", "why.json", "--", *command])
    with open("why.json", encoding="utf-8") as file:
        result: Dict[str, Any] = json.load(file)
    os.remove("why.json")
    return result


def modelled(result: Dict[str, Any]) -> float:
    return float(result["counts"].get("cycles-modelled", {}).get("value") or math.nan)


def judge_pairs(names: List[str]) -> None:
    wrong = backwards = 0
    print(f"  {'':10} {'finding':12} {'error':>6} {'slow over fast':>15}")
    for name in names:
        slow, fast = (explain(["pairs", name, side]) for side in ("slow", "fast"))
        kind = next((finding["kind"] for finding in slow["why"]["findings"]), "none")
        error = modelled(slow) / slow["counts"]["cycles"]["value"] - 1
        ratio = modelled(slow) / modelled(fast)
        wrong += kind not in PAIRS[name]
        backwards += not ratio > 1
        print(f"  {name:10} {kind:12} {error:+6.0%} {ratio:14.1f}x"
              f"{'' if kind in PAIRS[name] else '  WRONG'}", flush=True)
    judge("pairs whose first finding is wrong", wrong, 0)
    judge("pairs whose slow side is not modelled as slower", backwards, 0)


def judge_costs(programs: Dict[str, List[str]]) -> None:
    slowdowns, extras = [], []
    print(f"  {'':10} {'native':>9} {'why':>7} {'memory':>12}")
    for name, command in programs.items():
        if not shutil.which(command[0]):
            print(f"  {name}: skipped, as it is not installed")
            continue
        native = min(cost_of(command) for _ in range(3))
        whole = cost_of(["tallyho", "why", "--", *command])
        slowdowns.append(whole.seconds / native.seconds)
        # tallyho is largest once the command has ended, so all of it may be extra.
        extras.append(whole.megabytes)
        print(f"  {name:10} {native.seconds * 1e3:6.0f} ms {slowdowns[-1]:6.1f}x {extras[-1]:9.0f} MB",
              flush=True)
    if slowdowns:
        judge("why over native: geometric mean",
              math.exp(sum(map(math.log, slowdowns)) / len(slowdowns)), 15)
        judge("its most memory, MB", max(extras), 200)


def main() -> None:
    chosen = sys.argv[1:] or ["pairs", "programs"]
    os.environ.update(OPENBLAS_NUM_THREADS="1", PYTHONHASHSEED="0", PERL_HASH_SEED="0", LC_ALL="C")
    names = [name for name in PAIRS if name in chosen or "pairs" in chosen]
    programs = {name: command for name, command in {**TUNED, **HELD_OUT}.items()
                if name in chosen or "programs" in chosen}
    explain(["pairs", "vector", "fast"])  # measures the machine's memory and peak, once for all
    if names:
        judge_pairs(names)
    if programs:
        write_inputs()
        judge_costs(programs)


main()
