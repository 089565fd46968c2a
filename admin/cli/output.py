"""What commands print. Every line is escaped, since it may hold a harness's or upstream's text."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click

from contract.text import printable

if TYPE_CHECKING:
    from pydantic import BaseModel


def say(text: str = "", *, err: bool = False) -> None:
    click.echo("\n".join(map(printable, text.split("\n"))), err=err)


def warn(text: str) -> None:
    say(text, err=True)


def say_json(value: "BaseModel | dict[str, object]") -> None:
    data = value if isinstance(value, dict) else value.model_dump(mode="json")
    click.echo(json.dumps(data, indent=2))


def say_items(items: "Iterable[BaseModel]") -> None:
    """A list in the API's shape, one item a line."""
    lines = ",\n".join(f"  {item.model_dump_json(ensure_ascii=True)}" for item in items)
    click.echo(f'{{"items": [\n{lines}\n]}}' if lines else '{"items": []}')


def say_table(rows: Iterable[Sequence[object]], heading: Sequence[str] = ()) -> None:
    """Aligned columns. An empty cell shows as a dash."""
    cells = [
        ["-" if cell in (None, "") else printable(str(cell)) for cell in row]
        for row in ([heading, *rows] if heading else rows)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    click.echo("\n".join(lines))
