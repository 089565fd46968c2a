"""What hushgate remembers of a server's tools, and how a listing or an approval changes it."""

import time
from collections.abc import Iterable

from msgspec.structs import replace

from contract.records import SeenTool, SeenTools
from contract.times import from_epoch, now

MAX_TOOLS = 20_000  # further ones are not remembered, so a pinned server hides them
_LEARNING_SECONDS = 60  # bounds a first listing whose last page never comes
_KEPT_APPROVALS = 4


def observed(
    seen: SeenTools, definitions: Iterable[tuple[str, str]], revision: str, *, is_last_page: bool
) -> tuple[SeenTools, list[str]]:
    """The memory after one page of names and definitions, and the names that need approval."""
    until = seen.learning_until or from_epoch(time.time() + _LEARNING_SECONDS)
    is_learning = now() < until
    tools, flagged = dict(seen.tools), []
    unapproved = set()  # a list may hold one name twice
    for name, definition in definitions:
        tool = tools.get(name)
        if tool is None and len(tools) >= MAX_TOOLS:
            continue
        if tool is None and is_learning:
            tools[name] = SeenTool(approved=(definition,))
        elif tool and definition in tool.approved:
            if tool.changed and tool.changed_under == revision and name not in unapproved:
                tools[name] = SeenTool(approved=tool.approved)  # the change was taken back
        else:
            unapproved.add(name)
            if tool is None or tool.changed != definition:
                tool = tool or SeenTool()
                tools[name] = replace(tool, changed=definition, changed_under=revision)
                flagged.append(name)
    if is_learning and is_last_page:
        until = from_epoch(0)
    return SeenTools(tools=tools, learning_until=until), flagged


def with_approval(tool: SeenTool) -> SeenTool:
    if tool.changed is None:
        return tool
    return SeenTool(approved=(*tool.approved, tool.changed)[-_KEPT_APPROVALS:])


def is_approved(seen: SeenTools, name: str) -> bool:
    """Before any listing there is nothing to compare with, and first sight is trusted."""
    tool = seen.tools.get(name)
    return not seen.learning_until if tool is None else tool.changed is None
