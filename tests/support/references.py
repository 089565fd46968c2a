"""Writes docs/cli.md and docs/api.md from the code: `make docs`."""

import click

from admin.api.openapi import openapi_document
from admin.cli.main import build_cli
from tests.support.parts import ROOT

MARK = "<!-- From here on, `make docs` writes this page from the code. -->\n"


def commands(command=None, parent=None, name="hushgate"):
    """The context of each command that users are shown, groups included."""
    context = click.Context(command or build_cli(), parent, name, terminal_width=96)
    yield context
    for child_name, child in sorted(getattr(context.command, "commands", {}).items()):
        if not child.hidden:
            yield from commands(child, context, child_name)


def cli_reference():
    for context in commands():
        if context.parent is None or not isinstance(context.command, click.Group):
            lines = context.get_help().splitlines()
            text = "\n".join(line for line in lines if not line.lstrip().startswith("--help "))
            text = text.removesuffix("Options:").rstrip()
            yield f"## {context.command_path}\n\n```\n{text}\n```\n"


def type_name(schema):
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        kind, _, item = name.rstrip("_").partition("_")
        return f"{kind} of {type_name({'$ref': item})}" if item else f"[{name}](#{name.lower()})"
    if "anyOf" in schema:
        return " or ".join(map(type_name, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    return (
        f"list of {type_name(schema['items'])}" if "items" in schema else schema.get("type", "any")
    )


def body_type(part):
    return type_name(next(iter(part["content"].values()))["schema"]) if "content" in part else ""


def one_line(text):
    return " ".join(text.split())


def api_reference():
    document = openapi_document()
    yield "## Endpoints\n"
    yield "Paths start with `/api/v1`. Those marked P also exist under `/projects/{project}`.\n"
    rows = ["| Endpoint | | What it does | Takes | Gives |", "|---|---|---|---|---|"]
    for path, operations in sorted(document["paths"].items()):
        short = path.removeprefix("/api/v1")
        if short.startswith("/projects/"):
            continue
        for method, operation in operations.items():
            scoped = document["paths"].get(f"/api/v1/projects/{{project}}{short}", {})
            query = [f"`{p['name']}`" for p in operation["parameters"] if p["in"] == "query"]
            takes = body_type(operation.get("requestBody", {})) or ", ".join(query)
            status, reply = next(r for r in operation["responses"].items() if r[0] != "default")
            cells = [f"`{method.upper()} {short}`", "P" * (method in scoped), operation["summary"]]
            rows.append(f"| {' | '.join(cells)} | {takes} | {status} {body_type(reply)} |")
    yield "\n".join(rows) + "\n\n## Shapes\n"
    for name, schema in document["components"]["schemas"].items():
        if "_" not in name and "properties" in schema:
            rows = ["| Field | Type | |", "|---|---|---|"]
            for field, about in schema["properties"].items():
                note = one_line(about.get("description", ""))
                mark = " (required)" * (field in schema.get("required", ()))
                rows.append(f"| `{field}`{mark} | {type_name(about)} | {note} |")
            about = one_line(schema.get("description", ""))
            yield "\n\n".join(filter(None, [f"### {name}", about, "\n".join(rows)])) + "\n"


def pages():
    """Each page with the text that it should have. What stands above the mark is kept."""
    for name, parts in (("cli", cli_reference()), ("api", api_reference())):
        path = ROOT / "docs" / f"{name}.md"
        yield path, "\n".join([path.read_text("utf-8").partition(MARK)[0] + MARK, *parts])


if __name__ == "__main__":
    for path, text in pages():
        path.write_text(text, "utf-8")
