"""Text and tables for a terminal. The console counts in the same words."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime

import typer


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """One line for each row, whatever the terminal's width, so that it can be searched."""
    lines = [list(headings), *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        text = "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        typer.secho(text.rstrip(), bold=number == 0)


def printable(value: object, keep: str = "") -> str:
    """A sender's text cannot steer the terminal."""
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M:%S")
    if isinstance(value, float):
        return f"{value:.1f}"
    text = "" if value is None else str(value)
    return "".join(char if char.isprintable() or char in keep else "?" for char in text)


def counted(count: int, noun: str) -> str:
    plural = re.sub(r"(?<![aeiou])y$", "ie", noun) + "s"
    return f"{count:,} {noun if count == 1 else plural}"
