"""What a sheet records about its draw. Each cell is text that a spreadsheet leaves as it is, or a small number."""

import json
import re
import zlib
from typing import NamedTuple

ORDER, POST, DRAW, CHANCE = RECORD_COLUMNS = ("sample_order", "sample_post", "sample_draw", "sample_chance")
LABEL = "label"

_DRAW = re.compile(r"draw ([0-9a-f]{8}): (\d+) of (\d+) posts(?:, excluding (\d+))?(?:, by (\[.*\]))?", re.DOTALL)
_POST = re.compile(r"row (\d+) #([0-9a-f]{8})")
_MODEL_COLUMN = re.compile(
    r"(previous_)*(predicted_.+|prediction_row|score_.+|fold_agreement|unsure|skip_reason|answered_by)(_\d+)?"
)


class Draw(NamedTuple):
    name: str
    size: int
    posts: int  # in the corpus, not counting rows without a post
    excluded: int
    by: tuple[str, ...]

    def __str__(self) -> str:
        excluded = f", excluding {self.excluded}" if self.excluded else ""
        by = f", by {json.dumps(self.by)}" if self.by else ""
        return f"draw {self.name}: {self.size} of {self.posts} posts{excluded}{by}"

    @classmethod
    def parse(cls, cell: str) -> "Draw":
        if not (found := _DRAW.fullmatch(cell.strip())):
            raise ValueError(cell)
        return cls(found[1], int(found[2]), int(found[3]), int(found[4] or 0), tuple(json.loads(found[5] or "[]")))


class Identity(NamedTuple):
    place: int  # among the corpus's rows, from 1
    fingerprint: int

    def __str__(self) -> str:
        return f"row {self.place} #{self.fingerprint:08x}"

    @classmethod
    def parse(cls, cell: str) -> "Identity":
        if not (found := _POST.fullmatch(cell.strip())):
            raise ValueError(cell)
        return cls(int(found[1]), int(found[2], 16))


def fingerprint(text: str) -> int:
    """The same after a change of file format, which may alter line ends, spaces and a leading apostrophe."""
    return zlib.crc32(text.encode().translate(None, b" \t\r\n").lstrip(b"'"))


def model_columns(columns: list[str]) -> set[int]:
    """The columns that show a model's guess. A `score` is the user's own unless it follows `predicted_label`."""
    names = [name.strip().casefold() for name in columns]
    return {
        index
        for index, name in enumerate(names)
        if _MODEL_COLUMN.fullmatch(name) or (name.endswith("score") and "predicted_label" in names[index - 1])
    }
