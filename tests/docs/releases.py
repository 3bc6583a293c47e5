"""What releases left behind must still work: the results that they saved, and programs built for them.

released/ has one result of each kind, and the header and examples, from the first release. Only the
paths and the kernel's name in the results have been changed. Nothing there is ever updated.
"""
import json
from functools import partial
from pathlib import Path

from harness import HERE, Failure, Installed, Tally

RELEASED = HERE / "released"


def check_result(installed: Installed, path: Path) -> None:
    folder = installed.new_folder()
    installed.run('tallyho report --format json -o again.json "$1"', folder, str(path))
    if json.loads((folder / "again.json").read_text()) != json.loads(path.read_text()):
        raise Failure("`report --format json` did not give back every field")
    installed.run('for format in table markdown csv html; do'
                  '    tallyho report --format $format -o out "$1" && test -s out || exit; done;'
                  'tallyho diff "$1" "$1"', folder, str(path))


def check_program(installed: Installed, source: Path) -> None:
    """The old header comes first on the path."""
    installed.run('cc -O2 -I"${1%/*}" -o old "$1" $(pkg-config --cflags --libs tallyho) -lm &&'
                  'TALLYHO_PEAK=off ./old', installed.new_folder(), str(source))


def check(tally: Tally, installed: Installed) -> None:
    for path in sorted(RELEASED.glob("results/*.json")):
        tally.check(f"released/{path.name}", partial(check_result, installed, path))
    for source in sorted(RELEASED.glob("programs/*.c")):
        tally.check(f"released/{source.name}", partial(check_program, installed, source))
