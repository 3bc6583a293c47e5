#!/usr/bin/python3 -B
"""usage: tests/docs/run.py BUILD_DIR [PATTERN...]

Installs tallyho in a scratch folder, and tries the docs on it. With patterns, runs only the cases
whose names match, such as 'docs/stat.md*' or 'schema/*'.
"""
import sys
import tempfile
from functools import partial
from pathlib import Path

import commands
import exceptions
import outputs
import references
import releases
import snippets
from harness import Installed, Tally
from pages import all_blocks


def check_examples(tally: Tally, installed: Installed) -> None:
    blocks = all_blocks(installed)
    texts = []
    for block in blocks:
        if block.language in commands.LANGUAGES:
            texts += [command.text for command in commands.commands_of(block)]
            commands.check(tally, installed, block)
        else:
            texts.append(block.text)
            title = f"({block.language or 'output'})"
            tally.check(block.name, partial(snippets.check, installed, block), title)
    tally.check("references/exceptions", partial(exceptions.check_all_are_used, texts))


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    tally = Tally(sys.argv[2:])
    with tempfile.TemporaryDirectory(prefix="tallyho-docs.") as scratch:
        installed = Installed(Path(sys.argv[1]).resolve(), Path(scratch))
        check_examples(tally, installed)
        outputs.check(tally, installed)
        references.check(tally, installed)
        releases.check(tally, installed)
    return 0 if tally.close() else 1


if __name__ == "__main__":
    sys.exit(main())
