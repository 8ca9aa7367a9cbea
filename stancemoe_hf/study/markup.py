"""A table of results as Markdown, LaTeX and CSV. Labels are users' text, and stay text in each."""

import re
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from tabulate import tabulate

from ..data import write_table
from ..runtime.files import write_text
from ..store.card import escape

LATEX_SPECIAL = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a rule or a line break, LaTeX would read an option
    "*": "{*}",
}
BEYOND_PDFLATEX = re.compile("[^ -~¡-ž–—‘’“”]|[ĦħĸĿŀŉŦŧ]")


class Column(NamedTuple):
    group: str
    name: str
    cells: list[Any]  # text, a number, None, or a score from 0 to 1 as {value, low, high} or {value, std}

    @property
    def title(self) -> str:
        return f"{self.group} {self.name}".strip()


@dataclass
class ResultTable:
    name: str
    caption: str
    columns: list[Column]
    notes: list[str]

    def save(self, folder: Path) -> None:
        write_text(folder / f"{self.name}.md", self.markdown())
        write_text(folder / f"{self.name}.tex", self.latex())
        columns = [part for column in self.columns for part in _numbers(column)]
        rows = zip(*(column.cells for column in columns), strict=True)
        write_table(folder / f"{self.name}.csv", [column.title for column in columns], rows)

    def markdown(self) -> str:
        heads = [escape(column.title) for column in self.columns]
        rows = [[" ".join(shown(cell)) for cell in row] for row in self._rows()]
        table = tabulate(rows, heads, "pipe", disable_numparse=True, stralign="right", colalign=["left"])
        return "\n\n".join([f"**{self.caption}**", table, *map(escape, self.notes)]) + "\n"

    def latex(self) -> str:
        spans, rules, comments, first = [], [], [], 1
        for group, members in groupby(column.group for column in self.columns):
            width = len(list(members))
            if group:
                rules.append(rf"\cmidrule(lr){{{first}-{first + width - 1}}}")
            if BEYOND_PDFLATEX.search(group):
                comments.append(f"% Label {len(rules)} is {''.join(filter(str.isprintable, group))}")
                group = f"Label {len(rules)}"
            spans.append(rf"\multicolumn{{{width}}}{{c}}{{{_latex(group)}}}")
            first += width
        lines = [
            r"% Needs the packages booktabs and graphicx, and fontenc with T1.",
            *comments,
            r"\begin{table*}[!ht]",
            r"\centering",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'c' * len(self.columns[1:])}}}",
            r"\toprule",
            *([" & ".join(spans) + r" \\", "".join(rules)] if rules else []),
            " & ".join(_latex(column.name) for column in self.columns) + r" \\",
            r"\midrule",
            *(" & ".join(map(_latex_cell, row)) + r" \\" for row in self._rows()),
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\caption{{{_latex(self.caption)}}}",
            rf"\label{{tab:{self.name}}}",
            rf"\parbox{{\linewidth}}{{\smallskip\footnotesize {_latex(' '.join(self.notes))}}}",
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"

    def _rows(self) -> list[tuple[Any, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


def latex_document(tables: list[ResultTable]) -> str:
    lines = [
        r"\documentclass{article}",
        r"\usepackage[T1]{fontenc}",
        r"\usepackage[margin=15mm]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        r"\begin{document}",
        *(rf"\input{{{table.name}}}" for table in tables),
        r"\end{document}",
    ]
    return "\n".join(lines) + "\n"


def shown(cell: Any) -> list[str]:
    """A cell for a reader, with scores in percent. An interval comes second."""
    if isinstance(cell, float):
        return [f"{cell:.3f}" if cell < 1.0005 else f"{cell:.1f}"] if cell >= 0.001 else ["< 0.001"]
    if not isinstance(cell, dict):
        return ["" if cell is None else str(cell)]
    percent = {key: f"{100 * value:z.1f}" for key, value in cell.items()}
    if "std" in cell:
        return [f"{percent['value']} ± {percent['std']}"]
    return [percent["value"], f"[{percent['low']}, {percent['high']}]"]


def _numbers(column: Column) -> list[Column]:
    """A column of scores as one column for each of their numbers, which a spreadsheet can work with."""
    if not (keys := next((cell for cell in column.cells if isinstance(cell, dict)), None)):
        return [column._replace(cells=[round(x, 5) if isinstance(x, float) else x for x in column.cells])]
    return [
        Column(
            column.group,
            column.name if key == "value" else f"{column.name} {key}",
            [cell and round(100 * cell[key], 2) for cell in column.cells],
        )
        for key in keys
    ]


def _latex(text: str) -> str:
    return "".join(LATEX_SPECIAL.get(char, char) for char in BEYOND_PDFLATEX.sub("?", text))


def _latex_cell(cell: Any) -> str:
    value, *interval = (re.sub(r"-(?=\d)", "$-$", _latex(part)) for part in shown(cell))
    return rf"{value} {{\scriptsize {interval[0]}}}" if interval else value
