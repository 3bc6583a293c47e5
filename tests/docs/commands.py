"""Runs the shell commands of a block, in one shell, with a case for each."""
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import yaml

import schema
from exceptions import check_needs, holds, rules_for
from harness import Failure, Installed, Skip, Tally, expect_none
from pages import Block

LANGUAGES = ("sh", "console", "yaml")

# These would reach past the scratch folder, so they never run as they are written.
UNSAFE = re.compile(r"\bsudo\b|\./dev\b|--pause\b|(-p|--pid|kill( -\w+)?) +\d")

# Units differ from run to run.
VARYING_WORDS = {"ns", "us", "ms", "s", "KiB", "MiB", "GiB", "M"}


@dataclass
class Command:
    text: str
    status: int = 0
    shown: list[str] = field(default_factory=list)


@cache
def is_whole(text: str) -> bool:
    parsed = subprocess.run(["bash", "-n"], input=text, capture_output=True, text=True)
    return parsed.returncode == 0 and not parsed.stderr and not text.endswith("\\\n")


def split_script(script: str) -> list[Command]:
    commands, pending = [], ""
    for line in script.splitlines():
        if pending or not re.match(r"\s*(#|$)", line):
            pending += line + "\n"
            if is_whole(pending):
                commands.append(Command(pending.strip()))
                pending = ""
    # What is left is broken, and fails when it runs.
    return commands + ([Command(pending)] if pending else [])


def split_session(session: str) -> list[Command]:
    commands: list[Command] = []
    for entry in re.split(r"^\$ ", session, flags=re.M)[1:]:
        text, _, output = entry.partition("\n")
        if text == "echo $?":
            commands[-1].status = int(output)
        else:
            commands.append(Command(text, shown=words(output)))
    return commands


def commands_of(block: Block) -> list[Command]:
    if block.language == "console":
        return split_session(block.text)
    if block.language == "yaml":
        steps = [step for job in yaml.safe_load(block.text)["jobs"].values() for step in job["steps"]]
        return split_script("\n".join(step.get("run", "") for step in steps))
    return split_script(block.text)


def words(text: str) -> list[str]:
    return [word for word in re.findall(r"[A-Za-z][\w-]*", text) if word not in VARYING_WORDS]


def script_for(command: Command) -> str:
    """What really runs in the command's place."""
    text, before = command.text, []
    for rule in rules_for(command.text):
        if rule.before:
            before.append(rule.before)
        if rule.replace is not None:
            text = re.sub(rule.match, rule.replace, text)
        elif rule.skip:
            return "true"
    if UNSAFE.search(text):
        return "echo 'This needs an entry in tests/docs/exceptions.yaml'; false"
    return "\n".join([*before, text])


def run_block(installed: Installed, commands: list[Command], logs: Path) -> None:
    """Leaves each command's output, its status and the JSON that it wrote under `logs`."""
    # The trap catches a failure inside a loop, which the loop's own status may hide.
    script = "set +e\nlogs=$1\ntrap 'failed=$?' ERR\n"
    for number, command in enumerate(commands):
        script += f"""
            mkdir "$logs/{number}" && sums=$(find . -name '*.json' -exec cksum {{}} +)
            failed=
            {{\n{script_for(command)}\n}} &>"$logs/{number}/output"
            echo "${{failed:-$?}}" >"$logs/{number}/status"
            find . -name '*.json' -exec cksum {{}} + | grep -vxFf <(echo "$sums") |
                cut -d ' ' -f 3- | xargs -r cp --backup=numbered -t "$logs/{number}"
        """
    installed.run(script + "true", installed.new_folder(), str(logs))


def missing_words(installed: Installed, command: Command, log: Path) -> list[str]:
    """The pages show what a machine without a PMU prints."""
    if not (command.shown and (log / "output").exists()
            and holds(installed, "jq -e '.machine.pmu | not' old.json")):
        return []
    return sorted(set(command.shown) - set(words((log / "output").read_text(errors="replace"))))


def run_until_as_shown(installed: Installed, commands: list[Command], logs: Path) -> None:
    """Rows and verdicts that rest on times or samples may differ on a busy machine."""
    run_block(installed, commands, logs)
    for pause_seconds in (0, 2, 6):
        missing = [word for number, command in enumerate(commands)
                   if not any(rule.skip for rule in rules_for(command.text))
                   for word in missing_words(installed, command, logs / str(number))]
        if not missing:
            return
        print("    retried: the output lacked", *missing, flush=True)
        time.sleep(pause_seconds)
        installed.run('rm -r "${1:?}"/*', logs, str(logs))
        run_block(installed, commands, logs)


def judge(installed: Installed, command: Command, log: Path) -> str:
    if not (log / "status").exists():
        raise Failure("The shell did not get past it")
    output = (log / "output").read_text(errors="replace")
    status = int((log / "status").read_text())
    if status != command.status:
        raise Failure(f"{output}\nexit status {status}, not {command.status}")

    rules = rules_for(command.text)
    for rule in rules:
        if rule.skip:
            raise Skip(rule.why)
    expect_none(f"{output}\nThe page shows words that are not in this output",
                missing_words(installed, command, log))
    for saved in log.glob("*.json*"):
        schema.check_if_ours(installed, saved)
    return "; ".join(f"adapted: {rule.why}" for rule in rules if rule.replace)


def check(tally: Tally, installed: Installed, block: Block) -> None:
    commands = commands_of(block)
    logs = Path(tempfile.mkdtemp(dir=installed.scratch))

    def case(number: int) -> str:
        # Later commands may need what an earlier one made.
        check_needs(installed, "\n".join(command.text for command in commands[: number + 1]))
        if number == 0:
            run_until_as_shown(installed, runnable(installed, commands), logs)
        return judge(installed, commands[number], logs / str(number))

    for number, command in enumerate(commands):
        tally.check(block.name, partial(case, number), command.text)


def runnable(installed: Installed, commands: list[Command]) -> list[Command]:
    """The commands before the first that needs something which this machine lacks."""
    for number, command in enumerate(commands):
        try:
            check_needs(installed, command.text)
        except Skip:
            return commands[:number]
    return commands
