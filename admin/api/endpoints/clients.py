"""Client tokens."""

from admin.api.endpoint import Call, Endpoint
from admin.service import clients
from contract.api import ClientCreate, ClientPatch, ClientView, Items, NewClient


def _list(call: Call) -> Items[ClientView]:
    return Items[ClientView](items=clients.list_clients(call.context))


def _add(call: Call) -> NewClient:
    return clients.add(call.context, call.body)


def _edit(call: Call) -> ClientView:
    return clients.edit(call.context, call.name, call.body)


def _revoke(call: Call) -> None:
    clients.revoke(call.context, call.name)


ENDPOINTS = [
    Endpoint("GET", "/clients", "List the clients.", _list, Items[ClientView]),
    Endpoint("POST", "/clients", "Make a client token.", _add, NewClient, ClientCreate, status=201),
    Endpoint(
        "PATCH", "/clients/{name}", "Change a client's limits.", _edit, ClientView, ClientPatch
    ),
    Endpoint("DELETE", "/clients/{name}", "Revoke a client.", _revoke),
]
