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
@click.option("--from-env", metavar="VAR", help="Take the value from the gateway's variable.")
@click.option("--from-file", metavar="PATH", help="Read the value from this file when needed.")
@click.option(
    "--from-command",
    metavar="'CMD ARG…'",
    help="Run this, with no shell, when the value is needed: 'gh auth token'.",
)
@click.option("--prefix", default="", help="Put this before a fetched value: 'Bearer '.")
@click.option("--keep-value", is_flag=True, help="Change only --redact; ask for no value.")
@project_option
def set_(
    server: str,
    given: str,
    redact: bool | None,
    keep_value: bool,
    prefix: str,
    project: str | None,
    **sources: str | None,
) -> None:
    """Store a header. With NAME alone, the value comes from a hidden prompt or stdin.

    With a --from option, only the reference is stored, and the gateway fetches the value.
    """
    from admin.service import servers
    from contract.records import Header
    from contract.rules import check_header_name

    name, value = split_given(given, ":")
    check_header_name(name)
    named = [(key.removeprefix("from_"), text) for key, text in sources.items() if text is not None]
    if named and (len(named) > 1 or value or keep_value):
        raise click.UsageError("Give one of a value, --keep-value and the --from options.")
    if prefix and not named:
        raise click.UsageError("--prefix goes with --from-env, --from-file or --from-command.")
    context = open_context()
    servers.get(context, project, server)
    reference = None
    if named:
        from admin.cli.reference_options import read_reference, report_reference

        reference = read_reference(*named[0], prefix)
    elif value is None and not keep_value:
        [value] = read_secrets([f"Value for {name}"])
    new = Header(name=name, value=value, reference=reference, redact=redact)
    changed = servers.edit(context, project, server, lambda old: servers.with_header(old, new))
    report_change(context, f"Set {name} on {changed.name}.")
    if reference:
        report_reference(context, changed, name, reference)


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
