"""A report as JSON, as one HTML page and as a terminal summary."""

from feint.report.folder import check_folder
from feint.report.parts import Command, Figure, Section, Table, printable
from feint.report.report import Report

__all__ = ["Command", "Figure", "Report", "Section", "Table", "check_folder", "printable"]
