"""A user's columns as groups, periods and numbers."""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...model.errors import StanceMoEError

PERIODS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}
MISSING = {"", "NA", "N/A", "NaN", "nan", "NULL", "null", "."}  # as statistics programs write it among numbers

_TIME = re.compile(r",?[T ]+\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[AaPp][Mm])? ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?")
_UNIX_TIME = re.compile(r"(\d{9,10})(?:\d{3})?(?:\.\d+)?")  # seconds or milliseconds
_DAY_FORMATS = (
    *(form.replace("/", mark) for mark in "/.-" for form in ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y")),
    *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%Y%m%d", "%a %b %d %Y", "%a, %d %b %Y", "%d-%b-%y", "%d-%b-%Y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class Variable(NamedTuple):
    name: str
    codes: NDArray  # for each row, its place in `values`
    values: list[str]

    def take(self, rows: NDArray) -> "Variable":
        used = np.bincount(self.codes[rows], minlength=len(self.values)) > 0
        return Variable(self.name, (used.cumsum() - 1)[self.codes[rows]], list(compress(self.values, used.tolist())))

    def recoded(self, values: Sequence[str]) -> "Variable":
        """With each value replaced, equal ones merged, and week 2 before week 10."""
        places = {value: place for place, value in enumerate(sorted(set(values), key=_natural_order))}
        return Variable(self.name, np.array([places[value] for value in values])[self.codes], list(places))


class Group(NamedTuple):
    values: tuple[str, ...]  # one for each column
    rows: NDArray

    @property
    def name(self) -> str:
        return " / ".join(self.values)


def crossed(variables: Sequence[Variable], rows: int) -> NDArray:
    """A number for each row's combination of values, from 0 and in the variables' order."""
    codes = np.zeros(rows, dtype=int)
    for variable in variables:
        codes = np.unique(codes * len(variable.values) + variable.codes, return_inverse=True)[1]
    return codes


def groups_of(variables: Sequence[Variable], rows: int, most: int) -> list[Group]:
    if (sizes := np.bincount(crossed(variables, rows))).size > most:
        raise StanceMoEError(
            f"--by makes {sizes.size:,} groups; the limit is {most:,}. Give a coarser column or, for dates, --period."
        )
    variables = [variable.recoded(variable.values) for variable in variables]
    codes = crossed(variables, rows)
    members = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    return [Group(tuple(x.values[x.codes[own[0]]] for x in variables), own) for own in members]


def as_numbers(variable: Variable) -> NDArray | None:
    """Each row's number, NaN where it is missing. None if the column holds anything else."""
    try:
        numbers = np.array([np.nan if x in MISSING else float(x.replace(",", ".")) for x in variable.values])
    except ValueError:
        return None
    if (commas := [value for value in variable.values if "," in value]) and all(map(_THOUSANDS.fullmatch, commas)):
        raise StanceMoEError(
            f"The comma in {commas[0]!r}, in the column {variable.name!r}, could mark thousands or decimals. "
            "Save the column without thousands separators, or with a decimal point."
        )
    return np.where(np.isfinite(numbers), numbers, np.nan)[variable.codes]


def as_weights(variable: Variable) -> NDArray:
    weights = as_numbers(variable)
    if weights is None or not (weights >= 0).all() or not weights.any():
        raise StanceMoEError(
            f"--weight needs a number of 0 or more in every row, and some above 0. Mend the column {variable.name!r}: "
            "look for blanks, words and negative numbers."
        )
    return weights / weights.max()


def as_clusters(variable: Variable) -> NDArray:
    """Rows with a blank cell have nothing in common."""
    blank = np.array([not value for value in variable.values])[variable.codes]
    return np.where(blank, len(variable.values) + blank.cumsum(), variable.codes)


def as_periods(variable: Variable, period: str) -> Variable | None:
    """None if the column does not hold dates. A time counts on the day that is written beside it."""
    written: dict[str, int] = {}
    codes = np.array([written.setdefault(_without_time(value), len(written)) for value in variable.values])
    readings = {days for form in _DAY_FORMATS if (days := _parse(list(written), form))}
    if not readings or not any(written):
        return None
    if len(readings) > 1:
        raise StanceMoEError(
            f"The dates in {variable.name!r}, such as {max(written)!r}, could have the day or the month first. "
            "Save them as 2024-08-02."
        )
    names = ["" if day is None else day.strftime(PERIODS[period]) for day in readings.pop()]
    return Variable(variable.name, codes[variable.codes], list(written)).recoded(names)


def first_day(name: str, period: str) -> date:
    ending, form = ("-1", "-%u") if period == "week" else ("", "")
    return datetime.strptime(name + ending, PERIODS[period] + form).date()


def _without_time(value: str) -> str:
    if value[4:5] == "-" and value[10:11] in ("T", " "):  # the commonest form, without the cost of a pattern
        return value[:10]
    if unix := _UNIX_TIME.fullmatch(value):
        return str(date(1970, 1, 1) + timedelta(int(unix[1]) // 86_400))
    return "" if value in MISSING else _TIME.sub("", value)


def _parse(days: list[str], form: str) -> tuple[date | None, ...]:
    try:
        return tuple(datetime.strptime(day, form).date() if day else None for day in days)
    except ValueError:
        return ()


def _natural_order(value: str) -> tuple[list[int | str], str]:
    parts = re.split(r"([0-9]{1,18})", value)
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(parts)], value
