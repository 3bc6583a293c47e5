"""An installed tallyho, folders to try it in, and the tally of cases."""
import contextlib
import fnmatch
import os
import signal
import subprocess
import tempfile
import textwrap
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
FIXTURES = HERE / "fixtures"
LIMIT_SECONDS = 300


class Failure(Exception):
    pass


class Skip(Exception):
    pass


def expect_none(heading: str, found: list[str]) -> None:
    if found:
        raise Failure("\n".join([heading + ":", *found]))


class Tally:
    def __init__(self, patterns: list[str]) -> None:
        self.patterns = patterns or ["*"]
        self.outcomes: Counter[str] = Counter()

    def wants(self, name: str) -> bool:
        return any(fnmatch.fnmatchcase(name, pattern) for pattern in self.patterns)

    def check(self, name: str, case: Callable[[], str | None], title: str = "") -> None:
        """Runs a case, if it is wanted. What it returns is shown as a remark."""
        if not self.wants(name):
            return
        try:
            outcome, detail = "ok", case()
        except Skip as reason:
            outcome, detail = "skipped", f"skipped: {reason}"
        except Failure as cause:
            outcome, detail = "FAILED", "\n".join(str(cause).splitlines()[-40:])
        self.outcomes[outcome] += 1
        print(f"{name:<38} {outcome:<8}{title.partition(chr(10))[0][:72]}".rstrip(), flush=True)
        if detail:
            print(textwrap.indent(detail, "    "), flush=True)

    def close(self) -> bool:
        passed, failed, skipped = (self.outcomes[kind] for kind in ("ok", "FAILED", "skipped"))
        print(f"{passed} passed, {failed} failed, {skipped} skipped")
        return failed == 0 and passed + skipped > 0


class Installed:
    """tallyho in a scratch prefix, with an environment that finds it as if it were in /usr."""

    def __init__(self, build: Path, scratch: Path) -> None:
        self.scratch = scratch
        self.prefix = scratch / "prefix"
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith("TALLYHO_")
        }
        self.run(f'cmake --install "$1" --prefix "{self.prefix}"', scratch, str(build))
        libraries = next(self.prefix.rglob("libtallyho.so")).parent
        self.environment.update(
            BUILD_DIR=str(build),
            SOURCE_DIR=str(ROOT),
            FIXTURES=str(FIXTURES),
            HOME=str(scratch),
            XDG_CACHE_HOME=str(scratch / "cache"),
            LC_ALL="C",
            # The distribution's python3 is the one that has NumPy.
            PATH=f"{self.prefix}/bin:/usr/bin:{os.environ['PATH']}",
            PKG_CONFIG_PATH=f"{libraries}/pkgconfig",
            CMAKE_PREFIX_PATH=str(self.prefix),
            LD_LIBRARY_PATH=str(libraries),
            OPENBLAS_NUM_THREADS="1",
            # Four ranks on one machine, whatever its cores and its user.
            OMPI_ALLOW_RUN_AS_ROOT="1",
            OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
            OMPI_MCA_rmaps_base_oversubscribe="1",
            PRTE_MCA_rmaps_default_mapping_policy=":oversubscribe",
            OMPI_MCA_hwloc_base_binding_policy="none",
            OMPI_MCA_oob_tcp_if_include="lo",
        )

    def attempt(self, script: str, folder: Path, *arguments: str) -> tuple[int, str]:
        """Gives a script's status and output, and ends whatever it left running."""
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            shell = subprocess.Popen(
                ["bash", "-o", "pipefail", "-c", script, "bash", *arguments],
                cwd=folder, env=self.environment, start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=output, stderr=output,
            )
            try:
                status = shell.wait(LIMIT_SECONDS)
            except subprocess.TimeoutExpired:
                raise Failure(f"stopped after {LIMIT_SECONDS} s: {script}") from None
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
                shell.wait()
            output.seek(0)
            return status, output.read()

    def run(self, script: str, folder: Path, *arguments: str) -> str:
        status, output = self.attempt("set -e\n" + script, folder, *arguments)
        if status != 0:
            raise Failure(f"{output}\nexit status {status}: {script}")
        return output

    @cached_property
    def stand_ins(self) -> Path:
        folder = self.scratch / "stand-ins"
        folder.mkdir(exist_ok=True)
        self.run('"$FIXTURES/prepare"', folder)
        return folder

    def new_folder(self) -> Path:
        """A user's folder, with the programs and files that the docs name."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        self.run('cp -a "$1"/. .', folder, str(self.stand_ins))
        return folder
