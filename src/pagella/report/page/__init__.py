"""The report: one HTML file that needs nothing else."""

from pagella.report.page.assembly import Page, build_page

__all__ = ["Page", "build_page"]
