"""Times `sample`, `shares` and `regress` as whole commands, with their peak memory.

    python benchmarks/estimates.py MODEL [ROWS]

The corpus is MODEL's labelled posts, each once as it is and then over and over with a number, and has their held-out
scores. The sheet is coded with their labels.
"""

import sys
import tempfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from answers import timed

from stancemoe_hf.data import open_table, write_table
from stancemoe_hf.store.held_out import HeldOut
from stancemoe_hf.store.locating import model_id

CHARACTERS = 280


def main(model: str, count: int, scratch: Path) -> None:
    held_out, name = HeldOut.load(model), model_id(model)
    labels, gold, scores = held_out.labels, held_out.gold.tolist(), held_out.probabilities.round(6).tolist()
    texts, targets = held_out.texts or [], held_out.targets or [""] * len(gold)

    def rows() -> Iterator[list[Any]]:
        for row in range(count):
            post, time = row % len(gold), datetime(2024, 1, 1) + timedelta(seconds=30 * row)
            # One post in twenty is a labelled one, so that every row must be looked up among them.
            text = texts[post][:CHARACTERS] + f" {row}" if row // len(gold) % 20 else texts[post]
            own = [
                text,
                targets[post],
                time,
                f"user {row * 7 % 200_003}",
                row % 97,
                "ab"[row % 5 == 0],
                labels[gold[post]],
            ]
            yield [*own, labels[predicted[post]], *scores[post], name, f"{row + 1} of {count}"]

    predicted = held_out.predicted.tolist()
    own = [
        "text",
        "target" if held_out.targets else "note",
        "date",
        "author",
        "likes",
        "party",
        "truth",
        "predicted_label",
    ]
    file, sheet, coded = scratch / "predictions.csv", scratch / "sheet.xlsx", scratch / "coded.csv"
    write_table(file, [*own, *(f"score_{x}" for x in labels), "predicted_by", "prediction_row"], rows())
    timed("sample", "sample", file, "--output", sheet, "--size", 1000, "--by", "party")
    with open_table(sheet) as table:
        truth = table.columns.index("truth")
        write_table(coded, table.columns, [[row.values[0], row.values[truth], *row.values[2:]] for row in table])
    timed("shares, no checked sample", "shares", model, file, "--by", "party")
    timed("shares --checked", "shares", model, file, "--checked", coded)
    options = ["--checked", coded, "--weight", "likes", "--cluster", "author"]
    timed(
        "shares --checked, by week and party, weighted, clustered",
        "shares",
        model,
        file,
        *options,
        "--by",
        "party",
        "--period",
        "week",
    )
    timed("regress, weighted, clustered", "regress", file, *options, "--label", labels[0], "--on", "party", "likes")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 1_000_000, Path(temporary))
