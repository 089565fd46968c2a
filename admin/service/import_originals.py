"""The entries that hushgate replaced, kept sealed so that `import --undo` can put them back."""

import hashlib
from pathlib import Path

import msgspec

from contract.records import Record
from contract.secret import Secret
from harness_configs.document import Document
from harness_configs.entries import Entries, Entry
from harness_configs.harnesses import HARNESSES
from harness_configs.places import Place
from store.kinds import Kind
from store.transaction import Transaction


class Original(Record, frozen=True, kw_only=True):
    harness: str
    path: str
    section: tuple[str | int, ...]
    folder: str | None
    name: str
    entry: Secret  # as JSON
    # The entry's own text before and after, with its comments and spacing.
    before: Secret
    after: Secret

    @property
    def key(self) -> str:
        return hashlib.sha256(msgspec.json.encode([self.path, self.section, self.name])).hexdigest()

    @property
    def place(self) -> Place:
        folder = Path(self.folder) if self.folder else None
        return Place(HARNESSES[self.harness], Path(self.path), self.section, folder)

    def opened(self) -> Entry:
        return msgspec.json.decode(self.entry.reveal(), type=Entry)


ORIGINALS = Kind("import-original", Original)


def keep_originals(
    tx: Transaction, entries: Entries, names: list[str], old: Document, new: Document
) -> None:
    place = entries.place
    rewritten = Entries(place, new) if names else entries
    for name in names:
        original = Original(
            harness=place.harness.name,
            path=str(place.path),
            section=place.section,
            folder=str(place.folder) if place.folder else None,
            name=name,
            entry=Secret(msgspec.json.encode(entries.found[name]).decode()),
            before=Secret(old.source(entries.paths[name])),
            after=Secret(new.source(rewritten.paths[name])),
        )
        tx.put(ORIGINALS, original.key, original)
