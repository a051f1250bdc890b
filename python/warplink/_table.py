"""Rows that show as a table, at the prompt and in a notebook."""

import dataclasses
import html
from typing import Any, TypeVar

from ._diagnostics import Record

Row = TypeVar("Row")

MOST_ROWS_SHOWN = 100


def row(kind: type[Row], record: Record, **fields: object) -> Row:
    """The dataclass `kind`, with the record's values for the fields that are not given."""
    names = vars(kind)["__dataclass_fields__"]
    return kind(**{name: fields[name] if name in fields else record.get(name) for name in names})


def printable(value: object) -> str:
    text = "" if value is None else str(value)
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class Table(tuple[Row, ...]):
    """A tuple of dataclasses. `pandas.DataFrame(table)` takes it as it is."""

    __slots__ = ()

    def _columns(self) -> dict[str, list[Any]]:
        """Those that have a value in some row."""
        rows: tuple[Any, ...] = self[:MOST_ROWS_SHOWN]
        names = [field.name for field in dataclasses.fields(rows[0]) if field.repr] if rows else []
        columns = {name: [getattr(each, name) for each in rows] for name in names}
        return {name: cells for name, cells in columns.items() if set(cells) != {None}}

    def _rest(self) -> str:
        hidden = len(self) - MOST_ROWS_SHOWN
        return f"and {hidden} more" if hidden > 0 else "" if self else "(none)"

    def __repr__(self) -> str:
        padded = []
        for name, cells in self._columns().items():
            texts = [name, *map(printable, cells)]
            pad = str.rjust if any(type(cell) is int for cell in cells) else str.ljust
            width = max(map(len, texts))
            padded.append([pad(text, width) for text in texts])
        lines = ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
        return "\n".join([*lines, self._rest()]).rstrip()

    def _repr_html_(self) -> str:
        def cell(tag: str, value: object) -> str:
            side = "right" if type(value) is int else "left"
            return f'<{tag} style="text-align:{side}">{html.escape(printable(value))}</{tag}>'

        columns = self._columns()
        head = "".join(cell("th", name) for name in columns)
        rows = (
            "".join(cell("td", c) for c in each) for each in zip(*columns.values(), strict=True)
        )
        body = "".join(f"<tr>{each}</tr>" for each in rows)
        table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        return as_html(table + self._rest())


def as_html(markup: str) -> str:
    """The classes keep a notebook from reading the `$` in names as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'
