"""Printing results. They go to stdout; logs and progress bars go to stderr."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

REASONS_SHOWN = 5


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, default=str))


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A table whose first column names the row and whose others hold figures."""
    table = Table(box=box.SIMPLE_HEAD)
    for position, column in enumerate(columns):
        table.add_column(Text(column), justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    print(title)
    Console().print(table)


def print_reasons(label: str, clips: Sequence[Mapping[str, str]]) -> None:
    """The `id` and the `reason` of the first few clips that were left out."""
    for clip in clips[:REASONS_SHOWN]:
        print(f"  {label} {clip['id']}: {clip['reason']}")
    if len(clips) > REASONS_SHOWN:
        print(f"  and {len(clips) - REASONS_SHOWN} more")
