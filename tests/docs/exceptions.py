"""Applies exceptions.yaml, which says why an example cannot always run as it is written."""
import re
from dataclasses import dataclass
from functools import cache

import yaml

from harness import HERE, Installed, Skip, expect_none


@dataclass(frozen=True)
class Rule:
    match: str
    why: str
    needs: str | None = None
    before: str | None = None
    replace: str | None = None
    skip: bool = False


RULES = [Rule(**entry) for entry in yaml.safe_load((HERE / "exceptions.yaml").read_text())]


def rules_for(text: str) -> list[Rule]:
    return [rule for rule in RULES if re.search(rule.match, text, re.M)]


@cache
def holds(installed: Installed, condition: str) -> bool:
    return installed.attempt(condition, installed.stand_ins)[0] == 0


def check_needs(installed: Installed, text: str) -> None:
    for rule in rules_for(text):
        if rule.needs and not holds(installed, rule.needs):
            raise Skip(rule.why)


def check_all_are_used(texts: list[str]) -> None:
    used = {rule for text in texts for rule in rules_for(text)}
    expect_none("These match no example", [rule.match for rule in RULES if rule not in used])
