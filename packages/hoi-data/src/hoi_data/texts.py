"""Files of candidate texts: one a line, a JSON list, or a table such as a manifest."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from hoi_core.errors import InputError
from hoi_core.files import StrPath, normalised, parse_json, read_text
from hoi_data.annotations.reading import label_rows
from hoi_data.clips import Clip
from hoi_data.tables import (
    DELIMITERS,
    JSON_LINES,
    MAX_TITLE_LINES,
    Row,
    column_name,
    is_workbook,
    read_rows,
)
from hoi_data.tables.reading import is_total

__all__ = ["Candidate", "distinct", "is_idle", "opposite_of", "read_steps", "read_texts"]

log = logging.getLogger(__name__)

HEADINGS = ("text", "texts", "narration", "label", "labels", "action", "actions", "class")
OTHER_COLUMNS = ("id", "index", "video", "verb", "noun", "start", "end", "count")
TABLE_SUFFIXES = (".csv", ".tsv")
NO_TEXT = re.compile(rf'[\s"{DELIMITERS}]*$|# |```|sep=.?$')
"""Empty rows, comments, code fences and Excel's separator line. Ego4D's texts start with #C."""
IDLE = ("background", "sil")
"""What the action segmentation benchmarks, GTEA and Breakfast, call the time between actions."""


class Candidate(NamedTuple):
    """A text to rank, with its verb and noun where they are known."""

    text: str
    verb: str = ""
    noun: str = ""


def read_texts(path: StrPath) -> list[Candidate]:
    """The distinct texts of a file, in its order."""
    return distinct(read_steps(path))


def read_steps(path: StrPath) -> list[Candidate]:
    """All the texts of a file, in its order and with its repeats."""
    listed = [Candidate(*map(normalised, candidate)) for candidate in _listed(Path(path))]
    if not (known := {candidate.text: candidate for candidate in distinct(listed)}):
        raise InputError(f"{path}: has no texts. Write one a line.")
    return [known[candidate.text] for candidate in listed if candidate.text]


def distinct(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Each text once, spelt as a manifest would read it, with the first labels given for it."""
    found: dict[str, Candidate] = {}
    for candidate in candidates:
        text, verb, noun = map(normalised, candidate)
        known = found.get(text, Candidate(text))
        found[text] = Candidate(text, known.verb or verb, known.noun or noun)
    return [candidate for candidate in found.values() if candidate.text]


def is_idle(text: str) -> bool:
    """Whether a segment with this text says that nothing happens, and so is no action."""
    return normalised(text).strip("<>[]()_").casefold() in IDLE


def opposite_of(clip: Clip) -> str:
    """The text of the same action backwards. Empty if there is none, or it is the clip's own."""
    text = normalised(str(clip.extra.get("opposite") or ""))
    return "" if text.casefold() == clip.text.casefold() else text


def _listed(path: Path) -> Iterable[Candidate]:
    if (rows := label_rows(path)) is not None:
        return [Candidate(row.text("text"), _main(row, "verb"), _main(row, "noun")) for row in rows]
    if path.suffix.lower() in JSON_LINES or is_workbook(path):
        return _column(path, HEADINGS)
    content = read_text(path)
    if path.suffix.lower() == ".json":
        texts = parse_json(content, path)
        if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
            raise InputError(f'{path}: is not a list of texts. Write ["open jar", "close jar"].')
        return map(Candidate, texts)
    numbered = enumerate(content.splitlines(), start=1)
    lines = {number: line for number, line in numbered if not NO_TEXT.match(line)}
    heading = _heading(lines, path)
    if heading is None:
        first = min(lines, default=0)
        if first + 1 not in lines and any(number + 1 in lines for number in lines):
            log.warning(f"{path}, line {first}: is read as a text. If it is a title, delete it.")
        # Commas and semicolons belong to a sentence, unless the file's name says it is a table.
        return _plain(lines, path, DELIMITERS if path.suffix.lower() in TABLE_SUFFIXES else "\t")
    if column_name(lines.pop(min(lines))) == heading:  # One column, so nothing needs quoting.
        return _plain(lines, path, "\t")
    return _column(path, (heading,))


def _main(row: Row, kind: str) -> str:
    return row.text(kind) or next(iter(row.items(f"{kind}s")), "")


def _heading(lines: dict[int, str], path: Path) -> str | None:
    """The name of the column of texts, or None for a plain list."""
    for position, (number, line) in enumerate(list(lines.items())[:MAX_TITLE_LINES]):
        cells = [column_name(cell.strip(' "')) for cell in re.split(f"[{DELIMITERS}]", line)]
        heading = next((name for name in HEADINGS if name in cells), None)
        if heading and _is_sentence(line, cells, [t for n, t in lines.items() if n > number], path):
            continue
        if heading and (position == 0 or (heading == "text" and sum(map(bool, cells)) > 1)):
            return heading
        if heading == "text":  # What stands above it could be a title, or texts.
            raise InputError(
                f"{path}, line {number}: looks like a heading. Make it the first line."
            )
    return None


def _is_sentence(line: str, cells: list[str], below: list[str], path: Path) -> bool:
    """Whether a line such as "label, then pack the box" only begins or ends like a header."""
    named = [cell for cell in cells if cell]
    if len(named) < 2 or "\t" in line or sum(c in HEADINGS + OTHER_COLUMNS for c in named) > 1:
        return False
    spaced = re.search(f"[{DELIMITERS}] ", line) is not None
    if path.suffix.lower() in TABLE_SUFFIXES:
        return spaced and any(cell.count("_") > 1 for cell in named)
    return spaced or not all(set(text) & set(DELIMITERS) for text in below)


def _column(path: Path, headings: tuple[str, ...]) -> Iterator[Candidate]:
    for row in read_rows(path, required=[headings]):
        heading = next(name for name in headings if name in row.cells)
        yield Candidate(row.text(heading), row.text("verb"), row.text("noun"))


def _plain(lines: dict[int, str], path: Path, delimiters: str) -> Iterator[Candidate]:
    last = max(lines, default=0)
    for number, line in lines.items():
        text = line.strip().rstrip(DELIMITERS)
        words = re.split(r"[\s,;|]+", text)
        if number == last and is_total(words) and (words[1:] or "total" in text.lower()):
            log.warning(f"{path}, line {number}: is left out as a total. To keep it, quote it.")
            continue
        if re.fullmatch(r'"([^"]|"")*"', text):
            [text] = next(csv.reader([text]))
        elif text.startswith('"') and text.count('"') % 2:
            raise InputError(f"{path}, line {number}: a quote is not closed. Keep it on one line.")
        elif set(text) & set(delimiters):
            raise InputError(
                f"{path}, line {number}: has several columns, and none is headed text. "
                "Add a header, or give one text a line."
            )
        yield Candidate(text)
