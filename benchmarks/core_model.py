"""The model of the core beside native runs: its error, its causes and its speed.

Run it in a folder that `benchmarks/run` has put the inputs in. With --native FILE, native figures
are kept there, so that a change to the model is judged against the same ones. Other arguments
choose programs and kernels by name.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
from typing import Any, Dict, List, NamedTuple, Tuple

RUNS = 5
EVENTS = "@why,load-bytes,store-bytes,flops,syscalls"
CAUSES = "work dependency units divider l2 llc memory tlb sharing branch fetch".split()
SORT_ROWS = ("with recursive n(i) as (select 1 union all select i + 1 from n where i < 200000) "
             "select i from n order by i * 7919 % 200003")
FIBONACCI = "local function f(n) if n < 2 then return n end return f(n-1) + f(n-2) end print(f(31))"

# The model's rules and figures were checked against these.
TUNED = {
    "gzip": ["gzip", "-6", "-c", "small.txt"],
    "xz": ["xz", "-2", "-T1", "-c", "small.txt"],
    "zstd": ["zstd", "-3", "--single-thread", "-c", "large.txt"],
    "sqlite3": ["sqlite3", ":memory:", SORT_ROWS],
    "lua": ["lua5.4", "-e", FIBONACCI],
    "python3": ["/usr/bin/python3", "-c", "s = 0\nfor i in range(2000000): s += i * i % 7"],
    "sort": ["sort", "--parallel=1", "medium.txt"],
    "sha256sum": ["sha256sum", "large.txt", "large.txt"],
    "perl": ["perl", "-ne", "$n{$_}++ for split", "small.txt", "small.txt", "small.txt"],
    "mawk": ["mawk", "{ for (i = 1; i <= NF; i++) n[$i]++ }", "medium.txt"],
    "multiply": ["matrices", "naive", "500"],
    "dgemm": ["matrices", "dgemm", "1000", "5"],
    "g++": ["g++", "-O1", "-S", "-o", "/dev/null", "sorting.cc"],
    "jq": ["jq", "-n", "[range(100000) | {a: ., b: (. * 7919 % 1009)}] | map(.b) | unique | length"],
}

# Keep these out of any tuning, so that their error says what to expect of other programs.
HELD_OUT = {
    "bzip2": ["bzip2", "-c", "small.txt"],
    "gunzip": ["gzip", "-dc", "large.txt.gz"],
    "lz4": ["lz4", "-4", "-c", "medium.txt"],
    "grep": ["grep", "-cE", "[a-h]+t[a-z]*(on|re) [a-z]+s$", "large.txt", "large.txt"],
    "sed": ["sed", "-E", "s/([a-z]+) ([a-z]+)/\\2 \\1/g", "small.txt"],
    "bc": ["bc", "-lq", "pi.bc"],
    "md5sum": ["md5sum", "large.txt", "large.txt", "large.txt", "large.txt"],
    "bash": ["bash", "-c", "for ((i = 0; i < 60000; i++)); do ((s += i % 7)); done"],
    "objdump": ["objdump", "-d", "/bin/bash"],
}


class Native(NamedTuple):
    cycles: float
    cpu_ns: float


def write_inputs() -> None:
    if os.path.exists("pi.bc"):
        return
    subprocess.run(["gzip", "-1", "-kf", "large.txt"], check=True)
    with open("sorting.cc", "w", encoding="ascii") as file:
        file.write("#include <algorithm>\nvoid f(int *a, int *b) { std::stable_sort(a, b); }\n")
    with open("pi.bc", "w", encoding="ascii") as file:
        file.write("scale = 900; 4 * a(1)\nquit\n")


def measure(words: List[str], command: List[str]) -> Dict[str, Any]:
    """The result, with the CPU time of it all, tallyho's too, as "cpu_ns"."""
    with subprocess.Popen(["tallyho", *words, "-o", "run.json", "--", *command],
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        usage = os.wait4(process.pid, 0)[2]
    with open("run.json", encoding="utf-8") as file:
        result: Dict[str, Any] = json.load(file)
    os.remove("run.json")
    return {**result, "cpu_ns": (usage.ru_utime + usage.ru_stime) * 1e9}


def count(result: Dict[str, Any], event: str) -> float:
    """Of the region, if there is one."""
    return float(result.get("regions", [result])[0]["counts"][event]["value"])


def run_natively(command: List[str]) -> Native:
    """The kernel only samples the share of user time, so that is from all the runs together."""
    events = "cycles:uk,cpu-time,user-time,system-time"
    runs = [measure(["stat", "--translate", "never", "-e", events], command) for _ in range(RUNS)]
    user = sum(count(run, "user-time") for run in runs)
    share = user / (user + sum(count(run, "system-time") for run in runs))
    return Native(share * min(count(run, "cycles:uk") for run in runs),
                  min(count(run, "cpu-time") for run in runs))


def split_of(result: Dict[str, Any]) -> List[Tuple[str, float]]:
    """Each cause with its share, from the largest down."""
    total = count(result, "cycles-modelled")
    shares = [(cause, count(result, "cycles-" + cause) / total) for cause in CAUSES]
    return sorted(shares, key=lambda share: -share[1])


def show(name: str, result: Dict[str, Any], native: Native, remark: str) -> float:
    error = 100 * (count(result, "cycles-modelled") / native.cycles - 1)
    causes = ", ".join(f"{cause} {share:.0%}" for cause, share in split_of(result)[:4] if share > 0.04)
    print(f"  {name:20} {native.cycles / 1e6:7.0f} M {error:+6.0f}% {remark:>7}  {causes}", flush=True)
    return abs(error)


def judge(name: str, value: float, target: float) -> None:
    print(f"  {name:48} {value:6.1f}  target {target:.0f}: {'met' if value <= target else 'MISSED'}")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--native")
    parser.add_argument("--only-native", action="store_true")
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    os.environ.update(OPENBLAS_NUM_THREADS="1", PYTHONHASHSEED="0", PERL_HASH_SEED="0", LC_ALL="C")
    write_inputs()
    kept: Dict[str, List[float]] = {}
    if options.native and os.path.exists(options.native):
        with open(options.native, encoding="utf-8") as file:
            kept = json.load(file)

    def native_of(name: str, command: List[str]) -> Native:
        if name not in kept or options.only_native:
            kept[name] = list(min(run_natively(command), Native(*kept.get(name, [math.inf] * 2))))
            with open(options.native or os.devnull, "w", encoding="utf-8") as file:
                json.dump(kept, file)
        return Native(*kept[name])

    def is_chosen(name: str, group: str, command: List[str]) -> bool:
        if options.names and name not in options.names and group not in options.names:
            return False
        if not shutil.which(command[0]):
            print(f"  {name}: skipped, as it is not installed")
            return False
        native_of(name, command)
        return not options.only_native

    print(f"  {'':20} {'native':>9} {'error':>7} {'time':>7}  causes")
    slowdowns = []
    for group, programs in (("tuned", TUNED), ("held-out", HELD_OUT)):
        errors = []
        for name, command in programs.items():
            if is_chosen(name, group, command):
                result = measure(["profile", "--exact", "-e", EVENTS], command)
                slowdowns.append(result["cpu_ns"] / Native(*kept[name]).cpu_ns)
                errors.append(show(name, result, Native(*kept[name]), f"{slowdowns[-1]:.1f}x"))
        if errors:
            judge(f"{group}: mean error, %", sum(errors) / len(errors), 15)
            judge(f"{group}: largest error, %", max(errors), 40)
    if slowdowns:
        judge("an exact profile of @why over native: geometric mean",
              math.exp(sum(map(math.log, slowdowns)) / len(slowdowns)), 14)

    wrong = []
    for line in subprocess.run(["causes"], capture_output=True, text=True, check=True).stdout.splitlines():
        name, expected = line.split()
        if is_chosen(name, "kernels", ["causes", name]):
            result = measure(["stat", "-e", "@why"], ["causes", name])
            wrong.append(split_of(result)[0][0] not in expected.split(","))
            show(name, result, Native(*kept[name]), "WRONG" if wrong[-1] else "")
    if wrong:
        judge("kernels with the wrong cause", sum(wrong), 0)


if __name__ == "__main__":
    main()
