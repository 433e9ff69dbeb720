"""A suite's tables, as rows of figures that any format can print."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from hoi_eval.intervals import ROUNDING
from hoi_eval.report.entries import Entry, Interval
from hoi_eval.scores import BASELINES, MEAN_CLASS


@dataclass(frozen=True)
class Column:
    group: str
    heading: str
    metric: str


@dataclass(frozen=True)
class Cell:
    value: float
    interval: Interval | None = None


@dataclass(frozen=True)
class Row:
    kind: str
    """measured, difference, baseline or published."""
    label: str
    cells: dict[str, Cell]
    """By metric."""


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[Column]
    rows: list[Row]

    @property
    def groups(self) -> list[tuple[str, int]]:
        """The upper headings and how many columns each spans. Empty if there are none."""
        groups = [column.group for column in self.columns]
        return [(group, len(list(run))) for group, run in groupby(groups) if any(groups)]


def suite_tables(entries: Sequence[Entry]) -> list[Table]:
    """Only the columns that were measured, and only the rows that have one of them."""
    layout = entries[0].layout
    measured = dict.fromkeys(metric for entry in entries for metric in entry.scores)
    placed = {metric for headings in layout.tables.values() for metric in headings}
    others = {metric: ("", metric) for metric in measured if metric not in placed}
    rows = [*map(_measured, entries), *_differences(entries), *_baselines(entries)]
    for model, figures in layout.published.items():
        cells = {metric: Cell(value) for metric, value in figures.items()}
        rows.append(Row("published", f"Published in the paper: {model}", cells))
    tables = []
    for title, headings in [
        *layout.tables.items(),
        ("Other scores" if placed else "Scores", others),
    ]:
        if columns := [Column(*lines, m) for m, lines in headings.items() if m in measured]:
            metrics = [column.metric for column in columns]
            cut = [
                replace(row, cells={m: row.cells[m] for m in metrics if m in row.cells})
                for row in rows
            ]
            tables.append(Table(title, columns, [row for row in cut if row.cells]))
    return tables


def suite_warnings(entries: Sequence[Entry]) -> list[str]:
    return [f"Warning for {entry.name}. {text}" for entry in entries for text in entry.warnings]


def suite_notes(entries: Sequence[Entry]) -> list[str]:
    """What a reader of the tables should know, each thing once."""
    notes = []
    if any(entry.protocol.get("synthetic") for entry in entries):
        notes.append("Rows marked synthetic come from the generated world, not from real video.")
    for note in dict.fromkeys(note for entry in entries for note in entry.notes):
        names = [entry.name for entry in entries if note in entry.notes]
        notes.append(note if len(names) == len(entries) else f"{', '.join(names)}: {note}")
    notes += [
        f"{entry.name}: {entry.count:,} scored at {entry.protocol.get('frames')} frames, "
        f"{len(entry.skipped):,} skipped."
        for entry in entries
    ]
    notes += [
        f"{entry.name}: no test clip, recording or group was found in its training data."
        for entry in entries
        if entry.training.get("complete") and not entry.warnings
    ]
    return notes + [note for entry in entries[1:] for note in _pairing_notes(entry, entries[0])]


def _measured(entry: Entry) -> Row:
    cells = {m: Cell(score.value, entry.intervals.get(m)) for m, score in entry.scores.items()}
    return Row("measured", entry.label, cells)


def _differences(entries: Sequence[Entry]) -> Iterator[Row]:
    """Each later model minus the first, sample by sample."""
    first, *others = entries
    for entry in others:
        cells = {
            metric: Cell(difference.value, difference.interval())
            for metric, score in entry.scores.items()
            if metric in first.scores and (difference := score.minus(first.scores[metric]))
        }
        yield Row("difference", f"{entry.label} minus {first.label}", cells)


def _baselines(entries: Sequence[Entry]) -> Iterator[Row]:
    """One row of each kind, or one for each model where their data gives different baselines."""
    for kind, label in BASELINES.items():
        rows = [
            {m: Cell(v) for m, s in entry.scores.items() if (v := getattr(s, kind)) is not None}
            for entry in entries
        ]
        merged = {metric: cell for cells in rows for metric, cell in cells.items()}
        if all(
            abs(merged[m].value - c.value) < ROUNDING for cells in rows for m, c in cells.items()
        ):
            yield Row("baseline", label, merged)
        else:
            for entry, cells in zip(entries, rows, strict=True):
                yield Row("baseline", f"{label}, for {entry.label}", cells)


def _pairing_notes(entry: Entry, first: Entry) -> Iterator[str]:
    ours, theirs = (
        {name for m, s in each.scores.items() if MEAN_CLASS not in m for name in s.samples[0]}
        for each in (entry, first)
    )
    pair = f"{entry.name} and {first.name}"
    if not ours & theirs:
        yield f"{pair} share no samples, so they have no paired difference."
        return
    if ours != theirs:
        yield f"{pair} are paired on the {len(ours & theirs):,} samples that both have."
    settings, others = ({"data": each.data, **each.protocol} for each in (entry, first))
    if unlike := [key for key in settings | others if settings.get(key) != others.get(key)]:
        yield f"{pair} also differ in {', '.join(unlike)}, so more than the model separates them."
