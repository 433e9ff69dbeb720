"""Assembling a report, and writing its three files."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader

from hoi_data import InputError
from hoi_data.files import StrPath, write_text
from hoi_data.reserving import check_absent, reserve
from hoi_eval.report import markup
from hoi_eval.report.charts import suite_charts
from hoi_eval.report.entries import Entry, read_entries
from hoi_eval.report.layouts import CONTROLS, SUITE_TITLES, VARIANTS, VIEWS
from hoi_eval.report.tables import Table, suite_notes, suite_tables, suite_warnings

LEGEND = (
    "Figures are in percent. Brackets hold 95% bootstrap intervals, which are paired for drops and "
    "for differences between models. Rows marked as published are the paper's own figures, and "
    "were not measured here."
)
SKIPS_SHOWN = 200


@dataclass(frozen=True)
class Section:
    suite: str
    title: str
    entries: list[Entry]
    tables: list[Table]
    notes: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Report:
    html: Path
    markdown: Path
    latex: Path
    tables: list[Table]


def write_report(
    results: Sequence[StrPath], page: StrPath, *, names: Sequence[str] = (), overwrite: bool = False
) -> Report:
    """Write the HTML `page`, with `.md` and `.tex` files beside it.

    Args:
        results: Folders that `hoi eval` wrote. Differences are taken from the first.
        names: What to call each one's model.
    """
    html, markdown, latex = (Path(page).with_suffix(suffix) for suffix in (".html", ".md", ".tex"))
    if not overwrite:
        check_absent(html, markdown, latex)
    entries, not_run = read_entries([Path(path) for path in results], names)
    if unknown := entries.keys() - SUITE_TITLES.keys():
        raise InputError(f"This release has no suite {min(unknown)!r} to report on. Upgrade hoi.")
    sections = [
        Section(
            suite,
            title,
            found,
            suite_tables(suite, found),
            suite_notes(found),
            suite_warnings(found),
        )
        for suite, title in SUITE_TITLES.items()
        if (found := entries.get(suite))
    ]
    texts = {html: _html(sections, not_run), markdown: _markdown(sections), latex: _latex(sections)}
    if not overwrite:
        reserve(*texts)
    for path, text in texts.items():
        write_text(path, text)
    return Report(html, markdown, latex, [table for part in sections for table in part.tables])


def _html(sections: list[Section], not_run: dict[str, str]) -> str:
    environment = Environment(
        loader=PackageLoader("hoi_eval.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda text: base64.b64encode(text.encode()).decode()
    return environment.get_template("page.html.jinja").render(
        sections=sections,
        charts={
            section.suite: suite_charts(section.suite, section.entries) for section in sections
        },
        not_run=not_run,
        tasks=VARIANTS | CONTROLS | VIEWS,
        legend=LEGEND,
        skips_shown=SKIPS_SHOWN,
        figure=markup.figure,
        interval=markup.interval,
    )


def _markdown(sections: list[Section]) -> str:
    blocks = ["# Evaluation report", LEGEND]
    for section in sections:
        blocks.append(f"## {section.title}")
        blocks += [f"> {markup.markdown_text(warning)}" for warning in section.warnings]
        blocks += map(markup.markdown_table, section.tables)
        blocks.append("\n".join(f"- {markup.markdown_text(note)}" for note in section.notes))
    return "\n\n".join(blocks) + "\n"


def _latex(sections: list[Section]) -> str:
    blocks = [r"% Needs \usepackage{booktabs} and \usepackage{graphicx}."]
    for section in sections:
        notes = section.warnings + section.notes
        blocks += [markup.latex_table(table, notes) for table in section.tables]
    return "\n\n".join(blocks) + "\n"
