"""Results folders to one HTML page, with the same tables in Markdown and LaTeX."""

from hoi_eval.report.writing import Report, write_report

__all__ = ["Report", "write_report"]
