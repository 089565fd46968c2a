"""Named admin tokens."""

from admin.api.endpoint import Call, Endpoint
from admin.service import admin_tokens
from admin.service.admin_tokens import AdminTokenCreate, AdminTokenView, NewAdminToken
from contract.api import Items


def _list(call: Call) -> Items[AdminTokenView]:
    return Items[AdminTokenView](items=admin_tokens.list_tokens(call.context))


def _add(call: Call) -> NewAdminToken:
    return admin_tokens.add(call.context, call.body)


def _revoke(call: Call) -> None:
    admin_tokens.revoke(call.context, call.name)


_ALL = "/admin-tokens"
ENDPOINTS = [
    Endpoint("GET", _ALL, "List the named admin tokens.", _list, Items[AdminTokenView]),
    Endpoint(
        "POST", _ALL, "Make an admin token.", _add, NewAdminToken, AdminTokenCreate, status=201
    ),
    Endpoint("DELETE", f"{_ALL}/{{name}}", "Revoke an admin token.", _revoke),
]
