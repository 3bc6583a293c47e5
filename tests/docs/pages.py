"""Finds the examples in the Markdown pages, the manual page, the header and the tool's help."""
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

from harness import ROOT, Installed

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = ROOT / "docs/man/tallyho.1"
HEADER = ROOT / "include/tallyho.h"


@dataclass(frozen=True)
class Block:
    name: str
    language: str
    text: str


@cache
def tokens(page: Path) -> list[Token]:
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def inline_tokens(page: Path, *kinds: str) -> list[Token]:
    return [child for token in tokens(page) for child in token.children or [] if child.type in kinds]


def page_blocks(page: Path) -> Iterator[Block]:
    for token in tokens(page):
        if token.type in ("fence", "code_block") and token.map:
            name = f"{page.relative_to(ROOT)}:{token.map[0] + 1}"
            prompted = not token.info and token.content.startswith("$ ")
            yield Block(name, "console" if prompted else token.info, token.content)


def manual_blocks() -> Iterator[Block]:
    text = MANUAL.read_text()
    section = re.search(r"^\.Sh EXAMPLES\n.*?^\.Sh ", text, re.M | re.S)
    if not section:
        return
    displays = re.compile(r"^\.Dl ([^\n]*\n)|^\.Bd [^\n]*\n(.*?)^\.Ed$", re.M | re.S)
    for display in displays.finditer(text, *section.span()):
        line = text.count("\n", 0, display.start()) + 1
        code = (display[1] or display[2]).replace(r"\&", "").replace(r"\e", "\\")
        yield Block(f"{MANUAL.relative_to(ROOT)}:{line}", "sh", code)


def header_blocks() -> Iterator[Block]:
    text = HEADER.read_text()
    for example in re.finditer(r"^ \* Example:\n \*\n((?: \*     .*\n)+)", text, re.M):
        line = text.count("\n", 0, example.start(1)) + 1
        yield Block(f"{HEADER.relative_to(ROOT)}:{line}", "c", re.sub(r"(?m)^ \*     ", "", example[1]))


@cache
def helps(installed: Installed) -> dict[str, str]:
    """The help of each subcommand, and of the tool itself."""
    main = installed.run("tallyho --help", installed.scratch)
    names = re.findall(r"^  ([a-z]+)  ", main, re.M)
    return {"tallyho": main} | {
        name: installed.run(f"tallyho {name} --help", installed.scratch) for name in names
    }


def help_blocks(installed: Installed) -> Iterator[Block]:
    for name, text in helps(installed).items():
        for examples in re.findall(r"^Examples?:\n((?:  .*\n)+)", text, re.M):
            for number, line in enumerate(examples.splitlines(), 1):
                yield Block(f"help/{name}:{number}", "sh", line.strip())


def all_blocks(installed: Installed) -> list[Block]:
    blocks = [block for page in PAGES for block in page_blocks(page)]
    blocks += [*manual_blocks(), *header_blocks()]
    # The help repeats some of those, and once is enough.
    seen = {line.partition("  #")[0].strip() for block in blocks for line in block.text.splitlines()}
    return blocks + [block for block in help_blocks(installed) if block.text not in seen]
