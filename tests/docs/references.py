"""Checks that what the docs point to exists, and that what exists is in the docs."""
import difflib
import re
import shlex
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import schema
from harness import ROOT, Installed, Tally, expect_none
from pages import MANUAL, PAGES, helps, inline_tokens, tokens

PRODUCT = ("src", "tool", "bindings", "translator")


def anchors(page: Path) -> set[str]:
    """As GitHub makes them: a heading that comes again gets a number."""
    found: set[str] = set()
    for opening, heading in zip(tokens(page), tokens(page)[1:]):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children or [])
            anchor = plain = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            repeats = 0
            while anchor in found:
                repeats += 1
                anchor = f"{plain}-{repeats}"
            found.add(anchor)
    return found


def links(page: Path) -> Iterator[tuple[Path, str]]:
    for token in inline_tokens(page, "link_open", "image"):
        path, _, anchor = str(token.attrs.get("href") or token.attrs["src"]).partition("#")
        if "://" not in path:
            yield (page.parent / path).resolve() if path else page, anchor


def check_links() -> None:
    expect_none("Broken links", [
        f"{page.name}: {target}#{anchor}"
        for page in PAGES for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ])


def check_index() -> None:
    listed = {target for target, _ in links(PAGES[0])}
    expect_none("The README does not link to", [page.name for page in PAGES[1:] if page not in listed])


def check_source_files() -> None:
    """A source file may be named by the end of its path."""
    folders = (*PRODUCT, "include", "tests", "cmake", "scripts", "examples", "benchmarks", "docs")
    paths = [str(path) for folder in folders for path in (ROOT / folder).rglob("*")]
    expect_none("There is no such file", [
        f"{page.name}: {code.content}"
        for page in PAGES if page.stem in ("architecture", "development")
        for code in inline_tokens(page, "code_inline")
        if re.fullmatch(r"[\w/.-]+\.(c|h|S|cmake|py|yaml|js|ts|map|txt)", code.content)
        and not any(path.endswith("/" + code.content) for path in paths)
    ])


def code_in_pages() -> str:
    return "\n".join(code.content for page in PAGES for code in inline_tokens(page, "code_inline"))


def absent(names: set[str], text: str) -> list[str]:
    return sorted(name for name in names if not re.search(rf"(?<![\w-]){name}(?![\w-])", text))


def check_options(installed: Installed) -> None:
    offered = set(re.findall(r"^ +(?:-\w, )?(--[a-z-]+)", "".join(helps(installed).values()), re.M))
    manual = re.sub(r"(?<= )-(?=[a-z][a-z-]+)", "--", MANUAL.read_text())
    examples = "".join(token.content for page in PAGES for token in tokens(page) if token.info)
    expect_none("Not in tallyho.1", absent(offered, manual))
    expect_none("Not in the pages", absent(offered - {"--help", "--version"}, code_in_pages() + examples))


def check_manual(installed: Installed) -> None:
    fresh = installed.run(f"tallyho --refresh-manual <{shlex.quote(str(MANUAL))}", installed.scratch)
    changes = difflib.unified_diff(MANUAL.read_text().splitlines(), fresh.splitlines(), n=0, lineterm="")
    expect_none("tallyho.1 is out of date; run ./dev manual", list(changes))
    schema_text = installed.run("tallyho --print-schema", installed.scratch)
    if schema_text != (ROOT / "docs/result.schema.json").read_text():
        expect_none("Out of date; run ./dev manual", ["result.schema.json"])


def check_variables() -> None:
    sources = "".join(path.read_text() for folder in PRODUCT for path in (ROOT / folder).rglob("*.[ch]"))
    page = (ROOT / "docs/environment.md").read_text()
    listed = set(re.findall(r"^\| `(TALLYHO_\w+)`", page, re.M))
    read = set(re.findall(r'"(TALLYHO_\w+)"', sources))
    expect_none("Not in the code", absent(listed, sources))
    expect_none("Not in environment.md", absent(read, page))
    expect_none("Not in tallyho.1", absent(listed, MANUAL.read_text()))


def fields(node: Any) -> Iterator[str]:
    """Those that the schema does not describe itself."""
    if isinstance(node, dict):
        yield from (name for name, field in node.get("properties", {}).items()
                    if "description" not in field and "$ref" not in field)
        for child in node.values():
            yield from fields(child)


def check_fields(installed: Installed) -> None:
    examples = "".join(t.content for page in PAGES for t in tokens(page) if t.info == "json")
    described = set(fields(schema.published(installed)))
    expect_none("In no page, and not described in the schema", absent(described, code_in_pages() + examples))


def module_of(path: Path, modules: Collection[str]) -> str:
    """The innermost of `modules` that holds a file, or else its folder."""
    folders = [str(folder) for folder in path.relative_to(ROOT).parents]
    return next((folder for folder in folders if folder in modules), folders[0])


def imports(modules: Collection[str]) -> dict[str, set[str]]:
    """For each module of src/ and tool/, those whose headers it includes."""
    found: dict[str, set[str]] = {}
    roots = (ROOT / "src", ROOT / "tool")
    for path in (path for root in roots for path in root.rglob("*.[chS]")):
        names = re.findall(r'^#include "(\w+/[\w/.]+)"', path.read_text(), re.M)
        headers = (root / name for name in names for root in roots if (root / name).exists())
        found.setdefault(module_of(path, modules), set()).update(module_of(h, modules) for h in headers)
    return found


def check_folders() -> None:
    """The table in architecture.md has each folder of src/ and tool/, with just those that it includes."""
    page = (ROOT / "docs/architecture.md").read_text()
    rows = dict(re.findall(r"^\| `((?:src|tool)/[\w/]+)/` \|.*\|(.*)\|$", page, re.M))
    found = imports(rows)
    expect_none("In only one of the table and the tree", sorted(found.keys() ^ rows.keys()))
    faults, above = [], set[str]()
    for folder, cell in rows.items():
        included = found[folder] - {folder, "src/base"}
        names = {Path(module).name for module in included}
        is_listed = cell.strip() == "any of these" or names == set(re.findall(r"\w+", cell))
        if not is_listed or not included <= above:
            faults.append(f"{folder} includes {', '.join(sorted(included))}")
        above.add(folder)
    expect_none("Not as in the table", faults)


def check(tally: Tally, installed: Installed) -> None:
    tally.check("references/links", check_links)
    tally.check("references/index", check_index)
    tally.check("references/source-files", check_source_files)
    tally.check("references/options", partial(check_options, installed))
    tally.check("references/manual", partial(check_manual, installed))
    tally.check("references/variables", check_variables)
    tally.check("references/fields", partial(check_fields, installed))
    tally.check("references/folders", check_folders)
