"""Editing members between brackets: JSON objects and arrays, TOML inline tables and arrays."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from harness_configs.document import REMOVE, ConfigError, Document, Key, Splice, splice

_SPACE = re.compile(r"[ \t\r\n]*")
_INDENT = re.compile(r"[ \t]*")


class Member(NamedTuple):
    key: Key
    start: int
    value_start: int
    end: int
    comma: int | None


class Brackets(NamedTuple):
    open: int
    members: list[Member]
    by_key: dict[Key, list[Member]]


class BracketDocument(Document):
    """`bare` is the text with spaces in place of its comments."""

    bare: str
    TRAILING_COMMENTS: re.Pattern[str]

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._brackets: dict[int, Brackets] = {}

    @abstractmethod
    def _read_key(self, position: int) -> tuple[str, int]:
        """The key that starts here, and the place after the sign that follows it."""

    @abstractmethod
    def _value_end(self, position: int) -> int: ...

    @abstractmethod
    def _render(self, key: Key | None, value: Any, indent: str | None) -> str:
        """A member, or a value alone when `key` is no string. No `indent` means one line."""

    @abstractmethod
    def _first_indents(self, opening: int) -> tuple[str, str] | None:
        """For empty brackets: the indents of members and of the closing one, or None for inline."""

    def censored(self, texts: Iterable[str], replacement: str) -> Document:
        if self.bare == self.text:
            return self
        comments = "".join(a if a != b else " " for a, b in zip(self.text, self.bare, strict=True))
        searched = " ".join(comments.split())
        splices = [
            Splice(*match.span(), replacement)
            for text in texts
            if text in searched
            for match in re.finditer(re.escape(text), comments)
        ]
        return type(self)(splice(self.text, splices)) if splices else self

    def skip_space(self, position: int) -> int:
        return matched(_SPACE, self.bare, position).end()

    def indent_at(self, position: int) -> str:
        return matched(_INDENT, self.text, self.text.rfind("\n", 0, position) + 1)[0]

    def brackets(self, opening: int) -> Brackets:
        if opening not in self._brackets:
            found = Brackets(opening, list(self._scan(opening)), {})
            for member in found.members:
                found.by_key.setdefault(member.key, []).append(member)
            self._brackets[opening] = found
        return self._brackets[opening]

    def member(self, opening: int, key: Key) -> Member:
        found = self.brackets(opening).by_key.get(key)
        if not found:
            raise ConfigError(f"line {self.line_at(opening)} uses dotted keys inside braces.")
        if len(found) > 1:
            lines = " and ".join(str(self.line_at(each.start)) for each in found[:2])
            raise ConfigError(f"one key is given twice, on lines {lines}. Remove one of them.")
        return found[0]

    def descend(self, start: int, end: int, path: tuple[Key, ...]) -> tuple[int, int]:
        for key in path:
            _, _, start, end, _ = self.member(start, key)
        return start, end

    def edit_brackets(self, opening: int, changes: Mapping[Key, Any]) -> Iterator[Splice]:
        found = self.brackets(opening)
        added = [(key, value) for key, value in changes.items() if key not in found.by_key]
        added.reverse()
        removed = set()
        for key, value in changes.items():
            if key not in found.by_key:
                continue
            old = self.member(opening, key)
            indent = self._own_indent(old)
            if value is not REMOVE:
                was_one_line = self.text.find("\n", old.value_start, old.end) < 0
                new = self._render(None, value, None if was_one_line else indent)
                yield Splice(old.value_start, old.end, new)
            elif added and isinstance(key, str):  # a new member takes the place of an old one
                yield Splice(old.start, old.end, self._render(*added.pop(), indent))
            else:
                removed.add(key)
        added.reverse()
        kept = [member for member in found.members if member.key not in removed]
        yield from self._remove(found, [m for m in found.members if m.key in removed], kept)
        if added:
            yield from self._append(kept[-1], found, added) if kept else self._fill(opening, added)

    def _scan(self, opening: int) -> Iterator[Member]:
        position = self.skip_space(opening + 1)
        count = 0
        while self.bare[position] not in "}]":
            key: Key = count
            value_start = position
            if self.bare[opening] == "{":
                key, after_key = self._read_key(position)
                value_start = self.skip_space(after_key)
            end = self._value_end(value_start)
            following = self.skip_space(end)
            comma = following if self.bare[following] == "," else None
            yield Member(key, position, value_start, end, comma)
            position = following if comma is None else self.skip_space(comma + 1)
            count += 1

    def _space_before(self, position: int) -> int:
        """Back over the indent and one line end."""
        while self.text[position - 1] in " \t":
            position -= 1
        ends = (self.text.endswith(end, 0, position) for end in ("\n", "\r\n"))
        return position - sum(ends)

    def _own_indent(self, member: Member) -> str | None:
        """None unless the member starts its line."""
        before = self.text[self._space_before(member.start) : member.start]
        return before.rpartition("\n")[2] if "\n" in before else None

    def _append(
        self, last: Member, found: Brackets, added: list[tuple[Key, Any]]
    ) -> Iterator[Splice]:
        indent = self._own_indent(last)
        gap = " " if indent is None else self.newline + indent
        new = ",".join(gap + self._render(key, value, indent) for key, value in added)
        if found.members[-1].comma is None:
            yield Splice(last.end, last.end, ",")
        else:
            new += ","
        position = last.end if last.comma is None else last.comma + 1
        if indent is not None:  # a comment stays on the line of the member that it describes
            position = matched(self.TRAILING_COMMENTS, self.text, position).end()
        yield Splice(position, position, new)

    def _fill(self, opening: int, added: list[tuple[Key, Any]]) -> Iterator[Splice]:
        indents = self._first_indents(opening)
        if indents is None:
            new = ", ".join(self._render(key, value, None) for key, value in added)
        else:
            inner, outer = indents
            lines = (self.newline + inner + self._render(key, value, inner) for key, value in added)
            new = ",".join(lines) + self.newline + outer
        yield Splice(opening + 1, opening + 1, new)

    def _remove(self, found: Brackets, removed: list[Member], kept: list[Member]) -> list[Splice]:
        splices = []
        after_comment = False  # whether what stays before this member ends in a line comment
        previous_end = -1
        for member in removed:
            start, end = member.start, member.end
            if member.comma == end:
                end += 1
            elif member.comma is not None:
                splices.append(Splice(member.comma, member.comma + 1))
            lead = self._space_before(start)
            if previous_end < 0 or self.text[previous_end:lead].strip(" \t,"):
                after_comment = self._ends_line_comment(lead)
            if self._can_join(lead, start, end, after_comment):
                start = lead
            else:
                end = matched(_INDENT, self.text, end).end()
            if not kept and member is removed[-1] and (indents := self._first_indents(found.open)):
                closing = self.newline + indents[1]
                if start == lead and not after_comment and self.text.startswith(closing, end):
                    end += len(closing)
            splices.append(Splice(start, end))
            previous_end = end
        if kept and found.members[-1].comma is None and (comma := kept[-1].comma) is not None:
            splices.append(Splice(comma, comma + 1))
        return splices

    def _can_join(self, lead: int, start: int, end: int, after_comment: bool) -> bool:
        """Whether the space before a removed member can go too, moving no comment or member."""
        if "\n" not in self.text[lead:start]:
            return True
        following = self.text[matched(_INDENT, self.text, end).end()]
        return following in "\r\n" or (following in "}]" and not after_comment)

    def _ends_line_comment(self, position: int) -> bool:
        start = self.text.rfind("\n", 0, position) + 1
        start += len(self.bare[start:position].rstrip())
        comments = re.sub(r"/\*.*?\*/", " ", self.text[start:position])
        return "//" in comments or "#" in comments


def matched(pattern: re.Pattern[str], text: str, position: int) -> re.Match[str]:
    """For a pattern that cannot fail here, since it may be empty or the text has been parsed."""
    match = pattern.match(text, position)
    assert match is not None
    return match
