"""Makes each kind of result that outputs.yaml lists, and holds it against the schema."""
import json
from functools import partial

import yaml
from jsonschema import Draft7Validator

import schema
from exceptions import check_needs
from harness import HERE, Failure, Installed, Tally, expect_none


def check_kind(installed: Installed, run: str, has: list[str]) -> None:
    check_needs(installed, run)
    folder = installed.new_folder()
    installed.run(run, folder)
    for path in has:
        installed.run('jq -e "[$1 | values] | length > 0" out.json || ! echo "There is no $1"',
                      folder, path)
    schema.check_if_ours(installed, folder / "out.json")


def check_later_fields(installed: Installed) -> None:
    """Readers accept a new field at any depth, and these tests do not."""
    Draft7Validator.check_schema(schema.published(installed))
    reader = Draft7Validator(schema.published(installed))
    result = json.loads((installed.stand_ins / "old.json").read_text())
    region = result["regions"][0]
    for part in (result, result["machine"], region, region["threads"][0]["counts"]["wall-time"]):
        part["later"] = 1
        expect_none("A reader refuses a later field", [e.message for e in reader.iter_errors(result)])
        if len(schema.faults(installed, result)) != 1:
            raise Failure("A field that the schema lacks was not noticed")
        del part["later"]


def check_wrong_figures(installed: Installed) -> None:
    reader = Draft7Validator(schema.published(installed))
    wrong = [
        {"value": 1},
        {"value": "1", "source": "kernel"},
        {"value": None, "source": "kernel"},
        {"value": 0, "source": "unavailable"},
        {"value": 1, "source": "hardware", "coverage": 2},
    ]
    accepted = [f for f in wrong if reader.is_valid({"tallyho": 1, "counts": {"cycles": f}})]
    expect_none("The schema accepts", [json.dumps(figure) for figure in accepted])


def check(tally: Tally, installed: Installed) -> None:
    tally.check("schema/later-fields", partial(check_later_fields, installed))
    tally.check("schema/wrong-figures", partial(check_wrong_figures, installed))
    for name, kind in yaml.safe_load((HERE / "outputs.yaml").read_text()).items():
        tally.check(f"schema/{name}", partial(check_kind, installed, **kind))
