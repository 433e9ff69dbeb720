"""The few sentences that open a report: what differs by more than its interval."""

from collections.abc import Iterator, Mapping, Sequence

from hoi_eval.report.entries import Entry
from hoi_eval.report.tables import Cell, Table
from hoi_eval.scores import BASELINES

MOST_NAMED = 3
"""Of figures in a sentence, and of models that get sentences of their own."""
BASELINE_NAMES = dict(
    zip(BASELINES, ("chance", "the best constant answer", "the noun prior"), strict=True)
)


def suite_summary(entries: Sequence[Entry], tables: Sequence[Table]) -> list[str]:
    """It speaks of the suite's first table, and of its own paired differences, such as drops."""
    if not tables:
        return []
    names = {c.metric: f"{c.group} {c.heading}".strip() for c in tables[0].columns}
    lines = list(_between_models(entries, tables[0], names))
    for entry in entries if len(entries) <= MOST_NAMED else entries[:1]:
        lines += [*_against_baselines(entry, names), *_cues(entry)]
    return lines


def _between_models(
    entries: Sequence[Entry], table: Table, names: Mapping[str, str]
) -> Iterator[str]:
    first, alike = entries[0], []
    rows = {row.label: row for row in table.rows if row.kind == "difference"}
    for entry in entries[1:]:
        if not (row := rows.get(f"{entry.label} minus {first.label}")):
            continue
        sure = {names[metric]: cell.value for metric, cell in row.cells.items() if _side(cell, 0)}
        if sure:
            count = f"{len(sure)} of {len(row.cells)} figures"
            yield f"{entry.label} differs from {first.label} in {count}: {_largest(sure)}."
        else:
            alike.append(entry.label)
    if alike:
        yield f"No figure tells {', '.join(alike)} from {first.label}."


def _against_baselines(entry: Entry, names: Mapping[str, str]) -> Iterator[str]:
    scored = [metric for metric in names if metric in entry.scores]
    clauses = []
    for kind, name in BASELINE_NAMES.items():
        sides = [
            _side(_cell(entry, metric), baseline)
            for metric in scored
            if (baseline := getattr(entry.scores[metric], kind)) is not None
        ]
        for side, word in ((1, "above"), (-1, "below")):
            if side in sides:
                clauses.append(f"{word} {name} in {sides.count(side)}")
    if clauses:
        yield f"Of its {len(scored)} figures, {entry.label} is {', '.join(clauses)}."
    elif any(entry.scores[metric].chance is not None for metric in scored):
        yield f"No figure tells {entry.label} from a guess that ignores the video."


def _cues(entry: Entry) -> Iterator[str]:
    for suffix, lead in (
        ("_top1_drop", "Removing a cue changes the top-1 of {}"),
        ("_top1_over_neither", "Over the scene and the text alone, a cue changes the top-1 of {}"),
    ):
        cells = {
            entry.layout.tasks.get(task, task): _cell(entry, task + suffix)
            for task in entry.layout.compared
            if task + suffix in entry.scores
        }
        sign = -1 if suffix.endswith("drop") else 1
        if sure := {title: sign * cell.value for title, cell in cells.items() if _side(cell, 0)}:
            yield f"{lead.format(entry.label)}: {_largest(sure)}."


def _cell(entry: Entry, metric: str) -> Cell:
    return Cell(entry.scores[metric].value, entry.intervals.get(metric))


def _side(cell: Cell, level: float) -> int:
    """1 if its whole interval is above `level`, -1 if below, and otherwise 0."""
    return (cell.interval[0] > level) - (cell.interval[1] < level) if cell.interval else 0


def _largest(differences: Mapping[str, float]) -> str:
    ranked = sorted(differences.items(), key=lambda item: -abs(item[1]))
    listed = ", ".join(f"{name} {value:+.1f}" for name, value in ranked[:MOST_NAMED])
    return listed + (f" and {len(ranked) - MOST_NAMED} more" if ranked[MOST_NAMED:] else "")
