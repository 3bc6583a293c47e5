"""Checks JSON against the installed schema, closed so that a field which it lacks is a fault."""
import json
from functools import cache
from pathlib import Path
from typing import Any

from jsonschema import Draft7Validator

from harness import Failure, Installed, expect_none


@cache
def published(installed: Installed) -> Any:
    return json.loads((installed.prefix / "share/doc/tallyho/docs/result.schema.json").read_text())


def closed(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    copy = {key: closed(value) for key, value in node.items()}
    return {"additionalProperties": False} | copy if node.get("type") == "object" else copy


def faults(installed: Installed, value: Any, part: str | None = None) -> list[str]:
    """`part` names one of the schema's definitions, in place of a whole result."""
    schema = closed(published(installed))
    if part:
        schema = {"$ref": f"#/definitions/{part}", "definitions": schema["definitions"]}
    return [
        "".join(f"/{step}" for step in error.absolute_path) + ": " + error.message[:200]
        for error in Draft7Validator(schema).iter_errors(value)
    ]


def check_if_ours(installed: Installed, path: Path) -> None:
    """A result or a comparison must fit. Other JSON, such as a trace, must only parse."""
    try:
        document = json.loads(path.read_text())
    except ValueError as error:
        raise Failure(f"{path.name}: {error}") from None
    if "tallyho" in document or "tallyho_diff" in document:
        part = "diff" if "tallyho_diff" in document else None
        expect_none(f"{path.name} does not fit the schema", faults(installed, document, part)[:20])
