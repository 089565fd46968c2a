"""Reading the audit trail."""

import re

import msgspec

from admin.service.context import Context
from contract.api import AuditView, Page, PageQuery
from contract.errors import InvalidError
from contract.rules import check_name, check_project


def audit_trail(context: Context, query: PageQuery) -> Page[AuditView]:
    project = check_project(query.project) or context.actor.project
    context.permit(project)
    server = check_name(query.server, "server") if query.server else None
    if query.cursor is not None and not re.fullmatch(r"[0-9]{1,18}", query.cursor):
        raise InvalidError("cursor", "Pass the nextCursor of an earlier page.")
    before = int(query.cursor) if query.cursor else None
    with context.store.read() as tx:
        found = tx.audit_trail(query.limit + 1, before, project, server)
    shown = found[: query.limit]
    return Page[AuditView](
        items=[AuditView(**msgspec.structs.asdict(entry)) for _, entry in shown],
        next_cursor=str(shown[-1][0]) if len(found) > len(shown) else None,
    )
