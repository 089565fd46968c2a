import pytest

from admin.service import clients, servers
from contract.api import ClientCreate
from contract.errors import DecryptionError
from store.kinds import CLIENTS, SERVERS, Kind
from tests.store.helpers import draft, fill, home_bytes, key_of, sql, stored_keys


def test_the_same_value_is_sealed_under_a_fresh_nonce_each_time(context):
    nonces = set()
    with context.store.write() as tx:
        for _ in range(50):
            tx.put(SERVERS, "/same", draft("same"))
            nonces.add(tx.sql("SELECT sealed FROM records")[0][0][:12])
    assert len(nonces) == 50


def test_a_row_copied_to_another_name_does_not_open(hushgate, context):
    expected = fill(context)
    stolen = "(SELECT sealed FROM records WHERE name = '/s0')"
    sql(hushgate, f"UPDATE records SET sealed = {stolen} WHERE name = '/s1'")
    assert stored_keys(hushgate) == expected | {"s1": None}
    with pytest.raises(DecryptionError, match="'s1' cannot be opened"):
        servers.get(context, None, "s1")


def test_a_row_moved_to_another_kind_does_not_open(hushgate, context):
    fill(context, 1)
    sql(hushgate, "UPDATE records SET kind = 'twin'")
    with context.store.read() as tx:
        assert tx.row(Kind("twin", SERVERS.type), "/s0").value is None


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda sealed: bytes([sealed[0] ^ 1]) + sealed[1:], id="nonce"),
        pytest.param(lambda sealed: sealed[:-1] + bytes([sealed[-1] ^ 1]), id="tag"),
        pytest.param(lambda sealed: sealed[:5], id="cut-short"),
    ],
)
def test_a_damaged_row_does_not_open_and_the_others_do(hushgate, context, damage):
    expected = fill(context)
    [(sealed,)] = sql(hushgate, "SELECT sealed FROM records WHERE name = '/s1'")
    sql(hushgate, "UPDATE records SET sealed = ? WHERE name = '/s1'", damage(sealed))
    assert stored_keys(hushgate) == expected | {"s1": None}


def test_nothing_secret_is_stored_in_plaintext(hushgate, context, engine, request):
    fill(context)
    token = clients.add(context, ClientCreate(name="laptop")).token
    with context.store.read() as tx:
        token_hash = tx.get(CLIENTS, "laptop").token_hash
    context.store.close()
    stored = home_bytes(hushgate)
    if engine == "postgres":
        stored = request.getfixturevalue("cluster").dump(hushgate.env["HUSHGATE_DATABASE_URL"])
    assert b"x-api-key" in stored and b"mcp.example.com" in stored
    for secret in (key_of("s0"), "canary-path", token, token_hash):
        assert secret.encode() not in stored
        assert secret.encode().hex().encode() not in stored


def test_a_failed_transaction_leaves_nothing(hushgate, context):
    with pytest.raises(ZeroDivisionError), context.store.write() as tx:
        servers.insert(context, tx, draft("half"))
        raise ZeroDivisionError
    assert fill(context, 1) == stored_keys(hushgate)


def test_a_read_sees_one_moment(hushgate, context):
    fill(context, 1)
    other = hushgate.context()
    with context.store.read() as tx:
        assert tx.count(SERVERS) == 1
        servers.add(other, draft("later"))
        assert tx.count(SERVERS) == 1


def test_prefixes_and_order_are_bytewise(context):
    names = ["a-b/x", "a/a-b", "a/a0", "a/ab", "ab/x"]
    with context.store.write() as tx:
        for name in reversed(names):
            tx.put(SERVERS, name, draft("x"))
        assert tx.names(SERVERS) == names
        assert tx.names(SERVERS, "a/") == names[1:4]


def test_transactions_do_not_nest(context):
    with context.store.write(), pytest.raises(RuntimeError), context.store.read():
        pass
