"""The manual's tables that come from the code. `python -m tests.docs.reference` writes them anew."""

import json
import re

import click

from broker.errors import CODES
from server.cli import main
from server.config_schema import config_schema
from tests.support.world import ROOT

GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(headers, rows):
    cells = ([" ".join(str(cell).split()).replace("|", "\\|") for cell in row] for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in (headers, ["---"] * len(headers), *cells))


def errors():
    rows = [
        (f"`{name}`", "yes" if code.retryable else "no", f"`{code.action}`", code.for_user)
        for name, code in CODES.items()
    ]
    return table(["Code", "Retryable", "Action", "Message for the user"], rows)


def commands():
    rows = []
    pending = [("", main)]
    while pending:
        path, command = pending.pop(0)
        context = click.Context(command)
        if isinstance(command, click.Group):
            pending[:0] = [
                (f"{path} {name}", command.get_command(context, name)) for name in command.list_commands(context)
            ]
            continue
        options = [
            record[0].split(", ")[-1]
            for each in command.params
            if isinstance(each, click.Option) and (record := each.get_help_record(context))
        ]
        shown = [
            f"`{option.split(' [')[0].replace('INTEGER RANGE', 'N')}`"
            for option in options
            if not option.startswith("--config")
        ]
        usage = " ".join([path.strip(), *command.collect_usage_pieces(context)[1:]])
        rows.append((f"`{usage}`", command.help.split("\n\n")[0], " ".join(shown)))
    return table(["Command", "Does", "Options"], rows)


def _section_of(field):
    """The model that a field holds, and how its keys are written below the field's own."""
    for each in (field, *field.get("anyOf", ())):
        for holder, step in ((each, ""), (each.get("additionalProperties"), ".NAME"), (each.get("items"), "[]")):
            if isinstance(holder, dict) and "$ref" in holder and "JsonValue" not in holder["$ref"]:
                return holder["$ref"].rpartition("/")[2], step
    return None, ""


def _keys(schema, section, prefix, seen):
    for name, field in section["properties"].items():
        inner, step = _section_of(field)
        choices = next((each["enum"] for each in (field, *field.get("anyOf", ())) if "enum" in each), ())
        meaning = field.get("description", "") + (
            " One of " + ", ".join(f"`{str(each).lower()}`" for each in choices) + "." if choices else ""
        )
        default = field.get("default")
        shown = "" if inner or default in (None, [], {}) else f"`{json.dumps(default).strip(chr(34))}`"
        if meaning or not inner:
            yield f"`{prefix}{name}`", shown, meaning
        if inner and inner not in seen:
            seen.add(inner)
            yield from _keys(schema, schema["$defs"][inner], f"{prefix}{name}{step}.", seen)


def config():
    schema = config_schema()
    return table(["Key", "Default", "Meaning"], _keys(schema, schema, "", set()))


def regenerated(text):
    return GENERATED.sub(lambda found: found[1] + globals()[found[2]]() + found[3], text)


if __name__ == "__main__":
    for page in (ROOT / "docs").glob("*.md"):
        page.write_text(regenerated(page.read_text()))
