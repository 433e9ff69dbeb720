"""Rows of CSV, TSV and JSON Lines files as people save them, and the values in their cells."""

import ast
import csv
import io
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Number
from pathlib import Path
from typing import Any, TypeVar

from hoi_data.errors import InputError
from hoi_data.files import StrPath, parse_json, read_text, write_text
from hoi_data.limits import MAX_CLIP_SECONDS

T = TypeVar("T")

DELIMITERS = ",\t;|"
MAX_TITLE_LINES = 20
FORMULA = re.compile(r"'*(?!-\d+\.?\d*(e[-+]?\d+)?\Z)[-=+@\s]")
"""How a formula starts, or space that might hide one. Apostrophes count, to be kept as typed."""


@dataclass(frozen=True)
class Row:
    """One record. Its keys are column names in lower case, with underscores for spaces."""

    where: str
    """The file and the line, to start an error message with."""
    cells: dict[str, Any]

    def text(self, column: str) -> str:
        """The cell without surrounding space; empty if it is absent."""
        value = self.cells.get(column)
        if isinstance(value, list | dict):
            raise InputError(f"{self.where}: {column} holds several values. Give one.")
        return "" if value is None else str(value).strip()

    def integer(self, column: str) -> int | None:
        return self._parse(column, _whole_number, "a whole number from 0")

    def number(self, column: str) -> float | None:
        return self._parse(column, _number, "a number such as 29.97")

    def seconds(self, column: str) -> float | None:
        return self._parse(column, _seconds, "seconds (12.5) or HH:MM:SS.ff, within 48 hours")

    def items(self, column: str) -> tuple[str, ...]:
        """A list, written as JSON, as Python, or with commas, semicolons or bars between items."""
        value = self.cells.get(column)
        if not isinstance(value, list):
            value = self._parse(column, _list, 'a list such as ["cup", "lid"] or cup;lid') or []
        return tuple(text for item in value if item is not None and (text := str(item).strip()))

    def _parse(self, column: str, parse: Callable[[str], T], expected: str) -> T | None:
        text = self.text(column)
        try:
            return parse(text) if text else None
        except (ValueError, SyntaxError, RecursionError, MemoryError):
            raise InputError(
                f"{self.where}: {column} is {text[:60]!r}. Write {expected}."
            ) from None


def read_rows(path: Path, required: Collection[str]) -> Iterator[Row]:
    """The rows of a table whose header has the `required` columns. Empty rows are left out."""
    text = read_text(path)
    if text.lstrip().startswith("{") or path.suffix.lower() in (".jsonl", ".ndjson"):
        return _json_rows(text, path, required)
    return _delimited_rows(text, path, required)


def write_table(
    path: StrPath, records: Iterable[Mapping[str, Any]], columns: Sequence[str] | None = None
) -> None:
    """Write a CSV file, or TSV if the suffix says so. `None` and absent keys are empty cells.

    `columns` are by default all the records' keys, in the order met. Text that a spreadsheet
    would run as a formula gets an apostrophe in front, which `read_rows` takes off again.
    """
    path, records = Path(path), list(records)
    if columns is None:
        columns = list(dict.fromkeys(key for record in records for key in record))
    delimiter = "\t" if path.suffix.lower() == ".tsv" else ","
    lines = []
    for row in [columns, *([record.get(column) for column in columns] for record in records)]:
        # Only with its own line end does the writer quote both kinds of line break.
        line = io.StringIO()
        csv.writer(line, delimiter=delimiter).writerow(map(_cell, row))
        lines.append(line.getvalue().removesuffix("\r\n") + "\n")
    write_text(path, "".join(lines))


def _cell(value: Any) -> str:
    if isinstance(value, Number):
        return str(value)
    text = "" if value is None else str(value.tolist() if hasattr(value, "tolist") else value)
    return f"'{text}" if FORMULA.match(text) else text


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def column_name(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def find_header(
    lines: list[str], path: Path, required: Collection[str]
) -> tuple[int, str, list[str]]:
    """The header's line index, its delimiter and its column names. Titles may stand above it."""
    found = []
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line[:65536]], delimiter=delimiter, skipinitialspace=True), [])
            names = [column_name(_unguarded(cell)) for cell in cells]
            if set(required) <= set(names):
                found.append((index, delimiter, names))
    if not found:
        raise InputError(
            f"{path}: no header with the column{'s' * (len(required) > 1)} {', '.join(required)} "
            f"in its first {MAX_TITLE_LINES} lines. Add one."
        )
    # A title may be the bare word "Video", so the fullest candidate wins.
    index, delimiter, names = max(found, key=lambda header: sum(map(bool, header[2])))
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{path}, line {index + 1}: two columns are named {twice[0]}. Rename one.")
    return index, delimiter, names


def _delimited_rows(text: str, path: Path, required: Collection[str]) -> Iterator[Row]:
    lines = io.StringIO(text, newline="").readlines()
    header, delimiter, names = find_header(lines, path, required)
    reader = csv.reader(lines[header + 1 :], delimiter=delimiter, skipinitialspace=True)
    while True:
        first = header + reader.line_num + 2
        where = f"{path}, line {first}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise InputError(f"{where}: {error}. Check its quotation marks.") from None
        if cells is None:
            return
        # An unclosed quotation mark would swallow the rows below it without a word.
        if any("\n" in cell or "\r" in cell for cell in cells):
            _check_quotes(lines[first - 1 : header + reader.line_num + 1], delimiter, where)
        if any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"{where}: has {len(cells)} cells under {len(names)} columns. "
                f"Put quotation marks around any cell that contains {delimiter!r}."
            )
        if any(cell.strip() for cell in cells) and list(map(column_name, cells)) != names:
            pairs = zip(names, cells, strict=False)
            yield Row(where, {name: _unguarded(cell) for name, cell in pairs if name})


def _check_quotes(record: list[str], delimiter: str, where: str) -> None:
    try:
        next(csv.reader(record, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        raise InputError(f"{where}: a quotation mark is never closed. Close it.") from None


def _json_rows(text: str, path: Path, required: Collection[str]) -> Iterator[Row]:
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        if not line.strip():
            continue
        where = f"{path}, line {number}"
        record = parse_json(line, where)
        if not isinstance(record, dict):
            raise InputError(f"{where}: is not a JSON object. Write one object a line.")
        cells = {column_name(key): value for key, value in record.items()}
        if missing := [column for column in required if column not in cells]:
            raise InputError(f"{where}: has no {missing[0]}. Add it.")
        yield Row(where, cells)


def _number(text: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError("the comma could mark thousands or decimals")
    value = float(text.replace(",", "."))
    if not math.isfinite(value):
        raise ValueError("not finite")
    return value


def _whole_number(text: str) -> int:
    value = _number(text)
    if value < 0 or not value.is_integer():
        raise ValueError("not a whole number")
    return int(value)


def _seconds(text: str) -> float:
    # "1:30" is refused: spreadsheets mean hours and minutes by it, players minutes and seconds.
    if clock := re.fullmatch(r"(\d+):([0-5]?\d):([0-5]?\d(?:[.,]\d+)?)", text):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups())
        value = round(3600 * hours + 60 * minutes + seconds, 9)
    else:
        value = _number(text)
    if not 0 <= value <= MAX_CLIP_SECONDS:
        raise ValueError("out of range")
    return value


def _list(text: str) -> list[Any]:
    if text.startswith("[") and re.search(r"['\"]", text):
        return list(ast.literal_eval(text))
    return re.split(r"[,;|]", text.removeprefix("[").removesuffix("]"))
