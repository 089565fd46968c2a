"""JSON that may have comments and trailing commas.

The standard library parses a copy that has spaces in their place, so positions carry over.
"""

import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from harness_configs.brackets import BracketDocument
from harness_configs.document import ConfigError, Document, Key, KeyPath, Splice, splice

# Each matches to the end when it is not closed, so that no text is scanned twice.
_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*[\s\S]*?\*/)|/\*[\s\S]*")
_TRAILING_COMMA = re.compile(rf"{_STRING}|[\[{{]\s*,|(,)(?=\s*[\]}}])")
_DECODER = json.JSONDecoder()


def blank_out(pattern: re.Pattern[str], text: str) -> str:
    """Put spaces in place of the pattern's first group, keeping line ends."""
    return pattern.sub(lambda match: re.sub(r"[^\r\n]", " ", match[1] or "") or match[0], text)


class JsonDocument(BracketDocument):
    TRAILING_COMMENTS = re.compile(
        r"(?:[ \t]*/\*[\s\S]*?\*/)*(?:[ \t]*//[^\r\n]*|[ \t]*(?=\r?\n))?"
    )

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.bare = text
        try:
            data = self._parse()
        except json.JSONDecodeError as error:
            reason = error.msg.removesuffix(" at").removesuffix(" starting")
            raise ConfigError(
                f"line {error.lineno}, column {error.colno} is not valid JSON ({reason}). Fix it."
            ) from None
        except (RecursionError, ValueError):
            raise ConfigError("it nests too deeply or holds an overlong number.") from None
        if not isinstance(data, dict):
            raise ConfigError(f"line {self.line_at(self._root)} should start a JSON object.")
        self.data = data

    def _parse(self) -> Any:
        try:
            return json.loads(self.text)
        except json.JSONDecodeError:
            self.bare = blank_out(_COMMENT, self.text)
        return {} if self.is_blank else json.loads(blank_out(_TRAILING_COMMA, self.bare))

    @property
    def is_blank(self) -> bool:
        return self._root == len(self.text)

    @property
    def _root(self) -> int:
        return self.skip_space(0)

    @cached_property
    def _step(self) -> str:
        indented = re.search(r'\n([ \t]+)"', self.bare)
        return indented[1] if indented else "  "

    def span(self, path: KeyPath) -> tuple[int, int]:
        return self.descend(self._root, len(self.text), path)

    def without_empty_root(self) -> Document:
        empty = "{}" + self.newline
        return JsonDocument(self.text.removeprefix(empty))

    def _spliced(self, changes: Mapping[KeyPath, Mapping[Key, Any]]) -> str:
        if self.is_blank:
            return JsonDocument("{}" + self.newline + self.text)._spliced(changes)
        splices: list[Splice] = []
        for path, members in changes.items():
            splices += self.edit_brackets(self.span(path)[0], members)
        return splice(self.text, splices)

    def _read_key(self, position: int) -> tuple[str, int]:
        key, end = _DECODER.raw_decode(self.bare, position)
        return key, self.skip_space(end) + 1

    @cached_property
    def _strict(self) -> str:
        return self.text if self.bare is self.text else blank_out(_TRAILING_COMMA, self.bare)

    def _value_end(self, position: int) -> int:
        return _DECODER.raw_decode(self._strict, position)[1]

    def _first_indents(self, opening: int) -> tuple[str, str] | None:
        if opening != self._root and self._is_one_line:
            return None
        outer = self.indent_at(opening)
        return outer + self._step, outer

    @cached_property
    def _is_one_line(self) -> bool:
        return "\n" not in self.bare.strip()

    def _render(self, key: Key | None, value: Any, indent: str | None) -> str:
        text = json.dumps(value, ensure_ascii=False, indent=None if indent is None else self._step)
        if isinstance(key, str):
            text = f"{json.dumps(key, ensure_ascii=False)}: {text}"
        return text.replace("\n", self.newline + (indent or ""))
