"""A config file's text, edited by splicing, so that every byte outside a change stays.

Adding a member and removing it again gives back the text that was there.
"""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from contract.errors import HushgateError

Key = str | int
KeyPath = tuple[Key, ...]
# What to put at each path, or REMOVE. An index past the end of a list appends.
Changes = Mapping[KeyPath, Any]
REMOVE: Any = object()


class ConfigError(HushgateError):
    """A harness's file cannot be read or changed. The message never quotes the file."""

    code = "config_unusable"
    status = 409


class Splice(NamedTuple):
    start: int
    end: int
    text: str = ""


class Document(ABC):
    """`data` is the parsed `text`. Neither ever changes: an edit gives a new document."""

    data: dict[str, Any]

    def __init__(self, text: str) -> None:
        self.text = text
        first = re.search(r"\r?\n", text)
        self.newline = first[0] if first else "\n"

    @abstractmethod
    def span(self, path: KeyPath) -> tuple[int, int]:
        """Where the text of the value at `path` starts and ends."""

    @abstractmethod
    def _spliced(self, changes: Mapping[KeyPath, Mapping[Key, Any]]) -> str:
        """The text after the changes, which are grouped by a container that exists."""

    @property
    def is_blank(self) -> bool:
        """Whether the text holds not even an empty top-level container."""
        return False

    def get(self, path: KeyPath) -> Any:
        value: Any = self.data
        for key in path:
            if not _holds(value, key):
                return None
            value = value[key]
        return value

    def depth(self, path: KeyPath) -> int:
        """How many leading keys of `path` exist."""
        value: Any = self.data
        for depth, key in enumerate(path):
            if not _holds(value, key):
                return depth
            value = value[key]
        return len(path)

    def source(self, path: KeyPath) -> str:
        return self.text[slice(*self.span(path))]

    def line_at(self, position: int) -> int:
        return self.text.count("\n", 0, position) + 1

    def edited(self, changes: Changes) -> "Document":
        """No path may lie inside another. The result is parsed and compared before it is given."""
        grouped = self._grouped(changes)
        if not grouped:
            return self
        result = self._checked(self._spliced(grouped), grouped)
        if result is None:
            raise ConfigError(
                "its layout cannot be edited safely. Write its MCP entries in the usual form."
            )
        return result

    def restored(self, changes: Changes, sources: Iterable[tuple[KeyPath, str, str]]) -> "Document":
        """As `edited`, but where a path still has the first text, the second one is put back."""
        splices = []
        restored = set()
        for path, now, before in sources:
            start = self.span(path)[0]
            if self.text.startswith(now, start):
                splices.append(Splice(start, start + len(now), before))
                restored.add(path)
        depths = {len(path) for path in restored}
        done = {
            path: value
            for path, value in changes.items()
            if any(path[:depth] in restored for depth in depths)
        }
        result = self._checked(splice(self.text, splices), self._grouped(done))
        if result is None:
            return self.edited(changes)
        return result.edited({path: value for path, value in changes.items() if path not in done})

    @abstractmethod
    def censored(self, texts: Iterable[str], replacement: str) -> "Document":
        """With these texts replaced where they stand in a comment."""

    def without_empty_root(self) -> "Document":
        """Undo what the first edit of a blank document added around its members."""
        return self

    def _checked(
        self, text: str, grouped: Mapping[KeyPath, Mapping[Key, Any]]
    ) -> "Document | None":
        try:
            result = type(self)(text)
        except ConfigError:
            return None
        return result if _pruned_equal(result.data, _applied(self.data, grouped)) else None

    def _grouped(self, changes: Changes) -> dict[KeyPath, dict[Key, Any]]:
        grouped: dict[KeyPath, dict[Key, Any]] = defaultdict(dict)
        for path, value in changes.items():
            depth = self.depth(path)
            if value is REMOVE and depth < len(path):
                continue
            if depth == len(path) and self.get(path) == value:
                continue
            depth = min(depth, len(path) - 1)
            if depth and self.get(path[:depth]) is None:  # a null stands for a missing container
                depth -= 1
            _plant(grouped[path[:depth]], path[depth:], value)
        return grouped


def splice(text: str, splices: Iterable[Splice]) -> str:
    """Removals may overlap. Insertions at one place keep their order."""
    pieces = []
    position = 0
    for start, end, new in sorted(splices, key=lambda each: each[:2]):
        pieces += [text[position:start], new]
        position = max(position, end)
    return "".join(pieces) + text[position:]


def _holds(container: Any, key: Key) -> bool:
    if isinstance(key, int):
        return isinstance(container, list) and key < len(container)
    return isinstance(container, dict) and key in container


def _plant(container: Any, path: KeyPath, value: Any) -> None:
    """Put `value` at `path`, making the containers on the way."""
    for key, following in pairwise(path):
        container = container.setdefault(key, [] if isinstance(following, int) else {})
    if isinstance(container, list):
        container.append(value)
    else:
        container[path[-1]] = value


def _applied(data: dict[str, Any], grouped: Mapping[KeyPath, Mapping[Key, Any]]) -> Any:
    copies: dict[KeyPath, Any] = {(): dict(data)}
    for path in grouped:
        for depth in range(1, len(path) + 1):
            if path[:depth] not in copies:
                parent, key = copies[path[: depth - 1]], path[depth - 1]
                copies[path[:depth]] = parent[key] = parent[key].copy()
    for path, members in grouped.items():
        container = copies[path]
        is_list = isinstance(container, list)
        merged = {**(dict(enumerate(container)) if is_list else container), **members}
        kept = {key: value for key, value in merged.items() if value is not REMOVE}
        container.clear()
        (container.extend(kept.values()) if is_list else container.update(kept))
    return copies[()]


def _pruned_equal(got: dict[str, Any], wanted: dict[str, Any]) -> bool:
    """A TOML table that only its members' headers define vanishes with the last of them."""
    return got == {key: value for key, value in wanted.items() if key in got or value}
