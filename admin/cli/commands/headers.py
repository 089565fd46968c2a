"""Changing one header without knowing the others."""

import click

from admin.cli.after_change import report_change
from admin.cli.common import open_context, project_option
from admin.cli.values import read_secrets, split_given


@click.group()
def header() -> None:
    """Add, rotate or remove one header of a server."""


@header.command("set")
@click.argument("server")
@click.argument("given", metavar="'NAME[: VALUE]'")
@click.option(
    "--redact/--no-redact",
    default=None,
    help="Override whether an echo of the value is redacted.",
)
@click.option("--keep-value", is_flag=True, help="Change only --redact; ask for no value.")
@project_option
def set_(
    server: str, given: str, redact: bool | None, keep_value: bool, project: str | None
) -> None:
    """Store a header. With NAME alone, the value comes from a hidden prompt or stdin."""
    from admin.service import servers
    from contract.records import Header
    from contract.rules import check_header_name

    name, value = split_given(given, ":")
    check_header_name(name)
    context = open_context()
    servers.get(context, project, server)
    if value is None and not keep_value:
        [value] = read_secrets([f"Value for {name}"])
    new = Header(name=name, value=value, redact=redact)
    changed = servers.edit(context, project, server, lambda old: servers.with_header(old, new))
    report_change(context, f"Set {name} on {changed.name}.")


@header.command()
@click.argument("server")
@click.argument("name")
@project_option
def remove(server: str, name: str, project: str | None) -> None:
    """Delete a header."""
    from admin.service import servers

    context = open_context()
    changed = servers.edit(context, project, server, lambda old: servers.without_header(old, name))
    report_change(context, f"Removed {name} from {changed.name}.")


COMMANDS = [header]
