"""Requests from the upstream to the harness: sampling, elicitation, roots.

Behind a balancer the answer may reach any replica, and it must get to the stream that asked. So
a question's id is made to name its stream, and the store says where that stream takes messages.
"""

import time
from contextlib import suppress
from typing import NamedTuple

import msgspec

from contract.errors import HushgateError
from contract.records import Record
from contract.secret import Secret
from contract.times import from_epoch
from gateway.async_store import AsyncStore
from gateway.sessions.registry import EXPIRY_SECONDS
from store.kinds import Kind
from store.transaction import Transaction

_MARK = "hushgate"
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Asker(Record, frozen=True, kw_only=True):
    session: str  # only that session may answer
    endpoint: Secret


ASKERS = Kind("sse-asker", Asker)  # named by the stream's id


class Answer(NamedTuple):
    stream_id: str
    message: bytes  # with the id that the upstream gave


def marked(question: bytes, stream_id: str) -> bytes:
    members = _members(question)
    new_id = f"{_MARK}:{stream_id}:{bytes(members['id']).decode()}"
    return msgspec.json.encode(members | {"id": new_id})


def unmarked(answer: bytes) -> Answer | None:
    """None when it answers nothing that was asked."""
    with suppress(ValueError, KeyError, RecursionError):
        members = _members(answer)
        mark, stream_id, old_id = msgspec.json.decode(members["id"], type=str).split(":", 2)
        # Decoded, since the harness could put more than an id there, past the tool policy.
        checked_id = msgspec.json.decode(old_id, type=str | int | float)
        if mark == _MARK and stream_id.isascii() and stream_id.isalnum():
            return Answer(stream_id, msgspec.json.encode(members | {"id": checked_id}))
    return None


async def publish(store: AsyncStore, stream_id: str, asker: Asker) -> bool:
    def write(tx: Transaction) -> None:
        for left in tx.untouched_since(ASKERS, from_epoch(time.time() - EXPIRY_SECONDS)):
            tx.delete(ASKERS, left)  # by a process that was killed
        tx.put(ASKERS, stream_id, asker)
        tx.touch(ASKERS, [stream_id])

    with suppress(HushgateError):  # an answer that comes to this replica still gets through
        await store.write(write, patient=False)
        return True
    return False


async def withdraw(store: AsyncStore, stream_id: str) -> None:
    with suppress(HushgateError):
        await store.write(lambda tx: tx.delete(ASKERS, stream_id), patient=False)
