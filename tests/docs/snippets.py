"""Builds and runs the blocks that are not shell commands."""
import json
import re
from collections.abc import Callable

import schema
from exceptions import check_needs
from harness import FIXTURES, Failure, Installed, expect_none
from pages import Block

CC = 'cc -O2 -Wall -Wextra -Werror -Wno-unused-variable $(pkg-config --cflags tallyho)'


def framed(frame: str, fragment: str) -> str:
    return (FIXTURES / "frames" / frame).read_text().replace("/* The fragment goes here. */", fragment)


def check_c(installed: Installed, text: str) -> None:
    folder = installed.new_folder()
    whole = "int main(" in text
    if not whole and re.search(r"^\w[^=\n]* \w+\([^;\n]*\) \{$", text, re.M):
        header = "" if "#include" in text else "#include <tallyho.h>\n"
        (folder / "snippet.c").write_text(f"{header}void solve(void);\n{text}")
        installed.run(f"{CC} -c snippet.c", folder)
        return
    (folder / "snippet.c").write_text(text if whole else framed("frame.c", text))
    installed.run(f"{CC} -o snippet snippet.c $(pkg-config --libs tallyho)", folder)
    # The snippets report a failed call on stderr.
    errors = installed.run("TALLYHO_QUIET=1 ./snippet 2>&1 >/dev/null", folder)
    expect_none("It complained", errors.splitlines())
    for saved in folder.glob("*.json"):
        if not (installed.stand_ins / saved.name).exists():
            schema.check_if_ours(installed, saved)


def check_java(installed: Installed, text: str) -> None:
    folder = installed.new_folder()
    (folder / "Frame.java").write_text(framed("Frame.java", text))
    jar = "$(pkg-config --variable=libdir tallyho)/tallyho/java/tallyho.jar"
    installed.run(f'java -XX:TieredStopAtLevel=1 -cp "{jar}" Frame.java', folder)


def check_python(installed: Installed, text: str) -> None:
    folder = installed.new_folder()
    (folder / "snippet.py").write_text(text)
    installed.run('PYTHONPATH="$(pkg-config --variable=pythondir tallyho)" python3 snippet.py', folder)


def check_cmake(installed: Installed, text: str) -> None:
    folder = installed.new_folder()
    start = "" if "project(" in text else "cmake_minimum_required(VERSION 3.16)\nproject(solver C)\n"
    (folder / "CMakeLists.txt").write_text(start + text)
    installed.run('cmake -B build -G Ninja -DFETCHCONTENT_SOURCE_DIR_TALLYHO="$SOURCE_DIR"', folder)
    # The install stage builds a project that fetches tallyho, which takes a minute.
    if "FetchContent" not in text:
        installed.run("cmake --build build && build/app", folder)


def check_json(installed: Installed, text: str) -> None:
    try:
        value = json.loads(text if text.startswith("{") else f"{{{text}}}")
    except ValueError as error:
        raise Failure(error) from None
    parts = ("series", "profile", "benchmark", "spread")
    faults = [schema.faults(installed, value, part) for part in parts]
    faults.append(schema.faults(installed, {"tallyho": 1} | value))
    expect_none("It is no part of a result; the nearest has these faults", min(faults, key=len))


def check_output(_: Installed, text: str) -> None:
    commands = re.findall(r"^(?:\$ |\./|tallyho [a-z]+ |sudo |cmake |cc ).*", text, re.M)
    expect_none("A block of commands needs a language", commands)


CHECKS: dict[str, Callable[[Installed, str], None]] = {
    "c": check_c,
    "java": check_java,
    "python": check_python,
    "cmake": check_cmake,
    "json": check_json,
    "": check_output,
}


def check(installed: Installed, block: Block) -> None:
    if block.language not in CHECKS:
        raise Failure(f"Nothing checks a block of {block.language}")
    if block.language:
        check_needs(installed, block.text)
    CHECKS[block.language](installed, block.text)
