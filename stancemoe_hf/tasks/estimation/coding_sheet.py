"""The workbook that a coder reads: wrapped posts, and a drop-down of the labels beside them."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xlsxwriter

from ...data import as_text, check_output
from ...data.writing import write_cell
from ...runtime.files import staged
from .draws import LABEL, RECORD_COLUMNS

TEXT_WIDTH = 80  # characters
LINE_HEIGHT, MAX_HEIGHT = 15, 409  # points
OTHER_WIDTHS = (8, 30)


def write_coding_sheet(path: Path, columns: list[str], rows: Sequence[Sequence[Any]], labels: Sequence[str]) -> None:
    """The posts are in the first column."""
    check_output(path, rows=len(rows), longest_cell=max(len(as_text(cell)) for row in rows for cell in row))
    with (
        staged(path) as scratch,
        scratch.open("wb") as handle,
        xlsxwriter.Workbook(handle, {"in_memory": True}) as book,
    ):
        sheet, label = book.add_worksheet("Posts"), columns.index(LABEL)
        plain = {"align": "left", "valign": "top", "bottom": 1, "bottom_color": "#D9D9D9"}
        for column, name in enumerate(columns):
            longest = max(len(name) + 2, *(len(as_text(row[column])) for row in rows))
            width, style = min(max(longest, OTHER_WIDTHS[0]), OTHER_WIDTHS[1]) + 2, plain
            if column == 0:
                width, style = TEXT_WIDTH, plain | {"text_wrap": True}
            elif column == label:  # As text, or a label such as 1-2 would become a date.
                width = max(12, *map(len, labels), 0) + 4
                style = plain | {"bg_color": "#FFF8DC", "num_format": "@"}
            elif name in RECORD_COLUMNS:
                style = plain | {"font_color": "#808080"}
            sheet.set_column(column, column, width, book.add_format(style))
        sheet.set_row(0, None, book.add_format({"bold": True, "bg_color": "#E7ECF2"}))
        for number, row in enumerate([columns, *rows]):
            if number:  # Excel does not fit a row to its wrapped text when it opens a file.
                lines = sum(math.ceil(len(x) / TEXT_WIDTH) or 1 for x in as_text(row[0]).splitlines())
                sheet.set_row(number, min(LINE_HEIGHT * lines + 6, MAX_HEIGHT))
            for column, value in enumerate(row):
                write_cell(sheet, number, column, value)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(rows), len(columns) - 1)
        sheet.set_selection(1, label, 1, label)
        if labels:  # A list typed into the rule could hold no comma, and at most 255 characters.
            choices = book.add_worksheet("Labels")
            for number, name in enumerate(labels):
                write_cell(choices, number, 0, name)
            choices.hide()
            rule = {"validate": "list", "source": f"=Labels!$A$1:$A${len(labels)}"}
            sheet.data_validation(1, label, len(rows), label, rule | {"error_message": "Choose a label from the list."})
